# RUN: keelback compile %s --kernel codes --emit loops --remarks --facts \
# RUN:   '{small = [0]}' 2>&1 | FileCheck %s --check-prefix=CODES
# RUN: keelback compile %s --kernel loads --emit loops --remarks --facts \
# RUN:   '{small = [0]}' 2>&1 | FileCheck %s --check-prefix=LOADS
# RUN: keelback compile %s --kernel leaves --emit loops --remarks --facts \
# RUN:   '{small = [0]}' 2>&1 | FileCheck %s --check-prefix=LEAVES
from keelback import cuda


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
