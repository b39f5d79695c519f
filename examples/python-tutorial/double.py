from keelback import passes


@passes.pattern("arith.muli")
def double_to_add(op, rewriter):
    x, factor = op.operands
    if factor.constant != 2:
        return passes.decline("the factor is not 2")
    rewriter.replace(op, rewriter.create("arith.addi", x, x))
