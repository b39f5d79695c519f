# RUN: keelback compile %s --kernel carried --emit typed | FileCheck %s --check-prefix=LOCAL
# RUN: keelback compile %s --kernel bounded --emit typed | FileCheck %s --check-prefix=BOUNDED
# RUN: keelback compile %s --kernel named --facts '{arg1.dim1 = 3}' --emit typed | FileCheck %s --check-prefix=LOCAL
# RUN: keelback compile %s --kernel named --emit typed | FileCheck %s --check-prefix=HEAP
# RUN: keelback compile %s --kernel large --emit typed | FileCheck %s --check-prefix=HEAP
# RUN: keelback compile %s --kernel fused --facts '{apart = [0, 1]}' --emit typed | FileCheck %s --check-prefix=FUSED
# RUN: keelback compile %s --kernel short_list --emit typed | FileCheck %s --check-prefix=BOUNDED
# RUN: keelback compile %s --kernel long_list --emit typed | FileCheck %s --check-prefix=LIST
# RUN: not keelback compile %s --kernel large --target opencl 2>&1 | FileCheck %s --check-prefix=OPENCL
import numpy as np
from numba import cuda

# LOCAL-NOT: kern.allocate
# LOCAL: kern.local size 24 alignment 16
# LOCAL-NOT: kern.allocate

# BOUNDED: kern.local uninitialized size 512 alignment 16
# BOUNDED-NOT: {{kern.allocate|kern.grow}}

# LIST: kern.list 8
# LIST: kern.grow
# LIST: kern.raise #py.exception<"MemoryError"

# HEAP: kern.allocate
# HEAP: kern.raise #py.exception<"MemoryError"

# FUSED-NOT: {{kern.allocate|kern.local}}
# FUSED: kern.store
# FUSED-NOT: {{kern.allocate|kern.local|kern.store}}


@cuda.jit("void(float64[::1], int64)")
def carried(out, steps):
    x = np.ones(3)
    for _ in range(steps):
        x = x * x + 1
    out[0] = x[2]


@cuda.jit("void(float64[::1], int64)")
def bounded(out, n):
    out[0] = np.ones(min(n, 64)).sum()


@cuda.jit("void(float64[::1], float64[:, ::1])")
def named(out, p):
    d = p[1] - p[0]
    out[0] = d @ d


@cuda.jit("void(float64[::1], int64)")
def large(out, n):
    # OPENCL: this array needs a heap
    # OPENCL: place-arrays.py:[[@LINE+1]]
    out[0] = np.ones(100_000)[n]


@cuda.jit("void(float32[:, ::1], float32[:, ::1])")
def fused(out, a):
    out[0] = np.sqrt(a[0] * 2 + a[1])


@cuda.jit("void(float64[::1], int64)")
def short_list(out, n):
    out[0] = sum([i * j for i in range(8) for j in range(min(n, 16), 0, -2) if i != j])


@cuda.jit("void(float64[::1], int64)")
def long_list(out, n):
    out[0] = sum([i * i for i in range(n)])
