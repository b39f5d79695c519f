# RUN: keelback compile %s --kernel asserts --emit loops --remarks --facts \
# RUN:   '{hot = 1000, block.x = 256, block.y = 1, block.z = 1, grid.x = 4096, grid.y = 1, grid.z = 1, arg0.dim0 = 1048576, arg1.dim0 = 1048576, apart = [0, 1]}' 2>&1 | FileCheck %s --check-prefix=HOT
# RUN: keelback compile %s --kernel asserts --emit loops --remarks --facts \
# RUN:   '{apart = [0, 1]}' 2>&1 | FileCheck %s --check-prefix=KEPT
# RUN: keelback compile %s --kernel checks --emit loops --remarks --facts \
# RUN:   '{hot = 1000, block.x = 256, block.y = 1, block.z = 1, grid.x = 4096, grid.y = 1, grid.z = 1, arg0.dim0 = 1048576, arg1.dim0 = 1048576, apart = [0, 1]}' 2>&1 | FileCheck %s --check-prefix=KEPT
from keelback import cuda


# HOT: each thread does the work of 4
# HOT-NOT: kern.raise
# HOT: kern.report #py.exception<"AssertionError">
# HOT-NOT: kern.raise
# KEPT-NOT: kern.report
# KEPT: kern.raise
@cuda.jit("void(float32[::1], float32[::1])")
def asserts(x, out):
    i = cuda.grid(1)
    assert x[i] > 0
    out[i] = x[i]


@cuda.jit("void(float32[::1], int32[::1])", boundscheck=True)
def checks(x, out):
    out[out[cuda.grid(1)]] = x[0]
