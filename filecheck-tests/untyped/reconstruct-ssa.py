# RUN: keelback opt %s --split-input-file --reconstruct-ssa | FileCheck %s --implicit-check-not py.load
from numba import cuda


# A variable gets an argument only where paths bring different values and something reads it.
# CHECK-LABEL: @merges
# CHECK: cf.cond_br %{{.*}}, ^then, ^endif(%[[FIRST:.*]] : !py.object)
# CHECK: ^endif(%[[X:[a-z_0-9]*]]: !py.object):
# CHECK: py.tuple (%[[X]], %same)
@cuda.jit("void(i8)")
def merges(n):
    x, same, unread = 1, 2, 3
    if n:
        x, unread = 4, 5
    return x, same


# -----
from numba import cuda


# CHECK-LABEL: @loop
# CHECK: cf.br ^while(%n, %total : !py.object, !py.object)
# CHECK: ^while(%[[N:.*]]: !py.object, %[[TOTAL:.*]]: !py.object):
# CHECK: %[[SUM:.*]] = py.binop inplace add %[[TOTAL]], %[[N]]
# CHECK: %[[LESS:.*]] = py.binop inplace sub %[[N]], %step
# CHECK: cf.br ^while(%[[LESS]], %[[SUM]] :
# CHECK: return %[[TOTAL]]
@cuda.jit("void(i8, i8)")
def loop(n, step):
    total = 0
    while n:
        total += n
        n -= step
    return total


# -----
from numba import cuda


# CHECK-LABEL: @unset
# CHECK: %[[SOMETIMES:.*]] = py.undef "sometimes"
# CHECK: %[[NEVER:.*]] = py.undef "later"
# CHECK: py.truth %[[NEVER]]
# CHECK: ^endif(%[[SOMETIMES]] : !py.object)
@cuda.jit("void(i8)")
def unset(n):
    if later:
        sometimes = n
    later = sometimes


# -----
from numba import cuda


# A variable that a closure holds stays one.
# CHECK-LABEL: @captured
# CHECK: %n.var = py.var "n"
# CHECK: py.closure @captured.lambda(%n.var)
# CHECK: py.load
@cuda.jit("void(i8)")
def captured(n):
    return lambda: n


# -----
from numba import cuda


# CHECK-LABEL: @unread_copy
# CHECK-NEXT: py.const #py.none
@cuda.jit("void()")
def unread_copy():
    copy = unset
    unset = 0


# -----
from numba import cuda


# CHECK-LABEL: @set_in_another_branch
# CHECK: ^else:
# CHECK-NEXT: %[[ZERO:.*]] = py.undef "count" {integer}
# CHECK-NEXT: return %[[ZERO]]
@cuda.jit("void(i8)")
def set_in_another_branch(n):
    if n:
        count = 5
    else:
        return count
