// What LLVM would die of is refused at its line.
// RUN: split-file %s %t
// RUN: not keelback compile %t/wide.mlir --from typed 2>&1 | FileCheck %s --check-prefix=WIDE
// RUN: not keelback compile %t/wide.mlir --from typed --target cpu 2>&1 | FileCheck %s --check-prefix=WIDE
// RUN: not keelback compile %t/sine.mlir --from typed 2>&1 | FileCheck %s --check-prefix=SINE
// RUN: keelback compile %t/sine.mlir --from typed --target cpu | FileCheck %s --check-prefix=HOST-SINE
// RUN: sed s/llvm.sin/llvm.nvvm.rcp.rn.d/ %t/sine.mlir | not keelback compile - --from typed --target cpu 2>&1 \
// RUN:   | FileCheck %s --check-prefix=FOREIGN
// RUN: sed s/llvm.sin/llvm.exp2/ %t/sine.mlir | not keelback compile - --from typed 2>&1 | FileCheck %s --check-prefix=EXP2
// RUN: sed 's/llvm.sin/llvm.exp2/;s/64/32/g' %t/sine.mlir | keelback compile - --from typed | FileCheck %s --check-prefix=EX2
// RUN: not keelback compile %t/fence.mlir --from typed --arch sm_80 2>&1 | FileCheck %s --check-prefix=CLUSTER
// RUN: keelback compile %t/fence.mlir --from typed --arch sm_90 | FileCheck %s --check-prefix=FENCE
// RUN: not keelback compile %t/ptx.mlir --from typed 2>&1 | FileCheck %s --check-prefix=CONSTRAINTS
// RUN: sed s/=l,l,l/=l,l/ %t/ptx.mlir | not keelback compile - --from typed 2>&1 | FileCheck %s --check-prefix=REFERENCE
// RUN: not keelback compile %t/space.mlir --from typed 2>&1 | FileCheck %s --check-prefix=SPACE
// RUN: not keelback compile %t/atomic.mlir --from typed 2>&1 | FileCheck %s --check-prefix=ATOMIC
// RUN: not keelback compile %t/newer.mlir --from typed --arch sm_80 2>&1 | FileCheck %s --check-prefix=NEWER

// WIDE: error: floats convert only to and from integers of up to 64 bits
// WIDE-NEXT: wide.mlir:2
// SINE: error: a GPU has no 'llvm.sin'
// SINE-NEXT: sine.mlir:2
// HOST-SINE: sin
// EXP2: error: a GPU has no 'llvm.exp2'
// EX2: ex2.approx
// CLUSTER: error: the scope 'cluster' needs sm_90
// FENCE: fence.sc.cluster
// FOREIGN: error: 'llvm.nvvm.rcp.rn.d' belongs to another kind of processor
// CONSTRAINTS: error: the constraints '=l,l,l' do not name a register for each of 1 results and 1 operands
// CONSTRAINTS-NEXT: ptx.mlir:2
// REFERENCE: error: '$2' names none of the 2 results and operands
// SPACE: error: a GPU has no address space 77
// ATOMIC: error: an atomic operation must be aligned to its size
// NEWER: error: the chosen architecture has no 'llvm.nvvm.wgmma.fence.sync.aligned'
// NEWER-NEXT: newer.mlir:2

//--- wide.mlir
func.func @f(%x: f64) -> i64 attributes {kern.signature = !py.signature<int64(float64)>} {
  %wide = arith.fptosi %x : f64 to i128
  %narrow = arith.trunci %wide : i128 to i64
  return %narrow : i64
}
//--- sine.mlir
func.func @f(%x: f64) -> f64 attributes {kern.signature = !py.signature<float64(float64)>} {
  %y = "llvm.call_intrinsic"(%x) <{intrin = "llvm.sin", op_bundle_sizes = array<i32>, operandSegmentSizes = array<i32: 1, 0>}> : (f64) -> f64
  return %y : f64
}
//--- ptx.mlir
func.func @f(%x: i64) -> i64 attributes {kern.signature = !py.signature<int64(int64)>} {
  %y = kern.ptx "mov.u64 $0, $2;", "=l,l,l"(%x) : (i64) -> i64
  return %y : i64
}
//--- space.mlir
func.func @f(%x: i64) attributes {kern.kernel, kern.signature = !py.signature<void(int64)>} {
  %p = "llvm.inttoptr"(%x) : (i64) -> !llvm.ptr<77>
  "llvm.store"(%x, %p) : (i64, !llvm.ptr<77>) -> ()
  return
}
//--- atomic.mlir
func.func @f(%x: i64) attributes {kern.kernel, kern.signature = !py.signature<void(int64)>} {
  %p = kern.address_cast %x : i64 to !llvm.ptr
  %old = "llvm.atomicrmw"(%p, %x) <{bin_op = 1 : i64, ordering = 2 : i64, alignment = 1 : i64}> : (!llvm.ptr, i64) -> i64
  return
}
//--- fence.mlir
func.func @f() attributes {kern.kernel, kern.signature = !py.signature<void()>} {
  "llvm.fence"() <{ordering = 7 : i64, syncscope = "cluster"}> : () -> ()
  return
}
//--- newer.mlir
func.func @f() attributes {kern.kernel, kern.signature = !py.signature<void()>} {
  "nvvm.wgmma.fence.aligned"() : () -> ()
  return
}
