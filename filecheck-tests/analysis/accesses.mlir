// RUN: keelback opt %s --print-accesses | FileCheck %s
// RUN: keelback opt %s --print-strides | FileCheck %s --check-prefix=STRIDE

!v = !kern.array<int64[::1]>
!m = !kern.array<int64[:, ::1]>

func.func @kernel(%a: !v, %m: !m, %n: i64) attributes {kern.kernel, kern.facts = {arg1.dim1 = 100, arg2 = [0, 99]}} {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c2 = arith.constant 2 : i64
  %c3 = arith.constant 3 : i64
  %c100 = arith.constant 100 : i64
  %narrow = kern.position thread_idx x
  %thread = arith.extsi %narrow : i32 to i64
  scf.for %i = %c0 to %n step %c2 : i64 {
    %twice = arith.shli %i, %c1 : i64
    %sum = arith.addi %twice, %thread : i64
    %at = arith.subi %sum, %c3 : i64
    // CHECK: {element = "%a[2 * %i + thread_idx.x - 3]", offset = "16 * %i + 8 * thread_idx.x - 24"}
    // STRIDE: {lanes = "8", loops = ["32"]}
    %x = kern.load %a[%at] : i64

    // CHECK: {element = "%m[thread_idx.x, %i]", offset = "8 * %i + 800 * thread_idx.x"}
    // STRIDE: {lanes = "800", loops = ["16"]}
    %y = kern.load %m[%thread, %i] : i64

    %start = kern.address %m[%i, %c0]
    %row = kern.view %start[%c100] : !v
    // CHECK: {element = "%m[%i, 3]", offset = "800 * %i + 24"}
    // STRIDE: {lanes = "0", loops = ["1600"]}
    %z = kern.load %row[%c3] : i64

    %size = kern.dim %a, 0
    %wrapped = kern.wrap %at, %size
    // CHECK: {element = "%a[wrap(2 * %i + thread_idx.x - 3)]"
    // STRIDE: {lanes = "about 8", loops = ["about 32"]}
    %w = kern.load %a[%wrapped] : i64

    // CHECK: {element = "%a[%x]", offset = "8 * %x"}
    // STRIDE: {lanes = "unknown", loops = ["unknown"]}
    kern.store %a[%x] = %y : i64
  }
  return
}
