# RUN: keelback compile %s --kernel from_local --emit typed | FileCheck %s --check-prefix=APART
# RUN: keelback compile %s --kernel between --facts '{apart = [0, 1]}' --emit typed | FileCheck %s --check-prefix=APART
# RUN: keelback compile %s --kernel between --emit typed | FileCheck %s --check-prefix=TESTED
# RUN: keelback compile %s --kernel within --facts '{apart = [0]}' --emit typed | FileCheck %s --check-prefix=TESTED
from numba import cuda

# APART-NOT: kern.address_cast
# APART: kern.store
# APART-NOT: kern.address_cast

# TESTED-NOT: kern.may_overlap
# TESTED: kern.address_cast


@cuda.jit("void(float32[:, ::1])")
def from_local(out):
    out[0] = cuda.local.array(3, out.dtype)


@cuda.jit("void(float32[:, ::1], float32[::1])")
def between(out, row):
    out[0] = row


@cuda.jit("void(float32[::1])")
def within(a):
    a[1:] = a[:-1]
