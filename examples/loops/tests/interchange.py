# RUN: looped compile %s --kernel columns --mlir-print-ir-after=make-contiguous -o %t 2>&1 \
# RUN:   | FileCheck %s --check-prefix=EXCHANGED
# RUN: looped blame %s --kernel columns --target cpu --grid 1 --block 1 | FileCheck %s --check-prefix=SAME
# RUN: looped compile %s --kernel rows --mlir-print-ir-after=make-contiguous -o %t 2>&1 | FileCheck %s --check-prefix=KEPT
# RUN: looped compile %s --kernel diagonal --remarks -o %t 2>&1 | FileCheck %s --check-prefix=ORDER
# RUN: looped compile %s --kernel copy --remarks -o %t 2>&1 | FileCheck %s --check-prefix=ORDER
# RUN: looped compile %s --kernel copy --facts '{apart = [0, 1]}' --mlir-print-ir-after=make-contiguous -o %t 2>&1 \
# RUN:   | FileCheck %s --check-prefix=EXCHANGED
# EXCHANGED: scf.for %i
# EXCHANGED: scf.for %j
# KEPT: scf.for %i
# KEPT: scf.for %j
# SAME: nothing is wrong
# ORDER: these loops keep their order, as the {{.*}} at line {{[0-9]+}} may reach the same memory
from numba import cuda


@cuda.jit("void(float32[:, ::1])")
def columns(a):
    for j in range(a.shape[1]):
        for i in range(a.shape[0]):
            a[i, j] *= 2


@cuda.jit("void(float32[:, ::1])")
def rows(a):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            a[i, j] *= 2


@cuda.jit("void(float32[:, ::1])")
def diagonal(a):
    for j in range(1, a.shape[1]):
        for i in range(a.shape[0] - 1):
            a[i, j] = a[i + 1, j - 1]


@cuda.jit("void(float32[:, ::1], float32[:, ::1])")
def copy(a, out):
    for j in range(a.shape[1]):
        for i in range(a.shape[0]):
            out[i, j] = a[i, j]
