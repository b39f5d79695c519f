# The dump flags follow a kernel through the frontend, our passes, MLIR's and LLVM.
# RUN: keelback compile %s -o %t --mlir-print-ir-after-all 2>&1 | FileCheck %s --check-prefixes=ALL,PTX
# RUN: keelback run %s --target cpu --grid 1 --block 1 3 --mlir-print-ir-after-all 2>&1 | FileCheck %s --check-prefix=ALL
# ALL: IR Dump After frontend
# ALL: IR Dump After reconstruct-ssa
# ALL: %total = py.{{(static_)?}}binop mul %x
# ALL: IR Dump After infer-types
# ALL: %total = arith.muli %x
# ALL: IR Dump After translate-to-llvm
# ALL: IR Dump After llvm-optimize
# PTX: IR Dump After emit-ptx
# PTX: .entry triple

# RUN: keelback compile %s -o %t --mlir-print-ir-before=import-to-mlir,llvm-optimize 2>&1 | FileCheck %s --check-prefix=BEFORE
# BEFORE:     IR Dump Before import-to-mlir
# BEFORE-NOT: py.
# BEFORE:     gpu.func @triple
# BEFORE:     IR Dump Before llvm-optimize
# BEFORE:     define ptx_kernel void @triple

# RUN: keelback run %s --target cpu --grid 1 --block 1 3 --print-ir-diff 2>&1 | FileCheck %s --check-prefix=DIFF
# DIFF: IR Dump After infer-types
# DIFF: + {{ *}}%total = arith.muli %x

# RUN: keelback compile %s -o %t --mlir-timing 2>&1 | FileCheck %s --check-prefix=TIME
# RUN: keelback run %s --target cpu --grid 1 --block 1 3 --mlir-timing 2>&1 | FileCheck %s --check-prefix=TIME
# TIME: frontend
# TIME: infer-types
# TIME: llvm-optimize

# RUN: keelback compile %s --emit typed --mlir-print-op-generic --mlir-print-debuginfo | FileCheck %s --check-prefix=LOC
# RUN: keelback opt %s --stage typed --mlir-cse --mlir-print-op-generic --mlir-print-debuginfo | FileCheck %s --check-prefix=LOC
# RUN: not keelback opt %s --stage ptx 2>&1 | FileCheck %s --check-prefix=LATE
# LATE: error: passes run on the stages up to mlir

# RUN: cp %s %t.py
# RUN: not keelback compile %t.py -o %t.py 2>&1 | FileCheck %s --check-prefix=SPARED
# RUN: not keelback opt %t.py -o %t.py 2>&1 | FileCheck %s --check-prefix=SPARED
# RUN: not keelback explore %t.py -o %t.py 2>&1 | FileCheck %s --check-prefix=SPARED
# RUN: diff %s %t.py
# SPARED: error: the output would overwrite the input
from numba import cuda


@cuda.jit("void(int64)")
def triple(x):
    # LOC: %total = "arith.muli"(%x, {{.*}} loc("{{.*}}compile-and-run.py":[[@LINE+1]]:13 to :18)
    total = x * 3
    print(total)
