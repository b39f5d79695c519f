# `blame` and `reduce` work through stage `loops`.

# RUN: env PLANT=skip-iteration not keelback-test blame %s | FileCheck %s
# CHECK: pattern 'skip-iteration' in pass 'skip-iteration' changes the results
# CHECK-NEXT: blame-loops.py:[[# @LINE + 23]]
# CHECK: - {{.*}}scf.for
# CHECK: + {{.*}}scf.for
# RUN: keelback-test blame %s | FileCheck %s --check-prefix=CLEAN
# CLEAN: cpu: nothing is wrong

# RUN: keelback compile %s --emit loops -o %t.mlir
# RUN: keelback reduce %t.mlir --test 'grep -q arith.xori' | FileCheck %s --check-prefix=LOOSE --implicit-check-not=scf.
# LOOSE: arith.xori
# RUN: keelback reduce %t.mlir --test 'grep -q scf.for' \
# RUN:   | FileCheck %s --check-prefix=LOOP --implicit-check-not=scf.if --implicit-check-not=kern.load
# LOOP: scf.for
# LOOP: return

# RUN: keelback explore %s -o %t.html && grep -q scf.for %t.html
from numba import cuda


@cuda.jit("void(int64[::1], int64[::1])")
def mix(x, out):
    i = cuda.grid(1)
    if i < out.size:
        total = 0
        for k in range(x.size):
            total = 3 * total ^ x[k]
            if k == i:
                break
        out[i] = total
