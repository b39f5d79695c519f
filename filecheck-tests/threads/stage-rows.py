# RUN: keelback compile %s --kernel centre --emit loops --remarks --facts \
# RUN:   '{hot = 200000, block.x = 256, block.y = 1, block.z = 1, grid.x = 4, grid.y = 1, grid.z = 1, arg0.dim0 = 1024, arg0.dim1 = 1024, arg1.dim0 = 1024, arg1.dim1 = 1024, apart = [0, 1]}' 2>&1 | FileCheck %s --check-prefix=CENTRE
# RUN: keelback compile %s --kernel columns --emit loops --remarks --facts \
# RUN:   '{hot = 200000, block.x = 256, block.y = 1, block.z = 1, grid.x = 4, grid.y = 1, grid.z = 1, arg0.dim0 = 1024, arg0.dim1 = 1024, arg1.dim0 = 1024, arg1.dim1 = 1024, apart = [0, 1]}' 2>&1 | FileCheck %s --check-prefix=COLUMNS
# RUN: keelback compile %s --kernel prefix --emit loops --remarks --facts \
# RUN:   '{hot = 200000, block.x = 256, block.y = 1, block.z = 1, grid.x = 4, grid.y = 1, grid.z = 1, arg0.dim0 = 1024, arg0.dim1 = 1024, arg1.dim0 = 1024, arg1.dim1 = 1024, apart = [0, 1]}' 2>&1 | FileCheck %s --check-prefix=PREFIX
# RUN: keelback compile %s --kernel search --emit loops --remarks --facts \
# RUN:   '{hot = 200000, block.x = 256, block.y = 1, block.z = 1, grid.x = 4, grid.y = 1, grid.z = 1, arg0.dim0 = 1024, arg0.dim1 = 1024, arg1.dim0 = 1024, arg1.dim1 = 1024, apart = [0, 1]}' 2>&1 | FileCheck %s --check-prefix=SEARCH
# RUN: keelback compile %s --kernel fast_sum --emit loops --remarks --facts \
# RUN:   '{hot = 200000, block.x = 256, block.y = 1, block.z = 1, grid.x = 4, grid.y = 1, grid.z = 1, arg0.dim0 = 1024, arg0.dim1 = 1024, arg1.dim0 = 1024, arg1.dim1 = 1024, apart = [0, 1]}' 2>&1 | FileCheck %s --check-prefix=SPLIT
# RUN: keelback compile %s --kernel shifted --emit loops --remarks --facts \
# RUN:   '{hot = 200000, block.x = 256, block.y = 1, block.z = 1, grid.x = 4, grid.y = 1, grid.z = 1, arg0.dim0 = 1024, arg0.dim1 = 1024, arg1.dim0 = 1024, arg1.dim1 = 1024, apart = [0, 1]}' 2>&1 | FileCheck %s --check-prefix=SHIFTED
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


# PREFIX: threads get no helpers, because a loop cannot be staged: it stores what needs earlier iterations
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


# Each helper adds up what it loads, and only their sums go through shared memory.
# SPLIT: threads share the work
# SPLIT: [[ITEM:%.*]] = kern.load %a
# SPLIT: arith.addf {{.*}}, [[ITEM]]
# SPLIT: kern.barrier
@cuda.jit(MATRICES, fastmath=True)
def fast_sum(a, out):
    i, total = cuda.grid(1), float32(0)
    for k in range(a.shape[1]):
        total += a[i, k]
    out[i, 0] = total


# SHIFTED: threads get no helpers, because a thread
@cuda.jit(MATRICES)
def shifted(a, out):
    i = cuda.grid(1)
    for k in range(a.shape[1]):
        out[i, k] = a[i, k]
    for k in range(a.shape[1]):
        out[i, 1023 - k] += a[i, k]
