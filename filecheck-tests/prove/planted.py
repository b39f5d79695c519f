# REQUIRES: z3
from keelback import cuda, float32


# RUN: keelback prove %s --kernel integers | FileCheck %s --check-prefix=RIGHT --implicit-check-not=refuted
# RIGHT: mod-to-mask {{ *}}1 proved
#
# RUN: env PLANT=max-is-min not keelback-test prove %s --kernel integers | FileCheck %s --check-prefix=MAX
# MAX:      error: 'max-is-min' in pass 'canonicalize' is refuted
# MAX:      - %{{.*}} = arith.maxsi %x, %y : i64
# MAX-NEXT: + %{{.*}} = arith.minsi %x, %y : i64
# MAX:      With
# MAX-NEXT: %x = {{-?[0-9]+}}
# MAX-NEXT: %y = {{-?[0-9]+}}
# MAX-NEXT: the old result is {{-?[0-9]+}}, and the new one is {{-?[0-9]+}}.
#
# RUN: env PLANT=never-overflows not keelback-test prove %s --kernel integers | FileCheck %s --check-prefix=FLAG
# FLAG: 'never-overflows' is refuted
# FLAG: and the new one is poison.
#
# RUN: env PLANT=drop-mask not keelback-test prove %s --kernel integers | FileCheck %s --check-prefix=MASK
# MASK: 'drop-mask' is refuted
#
# RUN: env PLANT=drop-barrier keelback-test prove %s --kernel integers --pass drop-barrier \
# RUN:   | FileCheck %s --check-prefix=EFFECT --implicit-check-not=proved
# EFFECT: drop-barrier on kern.barrier: out of scope, as it adds, erases or changes an op that touches memory
#
# RUN: keelback prove %s --kernel integers --ranges --all | FileCheck %s --check-prefix=RANGES
# RANGES: range on arith.andi : i64: proved
#
# RUN: not keelback prove %s --kernel integers --pass mod-to-musk 2>&1 | FileCheck %s --check-prefix=NAME
# NAME: did you mean 'mod-to-mask'?
@cuda.jit("void(int64[::1], int64, int64)")
def integers(out, x, y):
    out[0] = max(x, y)
    cuda.syncthreads()
    out[1] = x % 8 + y


# RUN: env PLANT=divide-by-reciprocal not keelback-test prove %s --kernel floats --pass divide-by-reciprocal \
# RUN:   --timeout 60 | FileCheck %s --check-prefix=THIRD
# THIRD: divide-by-reciprocal on arith.divf : f32: proved
# THIRD: divide-by-reciprocal on arith.divf : f32: refuted
#
# A pass that is asked for by name is held to the values that it replaces, even outside a named rewrite.
# RUN: env PLANT=swap-subtractions not keelback-test prove %s --kernel floats --pass swap-subtractions \
# RUN:   | FileCheck %s --check-prefix=SWAP
# SWAP: swap-subtractions on arith.subf : f32: refuted
@cuda.jit("void(float32[::1], float32, float32)")
def floats(out, x, y):
    out[0] = x / float32(4)
    out[1] = x / float32(3)
    out[2] = x - y
