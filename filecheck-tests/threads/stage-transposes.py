# RUN: keelback compile %s --kernel transpose --emit loops --remarks --facts \
# RUN:   '{hot = 1000, block.x = 32, block.y = 8, block.z = 1, grid.x = 32, grid.y = 128, grid.z = 1, arg0.dim0 = 1024, arg0.dim1 = 1024, arg1.dim0 = 1024, arg1.dim1 = 1024, apart = [0, 1]}' 2>&1 | FileCheck %s --check-prefix=TURNED
# RUN: keelback compile %s --kernel copy --emit loops --remarks --facts \
# RUN:   '{hot = 1000, block.x = 32, block.y = 8, block.z = 1, grid.x = 32, grid.y = 128, grid.z = 1, arg0.dim0 = 1024, arg0.dim1 = 1024, arg1.dim0 = 1024, arg1.dim1 = 1024, apart = [0, 1]}' 2>&1 | FileCheck %s --check-prefix=COPY
# RUN: keelback compile %s --kernel masked --emit loops --remarks --facts \
# RUN:   '{hot = 1000, block.x = 32, block.y = 8, block.z = 1, grid.x = 32, grid.y = 128, grid.z = 1, arg0.dim0 = 1024, arg0.dim1 = 1024, arg1.dim0 = 1024, arg1.dim1 = 1024, apart = [0, 1]}' 2>&1 | FileCheck %s --check-prefix=MASKED
from keelback import cuda

MATRICES = "void(float32[:, ::1], float32[:, ::1])"


# TURNED: each block turns a tile of 64 by 64 threads round
# TURNED-COUNT-16: kern.load %a
# TURNED: kern.barrier
# TURNED-NOT: kern.load %a
# TURNED: kern.store %out
@cuda.jit(MATRICES)
def transpose(a, out):
    j, i = cuda.grid(2)
    out[j, i] = a[i, j]


# COPY: no tile is turned round, because no load lies side by side along another
@cuda.jit(MATRICES)
def copy(a, out):
    j, i = cuda.grid(2)
    out[j, i] = a[j, i]


# MASKED: no tile is turned round, because such a load cannot be done ahead
@cuda.jit(MATRICES)
def masked(a, out):
    j, i = cuda.grid(2)
    if out[j, i] > 0:
        out[j, i] = a[i, j]
