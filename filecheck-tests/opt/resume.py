# A dump says which stage it is at, and which target it is lowered for.
# RUN: keelback compile %s --emit py -o %t.py.mlir && keelback compile %t.py.mlir | FileCheck %s
# RUN: keelback compile %s --emit ssa | keelback compile - | FileCheck %s
# RUN: keelback compile %s --emit typed -o %t.typed.mlir && keelback compile %t.typed.mlir | FileCheck %s
# RUN: keelback compile %s --emit mlir -o %t.cuda.mlir && keelback compile %t.cuda.mlir | FileCheck %s
# RUN: keelback compile %s --emit mlir --mlir-print-op-generic | keelback compile - | FileCheck %s
# RUN: keelback compile %s --emit nvvm | keelback compile - | FileCheck %s
# RUN: keelback compile %s --emit nvvm | keelback compile - --from nvvm | FileCheck %s
# CHECK: .entry count
# RUN: keelback compile %s --emit mlir --target cpu | keelback compile - | FileCheck %s --check-prefix=CPU
# RUN: keelback compile %s --emit nvvm --target cpu | keelback compile - | FileCheck %s --check-prefix=CPU
# CPU: .globl {{.*}}count
# RUN: keelback compile %s --emit mlir --target opencl | keelback compile - | FileCheck %s --check-prefix=OPENCL
# OPENCL: kernel void count
# RUN: keelback run %t.typed.mlir --target cpu --grid 1 --block 1 4 | FileCheck %s --check-prefix=SUM
# SUM: 6
# RUN: keelback explore %t.cuda.mlir -o %t.html && grep -q '.entry count' %t.html

# RUN: not keelback compile %t.cuda.mlir --from typed 2>&1 | FileCheck %s --check-prefix=LATER
# LATER: is at stage mlir, but --from says typed
# RUN: not keelback compile %t.py.mlir --from mlir 2>&1 | FileCheck %s --check-prefix=EARLIER
# EARLIER: is at stage py or ssa, but --from says mlir
# RUN: not keelback compile %t.cuda.mlir --target cpu 2>&1 | FileCheck %s --check-prefix=TARGET
# TARGET: is lowered for cuda, not for cpu
# RUN: not keelback compile %t.cuda.mlir --emit typed 2>&1 | FileCheck %s --check-prefix=BACK
# RUN: not keelback run %t.cuda.mlir --grid 1 --block 1 4 2>&1 | FileCheck %s --check-prefix=BACK
# BACK: is at stage mlir, and this command needs {{.*}} or earlier
# RUN: keelback compile %s --emit llvm | not keelback compile - 2>&1 | FileCheck %s --check-prefix=LATE -DSTAGE=llvm
# RUN: keelback compile %s --emit ptx | not keelback compile - 2>&1 | FileCheck %s --check-prefix=LATE -DSTAGE=ptx
# LATE: this looks like stage [[STAGE]]

# RUN: echo '// Nothing.' | not keelback compile - 2>&1 | FileCheck %s --check-prefix=EMPTY
# RUN: echo 'gpu.module @m {}' | not keelback compile - --from mlir 2>&1 | FileCheck %s --check-prefix=EMPTY
# RUN: echo 'func.func private @f() { return }' | not keelback compile - 2>&1 | FileCheck %s --check-prefix=EMPTY
# EMPTY: holds no kernel

# Any line end closes a comment, and counts as one.
# RUN: (echo '// A comment.'; cat %t.typed.mlir) | tr '\n' '\r' | keelback compile - | FileCheck %s
# RUN: printf '\357\273\277// one\r// -----\r\n// three\rwrong\r' | not keelback opt --split-input-file 2>&1 \
# RUN:   | FileCheck %s --check-prefix=LINE
# LINE: <stdin>:4:1
from numba import cuda


@cuda.jit("void(int64)")
def count(n):
    total = 0
    for i in range(n):
        total += i
    print(total)
