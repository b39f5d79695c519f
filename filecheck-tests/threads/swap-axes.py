# RUN: keelback compile %s --kernel rows --emit loops --remarks --facts \
# RUN:   '{hot = 1000, block.x = 32, block.y = 8, block.z = 1, grid.x = 32, grid.y = 128, grid.z = 1, arg0.dim0 = 1024, arg0.dim1 = 1024, arg1.dim0 = 1024, arg1.dim1 = 1024}' 2>&1 | FileCheck %s --check-prefix=ROWS
# RUN: keelback compile %s --kernel columns --emit loops --remarks --facts \
# RUN:   '{hot = 1000, block.x = 32, block.y = 8, block.z = 1, grid.x = 32, grid.y = 128, grid.z = 1, arg0.dim0 = 1024, arg0.dim1 = 1024, arg1.dim0 = 1024, arg1.dim1 = 1024}' 2>&1 | FileCheck %s --check-prefix=COLUMNS
# RUN: keelback compile %s --kernel lanes --emit loops --remarks --facts \
# RUN:   '{hot = 1000, block.x = 32, block.y = 8, block.z = 1, grid.x = 32, grid.y = 128, grid.z = 1, arg0.dim0 = 1024, arg0.dim1 = 1024, arg1.dim0 = 1024, arg1.dim1 = 1024}' 2>&1 | FileCheck %s --check-prefix=LANES
from keelback import cuda


# ROWS: the launch's axes are exchanged
# ROWS: kern.shape = {axes = [1, 0, 2], block = [8, 32, 1]
@cuda.jit("void(float32[:, ::1], float32[:, ::1])")
def rows(a, out):
    i, j = cuda.grid(2)
    out[i, j] = a[i, j]


# COLUMNS: the launch keeps its axes, because no other order brings a warp's accesses much closer
@cuda.jit("void(float32[:, ::1], float32[:, ::1])")
def columns(a, out):
    j, i = cuda.grid(2)
    out[i, j] = a[i, j]


# LANES: the launch keeps its axes, because the kernel uses 'kern.lane_id'
# LANES-NOT: kern.shape
@cuda.jit("void(float32[:, ::1], float32[:, ::1])")
def lanes(a, out):
    i, j = cuda.grid(2)
    out[i, j] = a[i, j] + cuda.laneid
