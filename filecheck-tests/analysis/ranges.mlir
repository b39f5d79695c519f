// RUN: keelback opt %s --print-ranges --print-facts | FileCheck %s

// CHECK-LABEL: @launch
// CHECK-SAME: facts = ["block.x is 256", "arg1 is [0, 96] by 8", "arg0.dim0 is [1, 1000]", "arg0 is small", "arg0 is no-alias"]
func.func @launch(%a: !kern.array<int64[::1]>, %n: i64)
    attributes {kern.facts = {apart = [0], arg0.dim0 = [1, 1000], arg1 = [0, 96, 8], block.x = 256, small = [0]}} {
  %c0 = arith.constant 0 : i64
  %c4 = arith.constant 4 : i64
  // CHECK: thread_idx x {range = "[0, 255]"}
  %thread = kern.position thread_idx x
  // CHECK: kern.dim %a, 0 {range = "[1, 1000]"}
  %size = kern.dim %a, 0
  scf.for %i = %c0 to %n step %c4 : i64 {
    // CHECK: %left = {{.*}} {range = "[4, 96] by 4"}
    %left = arith.subi %n, %i : i64
    // CHECK: } {induction = "[0, 92] by 4"}
  }
  return
}

// CHECK-LABEL: @branches
// CHECK-NOT: facts
func.func @branches(%x: i64) -> i64 {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c10 = arith.constant 10 : i64
  %is_small = arith.cmpi ult, %x, %c10 : i64
  %y = scf.if %is_small -> (i64) {
    // CHECK: %inside = {{.*}} {range = "[1, 10]"}
    %inside = arith.addi %x, %c1 : i64
    scf.yield %inside : i64
  } else {
    scf.yield %c0 : i64
    // CHECK: } {range = "[0, 10]"}
  }
  // CHECK: %outside = {{.*}} {range = "[-9223372036854775808, 9223372036854775807]"}
  %outside = arith.addi %x, %c1 : i64
  return %y : i64
}

// CHECK-LABEL: @of_blocks
func.func @of_blocks() {
  %c0 = arith.constant 0 : i64
  %c2 = arith.constant 2 : i64
  %c10 = arith.constant 10 : i64
  cf.br ^head(%c0 : i64)
^head(%i: i64):
  %goes_on = arith.cmpi slt, %i, %c10 : i64
  cf.cond_br %goes_on, ^body, ^done
^body:
  // CHECK: %next = {{.*}} {range = "[2, 10] by 2"}
  %next = arith.addi %i, %c2 : i64
  cf.br ^head(%next : i64)
^done:
  return
}
