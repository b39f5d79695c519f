// RUN: keelback opt %s --fence-waits | FileCheck %s

!v = !kern.array<int64[::1]>

// CHECK-LABEL: @endless
func.func @endless(%flag: !v, %zero: i64) {
  // CHECK: kern.fence device
  // CHECK-NEXT: kern.load %flag
  cf.br ^iteration
^iteration:
  %seen = kern.load %flag[%zero] : i64
  %unset = arith.cmpi eq, %seen, %zero : i64
  cf.cond_br %unset, ^iteration, ^done
^done:
  return
}

// CHECK-LABEL: @pause
func.func @pause(%time: i32) {
  // CHECK: kern.sleep
  // CHECK-NEXT: kern.fence device
  kern.sleep %time
  return
}

// The address moves on, but the loop has an atomic, and other threads run the store below it.
// CHECK-LABEL: @each_in_iteration
func.func @each_in_iteration(%flags: !v, %iterations: !v, %zero: i64, %count: i64) {
  // CHECK: kern.fence device
  // CHECK-NEXT: kern.load %flags
  cf.br ^iteration(%zero : i64)
^iteration(%at: i64):
  %old = kern.atomic add %iterations[%zero], %count : i64
  %seen = kern.load %flags[%at] : i64
  %next = arith.addi %at, %seen : i64
  %more = arith.cmpi slt, %next, %count : i64
  cf.cond_br %more, ^iteration(%next : i64), ^done
^done:
  kern.store %flags[%count] = %count : i64
  return
}

// CHECK-LABEL: @counts_up_to_a_bound_in_memory
func.func @counts_up_to_a_bound_in_memory(%bounds: !v, %sum: !v, %zero: i64, %step: i64) {
  // CHECK-NOT: kern.fence
  cf.br ^iteration(%zero : i64)
^iteration(%at: i64):
  %old = kern.atomic add %sum[%zero], %at : i64
  %bound = kern.load %bounds[%zero] : i64
  %next = arith.addi %at, %step : i64
  %more = arith.cmpi slt, %next, %bound : i64
  cf.cond_br %more, ^iteration(%next : i64), ^done
^done:
  return
}

// CHECK-LABEL: @changes_the_cell_itself
func.func @changes_the_cell_itself(%cell: !v, %zero: i64, %step: i64) {
  // CHECK-NOT: kern.fence
  cf.br ^iteration
^iteration:
  %left = kern.load %cell[%zero] : i64
  %less = arith.subi %left, %step : i64
  kern.store %cell[%zero] = %less : i64
  %more = arith.cmpi sgt, %left, %zero : i64
  cf.cond_br %more, ^iteration, ^done
^done:
  return
}
