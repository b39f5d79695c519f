# RUN: keelback compile %s --kernel debugged --emit typed | FileCheck %s --check-prefix=TYPED
# RUN: keelback compile %s --kernel debugged --emit mlir | FileCheck %s --check-prefix=FULL
# RUN: keelback compile %s --kernel debugged --emit mlir --target cpu | FileCheck %s --check-prefix=NONE
# RUN: keelback compile %s --kernel debugged --emit opencl | FileCheck %s --check-prefix=NONE
# RUN: keelback compile %s --kernel profiled --emit mlir --mlir-print-debuginfo -o %t
# RUN: keelback opt %t --mlir-print-debuginfo | FileCheck %s --check-prefix=LINES
# RUN: keelback compile %s --kernel plain --emit mlir --mlir-print-debuginfo | FileCheck %s --check-prefix=NONE
from numba import cuda


@cuda.jit(device=True)
def halve(value):
    return value / 2


# A constant is shown as the number that it would be, and a function is not shown.
# TYPED:      kern.mark "out" !py.type<float64[::1]> {argument = 1
# TYPED-NOT:  kern.mark "step"
# TYPED:      kern.mark "size" !py.type<int64>
# TYPED:      kern.mark "value" !py.type<int64> {argument = 1
# TYPED:      kern.mark "size" !py.type<float64>
# FULL:       dbg.declare{{.*}}name = "debugged"{{.*}}name = "out"{{.*}}arg = 1{{.*}}name = "strides"
# FULL:       dbg.declare{{.*}}name = "debugged"{{.*}}name = "size"{{.*}}arg = 0{{.*}}name = "int64 | float64"
# FULL:       dbg.declare{{.*}}name = "halve"{{.*}}name = "value"{{.*}}arg = 1
@cuda.jit("void(f8[::1])", debug=True, opt=False)
def debugged(out):
    step = halve
    size = 3
    size = step(size)
    out[0] = size


# LINES-DAG:  #[[OUTER:scope[0-9]+]] = #llvm.di_subprogram<{{.*}}DebugDirectivesOnly{{.*}}name = "profiled"
# LINES-DAG:  #[[INNER:scope[0-9]+]] = #llvm.di_subprogram<{{.*}}name = "halve"
# LINES-NOT:  dbg.declare
# LINES:      loc(callsite(fused<#[[INNER]]>[{{.*}}] at fused<#[[OUTER]]>[
@cuda.jit("void(f8[::1])", lineinfo=True)
def profiled(out):
    out[0] = halve(out[0])


# NONE-NOT:   {{kern.mark|dbg.declare|fused}}
@cuda.jit("void(f8[::1])")
def plain(out):
    out[0] = halve(out[0])
