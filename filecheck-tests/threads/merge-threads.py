# RUN: keelback compile %s --kernel product --disable-pass tile-threads --emit loops --remarks --facts \
# RUN:   '{hot = 1000, block.x = 32, block.y = 8, block.z = 1, grid.x = 32, grid.y = 128, grid.z = 1, arg0.dim0 = 1024, arg0.dim1 = 1024, arg1.dim0 = 1024, arg1.dim1 = 1024, apart = [0, 1]}' 2>&1 | FileCheck %s --check-prefix=PRODUCT
# RUN: keelback compile %s --kernel product --emit loops --remarks --facts \
# RUN:   '{hot = 1000000, block.x = 32, block.y = 8, block.z = 1, grid.x = 32, grid.y = 128, grid.z = 1, arg0.dim0 = 1024, arg0.dim1 = 1024, arg1.dim0 = 1024, arg1.dim1 = 1024, apart = [0, 1]}' 2>&1 | FileCheck %s --check-prefix=FEW
# RUN: keelback compile %s --kernel inner --emit loops --remarks --facts \
# RUN:   '{hot = 1000, block.x = 32, block.y = 8, block.z = 1, grid.x = 32, grid.y = 128, grid.z = 1, arg0.dim0 = 1024, arg0.dim1 = 1024, arg1.dim0 = 1024, arg1.dim1 = 1024, apart = [0, 1]}' 2>&1 | FileCheck %s --check-prefix=INNER
# RUN: keelback compile %s --kernel signs --emit loops --remarks --facts \
# RUN:   '{hot = 1000, block.x = 32, block.y = 8, block.z = 1, grid.x = 32, grid.y = 128, grid.z = 1, arg0.dim0 = 1024, arg0.dim1 = 1024, arg1.dim0 = 1024, arg1.dim1 = 1024, apart = [0, 1]}' 2>&1 | FileCheck %s --check-prefix=SIGNS
# RUN: keelback compile %s --kernel tiles --emit loops --remarks --facts \
# RUN:   '{hot = 1000, block.x = 32, block.y = 8, block.z = 1, grid.x = 32, grid.y = 128, grid.z = 1, arg0.dim0 = 1024, arg0.dim1 = 1024, arg1.dim0 = 1024, arg1.dim1 = 1024, apart = [0, 1]}' 2>&1 | FileCheck %s --check-prefix=TILES
# RUN: keelback compile %s --kernel uneven --emit loops --remarks --facts \
# RUN:   '{hot = 1000, block.x = 32, block.y = 8, block.z = 1, grid.x = 32, grid.y = 128, grid.z = 1, arg0.dim0 = 1024, arg0.dim1 = 1024, arg1.dim0 = 1024, arg1.dim1 = 1024, apart = [0, 1]}' 2>&1 | FileCheck %s --check-prefix=UNEVEN
# RUN: keelback compile %s --kernel ticket --emit loops --remarks --facts \
# RUN:   '{hot = 1000, block.x = 32, block.y = 8, block.z = 1, grid.x = 32, grid.y = 128, grid.z = 1, arg0.dim0 = 1024, arg0.dim1 = 1024, arg1.dim0 = 1024, arg1.dim1 = 1024, apart = [0, 1]}' 2>&1 | FileCheck %s --check-prefix=TICKET
# RUN: keelback compile %s --kernel parted --emit loops --remarks --facts \
# RUN:   '{hot = 1000, block.x = 32, block.y = 8, block.z = 1, grid.x = 32, grid.y = 128, grid.z = 1, arg0.dim0 = 1024, arg0.dim1 = 1024, arg1.dim0 = 1024, arg1.dim1 = 1024, apart = [0, 1]}' 2>&1 | FileCheck %s --check-prefix=PARTED
# RUN: keelback compile %s --kernel lanes --emit loops --remarks --facts \
# RUN:   '{hot = 1000, block.x = 32, block.y = 8, block.z = 1, grid.x = 32, grid.y = 128, grid.z = 1, arg0.dim0 = 1024, arg0.dim1 = 1024, arg1.dim0 = 1024, arg1.dim1 = 1024, apart = [0, 1]}' 2>&1 | FileCheck %s --check-prefix=LANES
# RUN: keelback compile %s --kernel busy --emit loops --remarks --facts \
# RUN:   '{hot = 1000, block.x = 32, block.y = 8, block.z = 1, grid.x = 32, grid.y = 128, grid.z = 1, arg0.dim0 = 1024, arg0.dim1 = 1024, arg1.dim0 = 1024, arg1.dim1 = 1024, apart = [0, 1]}' 2>&1 | FileCheck %s --check-prefix=BUSY
# RUN: keelback compile %s --kernel inner --emit loops --facts \
# RUN:   '{hot = 1, block.x = 96, block.y = 1, block.z = 1, grid.x = 1, grid.y = 17, grid.z = 1, apart = [0, 1]}' | FileCheck %s --check-prefix=RAGGED
from keelback import cuda


# PRODUCT: each thread does the work of 4 along y
# PRODUCT: kern.shape = {axes = [0, 1, 2], block = [32, 8, 1], merged = [1, 4, 1]}
# FEW: threads are not merged, because too few would be left
# FEW-NOT: kern.shape
@cuda.jit("void(float32[:, ::1], float32[:, ::1])")
def product(a, out):
    j, i = cuda.grid(2)
    total = a[0, 0]
    for k in range(a.shape[1]):
        total += a[i, k] * a[k, j]
    out[i, j] = total


# At the border the four threads disagree, and a loop runs the original code for each.
# With a grid that is no multiple of four, they give up at the border and also at the end.
# RAGGED: %[[GIVE_UP:.*]] = scf.if
# RAGGED: %[[AT_BORDER:.*]] = scf.if
# RAGGED: scf.yield %[[AT_BORDER]]
# RAGGED: scf.if %[[GIVE_UP]]
# INNER: kern.shape
# INNER-COUNT-4: kern.load
# INNER-COUNT-4: kern.store
# INNER: scf.for
# INNER: kern.store
# INNER: loop_annotation
@cuda.jit("void(float32[:, ::1], float32[:, ::1])")
def inner(a, out):
    j, i = cuda.grid(2)
    if i > 0:
        out[i, j] = a[i - 1, j]


# A branch on data is taken by each thread in turn.
# SIGNS: kern.shape
# SIGNS-NOT: loop_annotation
# SIGNS-COUNT-4: kern.load
# SIGNS-COUNT-4: kern.store
@cuda.jit("void(float32[:, ::1], float32[:, ::1])")
def signs(a, out):
    j, i = cuda.grid(2)
    if a[i, j] > 0:
        out[i, j] = 1


# With shared memory a block stays one block, of fewer threads.
# TILES: kern.shape = {axes = [0, 1, 2], block = [32, 2, 1], merged = [1, 1, 1]}
# TILES: kern.barrier
# TILES-NOT: kern.barrier
@cuda.jit("void(float32[:, ::1], float32[:, ::1])")
def tiles(a, out):
    tile = cuda.shared.array((8, 32), a.dtype)
    j, i = cuda.grid(2)
    tile[cuda.threadIdx.y, cuda.threadIdx.x] = a[i, j]
    cuda.syncthreads()
    total = tile[0, 0]
    for k in range(8):
        total += tile[k, cuda.threadIdx.x]
    out[i, j] = total


# UNEVEN: threads are not merged, because neighbouring threads leave a loop in different iterations
@cuda.jit("void(float32[:, ::1], float32[:, ::1])")
def uneven(a, out):
    j, i = cuda.grid(2)
    while out[i, j] < 10:
        out[i, j] += a[0, 0]


# TICKET: threads are not merged, because a thread reads what others have added
@cuda.jit("void(int32[:, ::1], int32[:, ::1])")
def ticket(a, out):
    j, i = cuda.grid(2)
    out[i, j] = cuda.atomic.add(a, (0, 0), 1)


# PARTED: threads are not merged, because neighbouring threads may take different paths to a barrier
@cuda.jit("void(float32[:, ::1], float32[:, ::1])")
def parted(a, out):
    j, i = cuda.grid(2)
    if i >= 1001:
        return
    cuda.syncthreads()
    out[i, j] = a[0, j]


# LANES: the launch keeps its axes, because a thread may read what another has stored, with no barrier between
# LANES: threads are not merged, because a thread may read what another has stored
@cuda.jit("void(float32[:, ::1], float32[:, ::1])")
def lanes(a, out):
    sums = cuda.shared.array((8, 48), a.dtype)
    i, j = cuda.grid(2)
    lane, row = cuda.threadIdx.x, cuda.threadIdx.y
    sums[row, lane] = a[i, j]
    sums[row, lane] += sums[row, lane + 16]
    out[i, j] = sums[row, 0]


# Once its loop is unrolled, each thread has many loads of its own in flight.
# BUSY: threads are not merged, because they would share too few loads
@cuda.jit("void(float32[:, ::1], float32[:, ::1])")
def busy(a, out):
    j, i = cuda.grid(2)
    total = out[i, j]
    for k in range(30):
        total += a[i, j + k]
    out[i, j] = total
