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
