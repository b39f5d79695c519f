# RUN: keelback compile %s --kernel rows --facts '{arg0.dim1 = 1000, arg0.alignment = 16, small = [0, 1], apart = [0, 1]}' | FileCheck %s --check-prefix=WIDE
# RUN: keelback compile %s --kernel span --facts '{}' --emit loops | FileCheck %s --check-prefix=SPAN
# RUN: keelback compile %s --kernel either_way --facts '{}' --emit loops --remarks 2>&1 | FileCheck %s --check-prefix=STEP
# RUN: keelback compile %s --kernel waiting --facts '{}' --emit loops --remarks 2>&1 | FileCheck %s --check-prefix=BARRIER
# RUN: keelback compile %s --kernel periodic --facts '{arg0.dim0 = 1000}' --emit loops | FileCheck %s --check-prefix=PERIODIC
# RUN: keelback compile %s --kernel segment --facts '{hot = 1}' --emit loops | FileCheck %s --check-prefix=SEGMENT
# RUN: keelback compile %s --kernel segment --facts '{}' --emit loops | FileCheck %s --check-prefix=COLD
# RUN: keelback compile %s --kernel search --facts '{}' --emit mlir --mlir-print-ir-after=lower-loops -o %t 2>&1 | FileCheck %s --check-prefix=EXIT
from keelback import cuda


# WIDE: .pragma "nounroll"
# WIDE: ld.global.nc.{{v4.b32|v2.b64}}
@cuda.jit("void(float32[:, ::1], float32[::1])")
def rows(x, out):
    i = cuda.threadIdx.x
    total = out[i]
    for k in range(x.shape[1]):
        total += x[i, k]
    out[i] = total


# A negative start sends the whole loop to the code that wraps.
# SPAN: %[[NATURAL:.*]] = arith.cmpi sge, %start
# SPAN: %[[LIMIT:.*]] = arith.select %[[NATURAL]], %{{.*}}, %start
# SPAN: scf.for {{.*}} = %start to %[[LIMIT]]
# SPAN-NOT: kern.wrap
# SPAN-COUNT-4: kern.load %x
# SPAN: scf.for {{.*}} to %stop
# SPAN: kern.wrap
@cuda.jit("void(float32[::1], int64, int64, float32[::1])")
def span(x, start, stop, out):
    total = out[0]
    for k in range(start, stop):
        total += x[k]
    out[0] = total


# STEP: this loop runs one iteration at a time, because it counts towards no bound
@cuda.jit("void(float32[::1], int64)")
def either_way(x, step):
    k = 0
    while k < x.size:
        x[k] += 1
        k += step


# BARRIER: this loop runs one iteration at a time, because it waits for other threads
@cuda.jit("void(float32[::1])")
def waiting(x):
    for k in range(x.size):
        x[k] += 1
        cuda.syncthreads()


# The first index is negative, which must not keep the loop out of its batches.
# PERIODIC-COUNT-16: kern.load %x
@cuda.jit("void(float32[::1], float32[::1])")
def periodic(x, out):
    total = out[0]
    for k in range(x.size):
        total += x[k - 1]
    out[0] = total


# Batches of 16, 4 and 2, and single iterations. A variant that a launch waits for has only batches of 4.
# SEGMENT-COUNT-23: kern.load %x
# SEGMENT-NOT: kern.load %x
# COLD-COUNT-5: kern.load %x
# COLD-NOT: kern.load %x
@cuda.jit("void(int32[::1], float32[::1], float32[::1])")
def segment(starts, x, out):
    i = cuda.threadIdx.x
    total = out[i]
    for k in range(starts[i], starts[i + 1]):
        total += x[k]
    out[i] = total


# Each copy leaves the loop by itself, and no flag is left.
# EXIT-COUNT-5: kern.load %x
# EXIT-NOT: {{kern.load %x|: i32}}
@cuda.jit("void(float32[::1], int64[::1])")
def search(x, out):
    for k in range(x.size):
        if x[k] > 0:
            out[0] = k
            break
