# RUN: keelback compile %s --kernel widens --emit typed | FileCheck %s --check-prefix=WIDENS
# RUN: keelback compile %s --kernel stays --emit typed | FileCheck %s --check-prefix=STAYS
# RUN: keelback compile %s --kernel optional --emit typed | FileCheck %s --check-prefix=OPTIONAL
from numba import cuda, float32


# A sum that starts from a literal is unified with what the loop adds.
# WIDENS: ^for_{{.*}}(%total{{[_a-z0-9]*}}: f64
# WIDENS: arith.extf
# WIDENS: arith.addf {{.*}} : f64
@cuda.jit("void(float32[::1])")
def widens(a):
    total = 0
    for x in a:
        total += x
    a[0] = total


# Types belong to values, so an earlier assignment widens nothing.
# STAYS-NOT: f64
# STAYS: arith.addf {{.*}} : f32
# STAYS-NOT: f64
@cuda.jit("void(float32[::1])")
def stays(a):
    total = 0.5
    total = float32(0)
    for x in a:
        total += x
    a[0] = total


# An optional is a flag and a value.
# OPTIONAL: ^for_{{.*}}({{.*}}%last.0{{[_a-z0-9]*}}: i1, %last.1{{[_a-z0-9]*}}: f32
@cuda.jit("void(float32[::1])")
def optional(a):
    last = None
    for x in a:
        if last is not None:
            a[0] = x - last
        last = x
