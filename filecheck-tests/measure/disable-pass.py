# RUN: keelback compile %s --emit typed | FileCheck %s --check-prefix=FUSED
# RUN: keelback compile %s --emit typed --disable-pass fuse-multiply-add | FileCheck %s --implicit-check-not=math.fma
# FUSED: math.fma
# CHECK: arith.mulf

# A pass is left out also where another would run it.
# RUN: keelback compile %s --disable-pass cse,dce --mlir-print-ir-after-all 2>&1 \
# RUN:   | FileCheck %s --check-prefix=NESTED --implicit-check-not='After cse' --implicit-check-not='After dce'
# NESTED: After fuse-multiply-add
# NESTED: After canonicalize
# NESTED: After simplify-ranges

# RUN: not keelback compile %s --disable-pass inline 2>&1 | FileCheck %s --check-prefix=NEEDED
# NEEDED: error: pass 'inline' cannot be left out, as kernels for cuda need it
# RUN: not keelback compile %s --disable-pass csee 2>&1 | FileCheck %s --check-prefix=UNKNOWN
# UNKNOWN: error: unknown pass 'csee'; did you mean 'cse'?
# RUN: keelback compile %s --disable-pass vectorize-threads 2>&1 | FileCheck %s --check-prefix=ABSENT
# ABSENT: warning: the pipeline for cuda has no pass 'vectorize-threads' to leave out

from keelback import cuda


@cuda.jit("void(float64[::1], float64)")
def kernel(x, a):
    i = cuda.grid(1)
    if i < x.size:
        x[i] = a * x[i] + i // 3
