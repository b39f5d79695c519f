# RUN: keelback compile %s --emit loops | FileCheck %s
from keelback import cuda


# Python stores the updated view in itself, which needs no code.
# CHECK-LABEL: func.func @update
# CHECK: scf.for
# CHECK-NOT: scf.{{for|while|if}}
@cuda.jit("void(float64[::1], int64, int64)")
def update(a, start, stop):
    a[start:stop] += 1
