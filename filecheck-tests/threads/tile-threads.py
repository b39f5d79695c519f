# RUN: keelback compile %s --kernel product --emit loops --remarks --facts \
# RUN:   '{hot = 1000, block.x = 32, block.y = 8, block.z = 1, grid.x = 32, grid.y = 128, grid.z = 1, arg0.dim0 = 1024, arg0.dim1 = 1024, arg1.dim0 = 1024, arg1.dim1 = 1024, arg2.dim0 = 1024, arg2.dim1 = 1024, apart = [0, 1, 2]}' 2>&1 | FileCheck %s --check-prefix=PRODUCT
# RUN: keelback compile %s --kernel rewrites --emit loops --remarks --facts \
# RUN:   '{hot = 1000, block.x = 32, block.y = 8, block.z = 1, grid.x = 32, grid.y = 128, grid.z = 1, arg0.dim0 = 1024, arg0.dim1 = 1024, arg1.dim0 = 1024, arg1.dim1 = 1024, arg2.dim0 = 1024, arg2.dim1 = 1024, apart = [0, 1, 2]}' 2>&1 | FileCheck %s --check-prefix=REWRITES
# RUN: keelback compile %s --kernel both --emit loops --remarks --facts \
# RUN:   '{hot = 1000, block.x = 32, block.y = 8, block.z = 1, grid.x = 32, grid.y = 128, grid.z = 1, arg0.dim0 = 1024, arg0.dim1 = 1024, arg1.dim0 = 1024, arg1.dim1 = 1024, arg2.dim0 = 1024, arg2.dim1 = 1024, apart = [0, 1, 2]}' 2>&1 | FileCheck %s --check-prefix=BOTH
# RUN: keelback compile %s --kernel masked --emit loops --remarks --facts \
# RUN:   '{hot = 1000, block.x = 32, block.y = 8, block.z = 1, grid.x = 32, grid.y = 128, grid.z = 1, arg0.dim0 = 1024, arg0.dim1 = 1024, arg1.dim0 = 1024, arg1.dim1 = 1024, arg2.dim0 = 1024, arg2.dim1 = 1024, apart = [0, 1, 2]}' 2>&1 | FileCheck %s --check-prefix=MASKED
from keelback import cuda, float32

MATRICES = "void(float32[:, ::1], float32[:, ::1], float32[:, ::1])"


# PRODUCT: each block does the work of 128 by 128 threads, and each thread that of 8 by 8
# PRODUCT: kern.global "tiles" shared
# PRODUCT: kern.shape = {axes = [0, 1, 2], block = [256, 1, 1], grid = [8, 8, 1]
# PRODUCT: kern.barrier
# PRODUCT-COUNT-64: math.fma
@cuda.jit(MATRICES)
def product(a, b, out):
    j, i = cuda.grid(2)
    out[i, j] = 0
    for k in range(a.shape[1]):
        out[i, j] += a[i, k] * b[k, j]


# REWRITES: threads are not tiled, because a thread may read what another has stored
@cuda.jit(MATRICES)
def rewrites(a, b, out):
    j, i = cuda.grid(2)
    a[i, j], total = 1, float32(0)
    for k in range(a.shape[1]):
        total += a[i, k] * b[k, j]
    out[i, j] = total


# BOTH: threads are not tiled, because its loop cannot be staged: no other thread can do one of its loads
@cuda.jit(MATRICES)
def both(a, b, out):
    j, i = cuda.grid(2)
    total = float32(0)
    for k in range(a.shape[1]):
        total += a[i ^ j, k] * b[k, j]
    out[i, j] = total


# MASKED: threads are not tiled, because its loop cannot be staged: few threads may run it
@cuda.jit(MATRICES)
def masked(a, b, out):
    j, i = cuda.grid(2)
    if out[i, j] > 0:
        total = float32(0)
        for k in range(a.shape[1]):
            total += a[i, k] * b[k, j]
        out[i, j] = total
