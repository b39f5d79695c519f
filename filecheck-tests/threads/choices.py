# RUN: keelback compile %s --emit loops --remarks --facts \
# RUN:   '{hot = 1000, block.x = 32, block.y = 8, block.z = 1, grid.x = 32, grid.y = 128, grid.z = 1, arg0.dim0 = 1024, arg0.dim1 = 1024, arg1.dim0 = 1024, arg1.dim1 = 1024, arg2.dim0 = 1024, arg2.dim1 = 1024, apart = [0, 1, 2], choices = {tile = "128x64x16"}}' 2>&1 | FileCheck %s --check-prefix=SMALL
# RUN: keelback compile %s --emit loops --remarks --facts \
# RUN:   '{hot = 1000, block.x = 32, block.y = 8, block.z = 1, grid.x = 32, grid.y = 128, grid.z = 1, arg0.dim0 = 1024, arg0.dim1 = 1024, arg1.dim0 = 1024, arg1.dim1 = 1024, arg2.dim0 = 1024, arg2.dim1 = 1024, apart = [0, 1, 2], choices = {tile = "off", merge = "2"}}' 2>&1 | FileCheck %s --check-prefix=OFF
# RUN: keelback compile %s --emit loops --remarks --facts \
# RUN:   '{hot = 1000, block.x = 32, block.y = 8, block.z = 1, grid.x = 32, grid.y = 128, grid.z = 1, arg0.dim0 = 1024, arg0.dim1 = 1024, arg1.dim0 = 1024, arg1.dim1 = 1024, arg2.dim0 = 1024, arg2.dim1 = 1024, apart = [0, 1, 2], choices = {tile = "huge"}}' 2>&1 | FileCheck %s --check-prefix=UNKNOWN
# RUN: not keelback compile %s --facts '{choices = {merge = 2}}' 2>&1 | FileCheck %s --check-prefix=NUMBER
from keelback import cuda, float32


# SMALL: each block does the work of 128 by 64 threads
# OFF: threads are not tiled, because the choice 'tile' is off
# OFF: each thread does the work of 2 along
# UNKNOWN: warning: the choice 'tile' cannot be "huge" here; it takes [{{.*}}, "off"]
# UNKNOWN: each block does the work of 128 by 128 threads
# NUMBER: 'choices' must be a dictionary of strings
@cuda.jit("void(float32[:, ::1], float32[:, ::1], float32[:, ::1])")
def product(a, b, out):
    j, i = cuda.grid(2)
    total = float32(0)
    for k in range(a.shape[1]):
        total += a[i, k] * b[k, j]
    out[i, j] = total
