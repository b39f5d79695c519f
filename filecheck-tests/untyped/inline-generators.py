# RUN: keelback opt %s --split-input-file --inline-generators --reconstruct-ssa | FileCheck %s
# RUN: not keelback opt %s --split-input-file --inline-generators=limit=5 2>&1 | FileCheck %s --check-prefix=LIMIT
from numba import cuda


@cuda.jit(device=True)
def ends(n, first=7):
    yield first
    yield n


# CHECK-LABEL: func.func @each_yield
# CHECK-NOT: py.call
# CHECK: %[[FIRST:.*]] = py.const 7
# CHECK: py.setitem %a[%[[FIRST]]]
# CHECK: py.setitem %a[%n]
# CHECK-NOT: py.iter
# CHECK: return
# LIMIT: 'ends' cannot be inlined within the limit of 5 ops
@cuda.jit("void(i8[:], i8)")
def each_yield(a, n):
    for i in ends(n):
        a[i] = 1


# -----
from numba import cuda


@cuda.jit(device=True)
def one():
    yield 1


@cuda.jit(device=True)
def pair():
    return 1, 2


# Neither a generator that is kept in a variable nor a plain function is inlined.
# CHECK-LABEL: func.func @left_alone
# CHECK-COUNT-2: py.iter
@cuda.jit("void(i8[:])")
def left_alone(a):
    kept = one()
    for i in kept:
        a[i] = 1
    for i in pair():
        a[i] = 2
