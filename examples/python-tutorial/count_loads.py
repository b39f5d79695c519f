import numpy as np
from keelback import cuda, ir, passes


@passes.function_pass(place="before-lowering")
def count_loads(function, rewriter, context):
    """Counts the loads from global memory, in the kernel's last argument."""
    if not function.is_kernel:
        return
    counter, alias = function.arguments[-1], ir.Alias(function)
    loads = [op for op in function.walk("kern.load") if alias.underlying_object(op.operands[0]) == "argument"]
    for load in loads:
        rewriter.before(load)
        rewriter.create("kern.atomic", counter, rewriter.constant(0), rewriter.constant(1), kind="add")


@cuda.jit(passes=[count_loads])
def smooth(out, a, counter):
    i = cuda.grid(1)
    if 0 < i < a.size - 1:
        out[i] = a[i - 1] + a[i] + a[i + 1]


if __name__ == "__main__":
    out, a, counter = (cuda.to_device(each) for each in (np.zeros(4096), np.ones(4096), np.zeros(1, np.int64)))
    smooth[128, 32](out, a, counter)
    print(counter[0], "loads")
