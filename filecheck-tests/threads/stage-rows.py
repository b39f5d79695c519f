# RUN: keelback compile %s --kernel centre --emit loops --remarks --facts \
# RUN:   '{hot = 200000, block.x = 256, block.y = 1, block.z = 1, grid.x = 4, grid.y = 1, grid.z = 1, arg0.dim0 = 1024, arg0.dim1 = 1024, arg1.dim0 = 1024, arg1.dim1 = 1024, apart = [0, 1]}' 2>&1 | FileCheck %s --check-prefix=CENTRE
# RUN: keelback compile %s --kernel columns --emit loops --remarks --facts \
# RUN:   '{hot = 200000, block.x = 256, block.y = 1, block.z = 1, grid.x = 4, grid.y = 1, grid.z = 1, arg0.dim0 = 1024, arg0.dim1 = 1024, arg1.dim0 = 1024, arg1.dim1 = 1024, apart = [0, 1]}' 2>&1 | FileCheck %s --check-prefix=COLUMNS
# RUN: keelback compile %s --kernel prefix --emit loops --remarks --facts \
# RUN:   '{hot = 200000, block.x = 256, block.y = 1, block.z = 1, grid.x = 4, grid.y = 1, grid.z = 1, arg0.dim0 = 1024, arg0.dim1 = 1024, arg1.dim0 = 1024, arg1.dim1 = 1024, apart = [0, 1]}' 2>&1 | FileCheck %s --check-prefix=PREFIX
# RUN: keelback compile %s --kernel search --emit loops --remarks --facts \
# RUN:   '{hot = 200000, block.x = 256, block.y = 1, block.z = 1, grid.x = 4, grid.y = 1, grid.z = 1, arg0.dim0 = 1024, arg0.dim1 = 1024, arg1.dim0 = 1024, arg1.dim1 = 1024, apart = [0, 1]}' 2>&1 | FileCheck %s --check-prefix=SEARCH
from keelback import cuda, float32

MATRICES = "void(float32[:, ::1], float32[:, ::1])"


# CENTRE: 512 threads share the work of each 8
# CENTRE: kern.global "rows" shared
# CENTRE: kern.barrier
# CENTRE: kern.store %out
@cuda.jit(MATRICES)
def centre(a, out):
    i, total = cuda.grid(1), float32(0)
    for k in range(a.shape[1]):
        total += a[i, k]
    for k in range(a.shape[1]):
        out[i, k] = a[i, k] - total / 1024


# COLUMNS: 512 threads share the work of each 16
@cuda.jit(MATRICES)
def columns(a, out):
    j, top = cuda.grid(1), float32(0)
    for k in range(a.shape[0]):
        top = max(top, a[k, j])
    out[0, j] = top


# PREFIX: threads get no helpers, because a loop cannot be staged: it writes to memory
@cuda.jit(MATRICES)
def prefix(a, out):
    i, total = cuda.grid(1), float32(0)
    for k in range(a.shape[1]):
        total += a[i, k]
        out[i, k] = total


# SEARCH: threads get no helpers, because a loop cannot be staged: it may stop early
@cuda.jit(MATRICES)
def search(a, out):
    i, total = cuda.grid(1), float32(0)
    for k in range(a.shape[1]):
        total += a[i, k]
        if total > 9:
            break
    out[i, 0] = total
