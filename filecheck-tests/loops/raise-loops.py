# Every loop that Python can write becomes a loop op, and a counted one an `scf.for`.
# RUN: for kernel in plain leaves skips otherwise returns raises downwards stepped unsigned zipped counting searching \
# RUN:     endless; do \
# RUN:   keelback compile %s --kernel $kernel --target opencl --emit loops -o %t.$kernel.mlir || exit 1; \
# RUN:   keelback opt %t.$kernel.mlir --print-loops || exit 1; \
# RUN: done > %t.all
# RUN: FileCheck %s --implicit-check-not=' cf.' --implicit-check-not=early_exit < %t.all

# The dumps compile on, MLIR accepts them, and no flag is left once they are lowered.
# RUN: for dump in %t.*.mlir; do \
# RUN:   keelback compile $dump -o /dev/null || exit 1; \
# RUN:   keelback opt $dump --mlir-print-op-generic | mlir-opt --allow-unregistered-dialect -o /dev/null || exit 1; \
# RUN:   keelback opt $dump --lower-loops || exit 1; \
# RUN: done > %t.lowered
# RUN: FileCheck %s --check-prefix=LOWERED --implicit-check-not=%%exit --implicit-check-not=scf. < %t.lowered
# LOWERED: func.func
from numba import cuda


# CHECK-LABEL: func.func @plain
# CHECK: scf.for %i = %{{.*}} to %n step %{{.*}} : i64 {
@cuda.jit("void(int64[::1], int64)")
def plain(a, n):
    for i in range(n):
        a[i] = i


# CHECK-LABEL: func.func @leaves
# CHECK: scf.for %i = %{{.*}} to %n step
# CHECK: early_exit
@cuda.jit("void(int64[::1], int64)")
def leaves(a, n):
    for i in range(n):
        if a[i] < 0:
            break
        a[i] = i


# CHECK-LABEL: func.func @skips
# CHECK: scf.for %i = %{{.*}} to %n step %{{.*}} : i64 {
@cuda.jit("void(int64[::1], int64)")
def skips(a, n):
    for i in range(n):
        if a[i] < 0:
            continue
        a[i] = i


# CHECK-LABEL: func.func @otherwise
# CHECK: scf.for
# CHECK: early_exit
# CHECK: scf.if
# CHECK: kern.store
@cuda.jit("void(int64[::1], int64)")
def otherwise(a, n):
    for i in range(n):
        if a[i] < 0:
            break
    else:
        a[0] = 1


# CHECK-LABEL: func.func @returns
# CHECK-COUNT-2: scf.for
# CHECK-COUNT-2: early_exit
@cuda.jit("void(int64[::1], int64)")
def returns(a, n):
    for i in range(n):
        for j in range(i):
            if a[j] == a[i]:
                return
    a[0] = 1


# CHECK-LABEL: func.func @raises
# CHECK: scf.for
# CHECK: early_exit
# CHECK: kern.raise
@cuda.jit("void(int64[::1], int64)")
def raises(a, n):
    for i in range(n):
        if a[i] < 0:
            raise ValueError("negative")
        a[i] = i


# CHECK-LABEL: func.func @downwards
# CHECK: scf.for
# CHECK: trip_count = "4"
@cuda.jit("void(int64[::1])")
def downwards(a):
    for i in range(10, 0, -3):
        a[i] = i


# CHECK-LABEL: func.func @stepped
# CHECK: scf.for unsigned
@cuda.jit("void(int64[::1], int64, int64, int64)")
def stepped(a, start, stop, step):
    for i in range(start, stop, step):
        a[i] = i


# CHECK-LABEL: func.func @unsigned
# CHECK: scf.for unsigned %i = %start to %stop step %step
@cuda.jit("void(uint64[::1], uint64, uint64, uint64)")
def unsigned(a, start, stop, step):
    for i in range(start, stop, step):
        a[i] = i


# CHECK-LABEL: func.func @zipped
# CHECK: scf.for
# CHECK: early_exit
@cuda.jit("void(int64[::1], int64[::1], int64[::1])")
def zipped(a, b, out):
    for i, (x, y) in enumerate(zip(a, b)):
        out[i] = x + y


# CHECK-LABEL: func.func @counting
# CHECK: scf.for %{{.*}} = %i to
@cuda.jit("void(int64[::1], int32)")
def counting(a, n):
    i = cuda.grid(1)
    while i < n:
        a[i] = i
        i += cuda.gridsize(1)


# CHECK-LABEL: func.func @searching
# CHECK: scf.while
@cuda.jit("void(int64[::1], int64)")
def searching(a, at):
    while a[at] >= 0:
        at = a[at]
    a[0] = at


# CHECK-LABEL: func.func @endless
# CHECK: scf.while
@cuda.jit("void(int64[::1])")
def endless(a):
    while True:
        a[0] += 1
        if a[1] < 0:
            break
        if a[2] < 0:
            return
    a[3] = 1
