// RUN: keelback opt %s --forward-loads | FileCheck %s

// CHECK-LABEL: @across_blocks
// CHECK-NOT: kern.load
// CHECK: return %x
func.func @across_blocks(%a: !kern.array<float32[::1]>, %i: i64, %x: f32, %y: f32, %c: i1) -> f32 {
  %one = arith.constant 1 : i64
  %next = arith.addi %i, %one : i64
  kern.store %a[%i] = %x : f32
  cf.cond_br %c, ^neighbour, ^join
^neighbour:
  kern.store %a[%next] = %y : f32
  cf.br ^join
^join:
  %again = kern.load %a[%i] : f32
  return %again : f32
}

// CHECK-LABEL: @past_a_loop
// CHECK: %first = kern.load
// CHECK-NOT: kern.load
// CHECK: return %first
func.func @past_a_loop(%a: !kern.array<float32[::1]>, %b: !kern.array<float32[::1]>, %n: i64) -> f32
    attributes {kern.facts = {apart = [0, 1]}} {
  %first = kern.load %a[%n] : f32
  scf.for %k = %n to %n step %n : i64 {
    %inside = kern.load %a[%n] : f32
    kern.store %b[%k] = %inside : f32
  }
  %last = kern.load %a[%n] : f32
  return %last : f32
}

// CHECK-LABEL: @may_alias
// CHECK: %again = kern.load
func.func @may_alias(%a: !kern.array<float32[::1]>, %b: !kern.array<float32[::1]>, %i: i64, %x: f32, %y: f32) -> f32 {
  kern.store %a[%i] = %x : f32
  kern.store %b[%i] = %y : f32
  %again = kern.load %a[%i] : f32
  return %again : f32
}

// With a stride of zero, the neighbour is the same element.
// CHECK-LABEL: @strided
// CHECK: %again = kern.load
func.func @strided(%a: !kern.array<float32[:]>, %i: i64, %x: f32, %y: f32) -> f32 {
  %one = arith.constant 1 : i64
  %next = arith.addi %i, %one : i64
  kern.store %a[%i] = %x : f32
  kern.store %a[%next] = %y : f32
  %again = kern.load %a[%i] : f32
  return %again : f32
}

// CHECK-LABEL: @one_path
// CHECK: %again = kern.load
func.func @one_path(%a: !kern.array<float32[::1]>, %i: i64, %x: f32, %c: i1) -> f32 {
  scf.if %c {
    kern.store %a[%i] = %x : f32
  }
  %again = kern.load %a[%i] : f32
  return %again : f32
}

// CHECK-LABEL: @barrier
// CHECK: %again = kern.load
func.func @barrier(%a: !kern.array<float32[::1]>, %i: i64, %x: f32) -> f32 {
  kern.store %a[%i] = %x : f32
  kern.barrier
  %again = kern.load %a[%i] : f32
  return %again : f32
}
