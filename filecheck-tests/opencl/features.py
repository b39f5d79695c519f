# A program lists the extensions that it needs, with the line that first needs each.
# RUN: keelback compile %s --sig "void(float64[::1])" --emit opencl | FileCheck %s
# RUN: keelback compile %s --sig "void(int32[::1])" --emit opencl | FileCheck %s --check-prefix=PLAIN --implicit-check-not=needs
# RUN: not keelback compile %s --sig "void(int32[::1])" --emit opencl --target cuda 2>&1 | FileCheck %s --check-prefix=TARGET
# RUN: not keelback compile %s --sig "void(int32[::1])" --emit llvm --target opencl 2>&1 | FileCheck %s --check-prefix=STAGE
from numba import cuda


# CHECK: // needs cl_khr_fp64: {{.*}}features.py:[[#@LINE+8]]:{{[0-9]+}}: float64
# CHECK: // needs cl_khr_int64_base_atomics: {{.*}}features.py:[[#@LINE+7]]:5: a 64-bit atomic operation
# CHECK: printf("\"100%%\" \?\?/ \303\251 %f\n",
# PLAIN: atomic_add((volatile __global int *)&x[0L], x[1L]);
# TARGET: stage 'opencl' needs the opencl target
# STAGE: the opencl target has no stage 'llvm'
@cuda.jit
def add(x):
    cuda.atomic.add(x, 0, x[1])
    print('"100%" ??/ é', x[0])
