# RUN: keelback compile %s --kernel rows --emit typed --mlir-print-ir-after=infer-types 2>&1 >/dev/null | FileCheck %s
# RUN: keelback compile %s --kernel rows --facts '{apart = [0, 1]}' --emit loops | FileCheck %s --check-prefix=LOOPS
from numba import cuda

# CHECK:      %[[TWICE:.*]] = kern.tabulate [%{{.*}}] : !kern.array<float32[::1]> {
# CHECK:        kern.load
# CHECK:        arith.mulf
# CHECK-NEXT:   kern.give
# CHECK:      %[[SUM:.*]] = kern.tabulate
# CHECK:        kern.element %[[TWICE]][
# CHECK:        arith.addf
# CHECK:      kern.assign
# CHECK:        kern.element %[[SUM]][
# CHECK:      kern.reduce

# LOOPS-NOT: {{kern.tabulate|kern.allocate|kern.local}}
# LOOPS:     scf.for
# LOOPS:       math.fma
# LOOPS:       kern.store
# LOOPS-NOT: {{kern.tabulate|kern.allocate|kern.local}}


@cuda.jit("void(float32[:, ::1], float32[:, ::1])")
def rows(out, a):
    out[0] = a[0] * 2 + a[1]
    out[1, 0] = a[0] @ a[1]
