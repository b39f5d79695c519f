from keelback import ir, passes


@passes.function_pass
def uncoalesced(function, rewriter, context, most_bytes=16):
    """Warns of accesses to global memory at which neighbouring threads lie far apart."""
    strides, alias = ir.Strides(function), ir.Alias(function)
    for access in function.walk("kern.load", "kern.store"):
        if alias.underlying_object(access.operands[0]) == "argument":
            stride = strides.of_access(access, along="x")
            if stride is None or abs(stride) > most_bytes:
                context.warn(access, "neighbouring threads may be far apart here")
