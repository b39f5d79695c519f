// RUN: keelback opt %s --hoist-invariants | FileCheck %s

// Blocks are raised and lowered again.
// CHECK-LABEL: @nested
func.func @nested(%a: !kern.array<float32[::1]>, %w: i64, %x: f32, %more: i1) {
  // CHECK-NEXT: %square = arith.muli %w, %w
  // CHECK-NEXT: %root = math.sqrt
  // CHECK: (%i: i64):
  // CHECK-NEXT: %row = arith.muli %i, %square
  // CHECK-NEXT: %part = arith.divui
  // CHECK: (%j: i64):
  // CHECK-NEXT: %at = arith.addi
  cf.br ^outer(%w : i64)
^outer(%i: i64):
  cf.br ^inner(%w : i64)
^inner(%j: i64):
  %square = arith.muli %w, %w : i64
  %row = arith.muli %i, %square : i64
  %part = arith.divui %row, %w : i64
  %root = math.sqrt %x : f32
  %at = arith.addi %part, %j : i64
  kern.store %a[%at] = %root : f32
  cf.cond_br %more, ^inner(%at : i64), ^outer(%at : i64)
}

// The element need not exist if the loop never runs.
// CHECK-LABEL: @load
// CHECK: scf.if
// CHECK-NEXT: %scale = kern.load %b
// CHECK-NEXT: scf.for
func.func @load(%a: !kern.array<float32[::1]>, %b: !kern.array<float32[::1]>, %n: i64) attributes {kern.facts = {apart = [0, 1]}} {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  scf.for %i = %zero to %n step %one : i64 {
    %scale = kern.load %b[%zero] : f32
    kern.store %a[%i] = %scale : f32
  }
  return
}

// CHECK-LABEL: @may_alias
// CHECK: scf.for
// CHECK-NEXT: %scale = kern.load %b
func.func @may_alias(%a: !kern.array<float32[::1]>, %b: !kern.array<float32[::1]>, %n: i64) {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  scf.for %i = %zero to %n step %one : i64 {
    %scale = kern.load %b[%zero] : f32
    kern.store %a[%i] = %scale : f32
  }
  return
}

// CHECK-LABEL: @guarded
// CHECK: scf.if %more
// CHECK-NEXT: %part = arith.divui
// CHECK-NEXT: %root = math.sqrt
func.func @guarded(%a: !kern.array<float32[::1]>, %n: i64, %w: i64, %x: f32, %more: i1) {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  scf.for %i = %zero to %n step %one : i64 {
    scf.if %more {
      %part = arith.divui %n, %w : i64
      %root = math.sqrt %x : f32
      kern.store %a[%part] = %root : f32
    }
  }
  return
}
