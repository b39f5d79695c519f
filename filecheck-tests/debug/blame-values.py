# Each wrong rewrite is in keelback-test, and PLANT puts it in the pipeline.

from keelback import cuda


# RUN: env PLANT=floordiv-truncates not keelback-test blame %s --kernel halve | FileCheck %s --check-prefix=HALVE
# HALVE: error: pattern 'floordiv-truncates' in pass 'floordiv-truncates' changes the results
# HALVE-NEXT: blame-values.py:[[# @LINE + 15]]:18
# HALVE: it is rewrite 2 of 3 in that pass
# HALVE: The IR before (-) and after (+):
# HALVE: - {{.*}} = kern.floordiv
# HALVE-NEXT: + {{.*}} = arith.divsi
# HALVE: What differs:
# HALVE-NEXT: out: {{[0-9]+}} of {{[0-9]+}} values differ
# HALVE-NEXT: out[{{[0-9]+}}] is {{-?[0-9]+}}, and was {{-?[0-9]+}}
# RUN: keelback-test blame %s --kernel halve | FileCheck %s --check-prefix=CLEAN
@cuda.jit("void(int64[::1], int64[::1])")
def halve(x, out):
    i = cuda.grid(1)
    if i < out.size:
        # The rewrite is right for the first and the last of these, which are never negative.
        first = i // 3
        second = x[i] // 7
        third = (i + 5) // 9
        out[i] = first + second + third


# CLEAN: cpu: nothing is wrong
# CLEAN: made-up arguments
# CLEAN: cuda: nothing is wrong


# RUN: env PLANT=max-is-min not keelback-test blame %s --kernel clamp | FileCheck %s --check-prefix=CLAMP
# CLAMP: pattern 'max-is-min' in pass 'canonicalize' changes the results
# CLAMP-NEXT: blame-values.py:[[# @LINE + 3]]:12
@cuda.jit(device=True)
def at_least(value, least):
    return max(value, least)


@cuda.jit("void(int32[::1])")
def clamp(x):
    i = cuda.grid(1)
    if i < x.size:
        x[i] = at_least(x[i] + 0, 3 * 1)


# RUN: env PLANT=divide-by-reciprocal not keelback-test blame %s --kernel scale | FileCheck %s --check-prefix=SCALE
# RUN: env PLANT=divide-by-reciprocal keelback-test blame %s --kernel scale --tolerance 1e-9 \
# RUN:   | FileCheck %s --check-prefix=CLEAN
# SCALE: pattern 'divide-by-reciprocal'
# SCALE-NEXT: blame-values.py:[[# @LINE + 7]]:16
# SCALE: values differ, by rounding only
@cuda.jit("void(float64[::1])")
def scale(x):
    i = cuda.grid(1)
    if i < x.size:
        half = x[i] / 2.0
        x[i] = half / 3.0


# RUN: env PLANT=drop-barrier not keelback-test blame %s --kernel reverse | FileCheck %s --check-prefix=REVERSE
# REVERSE: pattern 'drop-barrier'
# REVERSE-NEXT: blame-values.py:[[# @LINE + 6]]:5
@cuda.jit("void(float32[::1])")
def reverse(x):
    tile = cuda.shared.array(64, "float32")
    t, i = cuda.threadIdx.x, cuda.grid(1)
    tile[t] = x[i]
    cuda.syncthreads()
    x[i] = tile[63 - t]


# A pattern on Python's ops also runs in the functions that the kernel calls.
# RUN: env PLANT=square-is-double not keelback-test blame %s --kernel norm | FileCheck %s --check-prefix=NORM
# NORM: pattern 'square-is-double'
# NORM-NEXT: blame-values.py:[[# @LINE + 4]]:12
# NORM: z[{{[0-9]+}}].real is
@cuda.jit(device=True)
def square(value):
    return value**2


@cuda.jit("void(complex64[::1])")
def norm(z):
    i = cuda.grid(1)
    if i < z.size:
        z[i] = square(z[i].real) + z[i].imag ** 3


# RUN: env PLANT=wrong-fold not keelback-test blame %s --kernel mix | FileCheck %s --check-prefix=MIX
# MIX: the fold of 'planted.xor' in pass 'canonicalize' changes the results
# MIX-NEXT: blame-values.py:[[# @LINE + 5]]:9
@cuda.jit("void(uint32[::1], uint32[::1])")
def mix(x, key):
    i = cuda.grid(1)
    if i < x.size:
        x[i] ^= key[i]


# RUN: env PLANT=swap-subtractions not keelback-test blame %s --kernel change | FileCheck %s --check-prefix=CHANGE
# CHANGE: error: pass 'swap-subtractions' changes the results
# CHANGE-NEXT: blame-values.py:[[# @LINE + 7]]:17
# CHANGE: it is edit
@cuda.jit("void(float32[:, ::1], float32[:, ::1])")
def change(a, b):
    i, j = cuda.grid(2)
    if i < a.shape[0] and j < a.shape[1]:
        total = a[i, j] + b[i, j]
        slope = total - b[j, i]
        a[i, j] = slope + total


# RUN: env PLANT=drop-print not keelback-test blame %s --kernel greet | FileCheck %s --check-prefix=GREET
# GREET: pattern 'drop-print'
# GREET-NEXT: blame-values.py:[[# @LINE + 5]]:9
# GREET: the kernel prints nothing in place of "thread 7"
@cuda.jit("void()")
def greet():
    if cuda.grid(1) == 7:
        print("thread", cuda.grid(1))


# RUN: env PLANT=never-overflows not keelback-test blame %s --kernel saturate | FileCheck %s --check-prefix=SATURATE
# SATURATE: pattern 'never-overflows'
# SATURATE-NEXT: blame-values.py:[[# @LINE + 6]]:17
# SATURATE: the harm shows only when LLVM optimises
@cuda.jit("void(int64[::1])")
def saturate(x):
    i = cuda.grid(1)
    if i < x.size:
        moved = x[i] + 0x7FFFFFFFFFFFFFF0
        if i % 3:
            x[i] = moved > x[2 * i // 2]


# RUN: env PLANT=hot-only not keelback-test blame %s --kernel shift | FileCheck %s --check-prefix=HOT
# HOT: cpu: nothing is wrong
# HOT: pattern 'hot-only'
# HOT-NEXT: blame-values.py:[[# @LINE + 6]]:9
# HOT: it is in the variant for --facts '{{.*}}hot
@cuda.jit("void(float64[::1])")
def shift(x):
    i = cuda.grid(1)
    if i < x.size:
        x[i] += 1.0
