// RUN: keelback opt %s --print-divergence | FileCheck %s --implicit-check-not=varying --implicit-check-not=divergent

// CHECK-LABEL: @kernel
func.func @kernel(%a: !kern.array<int64[::1]>, %n: i64, %c: i1) attributes {kern.kernel} {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %block = kern.position block_idx x
  // CHECK: thread_idx x {varying}
  %narrow = kern.position thread_idx x
  // CHECK: %thread = {{.*}} {varying}
  %thread = arith.extsi %narrow : i32 to i64
  %same = kern.load %a[%n] : i64
  %together = scf.if %c -> (i64) {
    %sum = arith.addi %same, %n : i64
    scf.yield %sum : i64
  } else {
    scf.yield %n : i64
  }
  // Threads in one iteration have the same total, but leave in different ones.
  %last = scf.for %i = %c0 to %thread step %c1 iter_args(%total = %c0) -> (i64) : i64 {
    // CHECK: %more = {{.*}} {divergent}
    %more = arith.addi %total, %i : i64
    scf.yield %more : i64
    // CHECK: } {varying}
  }
  return
}

// CHECK-LABEL: @of_blocks
func.func @of_blocks(%n: i32) attributes {kern.kernel} {
  // CHECK: kern.lane_id {varying}
  %lane = kern.lane_id
  // CHECK: %is_low = {{.*}} {varying}
  %is_low = arith.cmpi slt, %lane, %n : i32
  cf.cond_br %is_low, ^low, ^join(%n : i32)
^low:
  // CHECK: %twice = {{.*}} {divergent}
  %twice = arith.addi %n, %n : i32
  cf.br ^join(%twice : i32)
^join(%x: i32):
  // CHECK: %mixed = {{.*}} {varying}
  %mixed = arith.addi %x, %n : i32
  return
}
