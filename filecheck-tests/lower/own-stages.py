# `ptx` and `asm` ask any target for its last text, and `cubin` and `object` for its binary.
# RUN: keelback compile %s --emit asm | FileCheck %s --check-prefix=PTX
# RUN: keelback compile %s --target cpu --emit asm | FileCheck %s --check-prefix=ASM
# RUN: keelback compile %s --target cpu --emit ptx | FileCheck %s --check-prefix=ASM
# RUN: keelback compile %s --target opencl --emit ptx | FileCheck %s --check-prefix=C
# RUN: keelback compile %s --target cpu --emit object -o %t.o
# RUN: keelback compile %s --target cpu --emit cubin -o %t.o
# RUN: not keelback compile %s --target cpu --emit opencl 2>&1 | FileCheck %s --check-prefix=REFUSED
from numba import cuda


# PTX: .entry
# ASM: .globl
# C: __kernel
# REFUSED: stage 'opencl' needs the opencl target, not cpu
@cuda.jit("void(int32[::1])")
def clear(x):
    x[0] = 0
