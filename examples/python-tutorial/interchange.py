from keelback import ir, passes


@passes.function_pass(place="on-loops")
def walk_along_rows(function, rewriter, context, near=64):
    """Exchanges two loops if the inner one then moves at most `near` bytes at a time."""
    strides, dependences = ir.Strides(function), ir.Dependences(function)

    def jumps(accesses, loop):
        steps = [strides.of_access(access, along=loop) for access in accesses]
        return sum(step is None or abs(step) > near for step in steps)

    for outer in function.walk("scf.for", inner_first=True):
        inner = outer.inner_loop
        if inner is None or not inner.is_innermost:
            continue
        accesses = inner.walk("kern.load", "kern.store")
        if jumps(accesses, outer) >= jumps(accesses, inner):
            continue
        # Earlier in the outer loop and later in the inner one: such a pair would change its order.
        if conflict := dependences.find_conflict(outer, "<>"):
            context.remark(conflict[0].op, "this access keeps the loops in their order")
        elif exchanged := rewriter.interchange(outer):
            context.remark(exchanged, "exchanged with its inner loop")
