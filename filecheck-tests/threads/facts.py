# RUN: keelback compile %s --facts '{arg0.dim0 = [0, 64, 4], arg1 = 7, arg0.alignment = 16, small = [0]}' --emit typed | FileCheck %s
# RUN: not keelback compile %s --facts '{arg0.size = 3}' 2>&1 | FileCheck %s --check-prefix=NAME
# RUN: not keelback compile %s --facts 'small' 2>&1 | FileCheck %s --check-prefix=SYNTAX
# RUN: not keelback compile %s --facts '{block.x = 0}' 2>&1 | FileCheck %s --check-prefix=RANGE
# RUN: not keelback compile %s --facts '{arg2.dim0 = 3}' 2>&1 | FileCheck %s --check-prefix=ARGUMENT
from keelback import cuda


# CHECK: kern.facts = {apart = [], arg0.alignment = 16 : i64, arg0.dim0 = [0, 64, 4], arg1 = 7 : i64, small = [0]}
# CHECK: %[[SEVEN:.*]] = arith.constant 7 : i64
# CHECK: kern.store %{{.*}} = %[[SEVEN]]
# NAME: 'arg0.size' is no fact
# SYNTAX: expected a dictionary
# RANGE: 'block.x' must lie between 1 and 1024
# ARGUMENT: a fact names arg2, which the kernel does not have
@cuda.jit("void(int64[::1], int64)")
def fill(out, value):
    out[cuda.threadIdx.x] = value
