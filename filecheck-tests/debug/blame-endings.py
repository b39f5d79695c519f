# Miscompiles that do worse than give a wrong value.

from keelback import cuda


# RUN: env PLANT=drop-shift not keelback-test blame %s --kernel count_bits | FileCheck %s --check-prefix=HANG
# HANG: pattern 'drop-shift'
# HANG-NEXT: blame-endings.py:[[# @LINE + 9]]:9
# HANG: the kernel never ends
# HANG-NEXT: before, it finishes
@cuda.jit("void(int64[::1])")
def count_bits(out):
    i = cuda.grid(1)
    rest = i
    while rest > 0 and i < out.size:
        out[i] += 1
        rest >>= 1


# RUN: env PLANT=drop-mask not keelback-test blame %s --kernel scatter | FileCheck %s --check-prefix=CRASH
# CRASH: pattern 'drop-mask'
# CRASH-NEXT: blame-endings.py:[[# @LINE + 6]]:13
# CRASH: IndexError: index 1125899906842624 is out of bounds
@cuda.jit("void(int64[::1])")
def scatter(out):
    i = cuda.grid(1)
    if i == 1:
        out[(i << 50) & 7] = i


# RUN: env PLANT=drop-mask not keelback-test blame %s --kernel near_miss | FileCheck %s --check-prefix=STRAY
# STRAY: pattern 'drop-mask'
# STRAY: IndexError: index 112 is out of bounds for array 'out'
@cuda.jit("void(int64[::1])")
def near_miss(out):
    if cuda.grid(1) == 0:
        out[out.size & 7] = 1


# RUN: env PLANT=use-before-definition not keelback-test blame %s --kernel step | FileCheck %s --check-prefix=INVALID
# INVALID: pattern 'use-before-definition'
# INVALID-NEXT: blame-endings.py:[[# @LINE + 7]]:16
# INVALID: the kernel no longer compiles
# INVALID-NEXT: does not dominate this use
@cuda.jit("void(int64[::1])")
def step(x):
    i = cuda.grid(1)
    if i < x.size:
        x[i] = x[i] - i
