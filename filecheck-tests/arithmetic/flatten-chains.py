# RUN: keelback compile %s --kernel codes --emit loops --remarks --facts \
# RUN:   '{small = [0]}' 2>&1 | FileCheck %s --check-prefix=CODES
# RUN: keelback compile %s --kernel loads --emit loops --remarks --facts \
# RUN:   '{small = [0]}' 2>&1 | FileCheck %s --check-prefix=LOADS
# RUN: keelback compile %s --kernel leaves --emit loops --remarks --facts \
# RUN:   '{small = [0]}' 2>&1 | FileCheck %s --check-prefix=LEAVES
# RUN: keelback compile %s --kernel again --emit loops --facts '{arg0.dim0 = 1024, apart = [0, 1]}' | FileCheck %s --check-prefix=AGAIN
# RUN: keelback compile %s --kernel again --emit loops --facts '{arg0.dim0 = 1000, apart = [0, 1]}' | FileCheck %s --check-prefix=BEYOND
# RUN: keelback compile %s --kernel wraps --emit loops --facts '{small = [0]}' | FileCheck %s --check-prefix=WRAPS
from keelback import cuda


# WRAPS-NOT: scf.if
@cuda.jit("void(float64[::1])")
def wraps(x):
    d, box = x[0], x[1]
    x[2] = d - box if d > 1 else d + box if d < -1 else d


# AGAIN-NOT: scf.if
# BEYOND: scf.if
@cuda.jit("void(int64[::1], boolean[::1])")
def again(x, out):
    i = cuda.threadIdx.x
    first = x[1023 - i]
    out[i] = first == 3 or (first == 2 and x[i] == 1)


# CODES-NOT: scf.if
# CODES-COUNT-3: arith.select
# CODES-NOT: scf.if
@cuda.jit("void(int64[::1])")
def codes(x):
    letter = x[0]
    x[1] = 0 if letter == 65 else 1 if letter == 67 else 2 if letter == 71 else 3


# LOADS-COUNT-3: scf.if
@cuda.jit("void(int64[::1])")
def loads(x):
    letter = x[0]
    x[1] = 0 if letter == 65 else 1 if letter == 67 else 2 if letter == 71 else x[letter]


# The loop keeps the branch that ends it.
# LEAVES: scf.for
# LEAVES: scf.if
@cuda.jit("void(int64[::1])")
def leaves(x):
    a, b, last = x[0], x[1], 0
    for k in range(x[2]):
        last = k
        if k == a or k == b or k == 99:
            break
    x[3] = last
