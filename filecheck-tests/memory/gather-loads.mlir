// RUN: keelback opt %s --gather-loads | FileCheck %s

// CHECK-LABEL: @above_a_square_root
func.func @above_a_square_root(%a: !kern.array<float32[::1]>, %out: !kern.array<float32[::1]>, %i: i64, %x: f32)
    -> (f32, f32, f32, f32) attributes {kern.facts = {apart = [0, 1]}} {
  // CHECK-NEXT: %twice = arith.addi
  // CHECK-NEXT: %free = kern.load
  // CHECK-NEXT: %root = math.sqrt
  // CHECK-NEXT: kern.store
  // CHECK-NEXT: %written = kern.load
  // CHECK-NEXT: kern.to_int
  // CHECK-NEXT: %dependent = kern.load
  // CHECK-NEXT: kern.barrier
  // CHECK-NEXT: %later = kern.load
  %root = math.sqrt %x : f32
  kern.store %out[%i] = %root : f32
  %twice = arith.addi %i, %i : i64
  %free = kern.load %a[%twice] : f32
  %written = kern.load %out[%twice] : f32
  %index = kern.to_int %root : f32 to i64
  %dependent = kern.load %a[%index] : f32
  kern.barrier
  %later = kern.load %a[%i] : f32
  return %free, %written, %dependent, %later : f32, f32, f32, f32
}

// CHECK-LABEL: @above_the_branches_of_a_batch
func.func @above_the_branches_of_a_batch(%a: !kern.array<int32[::1]>, %out: !kern.array<int32[::1]>, %n: i64, %test: i1)
    attributes {kern.facts = {apart = [0, 1]}} {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %one = arith.constant 1 : i32
  // CHECK: scf.for
  // CHECK-NEXT: %free = kern.load
  // CHECK-NEXT: scf.if
  // CHECK-NEXT: %guarded = kern.load
  // CHECK: %written = kern.load
  scf.for %i = %c0 to %n step %c1 : i64 {
    scf.if %test {
      %guarded = kern.load %a[%n] : i32
      %old = kern.atomic add %out[%i], %guarded : i32
    }
    %free = kern.load %a[%i] : i32
    %written = kern.load %out[%n] : i32
  } {loop_annotation = #llvm.loop_annotation<unroll = <disable = true>>}
  return
}
