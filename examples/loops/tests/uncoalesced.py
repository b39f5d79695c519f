# RUN: looped compile %s -o %t 2>&1 | FileCheck %s --implicit-check-not=warning
from numba import cuda, float32


@cuda.jit("void(float32[::1], float32[:, ::1], float32[::1], int64)")
def loads(a, m, out, k):
    i = cuda.grid(1)
    tile = cuda.shared.array(64, float32)
    total = a[i] + a[i - 1] + a[k] + a[i // 2] + m[k, i] + tile[2 * cuda.threadIdx.x]
    # CHECK: warning: this load may not coalesce: its stride in bytes is {{(about )?}}8
    # CHECK-NEXT: uncoalesced.py:[[#@LINE+1]]
    total += a[2 * i]
    # CHECK: warning: this load may not coalesce: its stride in bytes is unknown
    # CHECK-NEXT: uncoalesced.py:[[#@LINE+1]]
    total += m[i, k]
    out[i] = total
