// RUN: keelback opt %s --remove-dead-stores | FileCheck %s

// CHECK-LABEL: @both_paths
// CHECK-NOT: = %x
// CHECK-COUNT-2: kern.store %a[%i] = %y
func.func @both_paths(%a: !kern.array<float32[::1]>, %i: i64, %x: f32, %y: f32, %c: i1) {
  kern.store %a[%i] = %x : f32
  cf.cond_br %c, ^left, ^right
^left:
  kern.store %a[%i] = %y : f32
  return
^right:
  kern.store %a[%i] = %y : f32
  return
}

// CHECK-LABEL: @one_path
// CHECK: kern.store %a[%i] = %x
func.func @one_path(%a: !kern.array<float32[::1]>, %i: i64, %x: f32, %y: f32, %c: i1) {
  kern.store %a[%i] = %x : f32
  scf.if %c {
    kern.store %a[%i] = %y : f32
  }
  return
}

// CHECK-LABEL: @read_between
// CHECK: kern.store %a[%i] = %x
func.func @read_between(%a: !kern.array<float32[::1]>, %b: !kern.array<float32[::1]>, %i: i64, %x: f32) {
  kern.store %a[%i] = %x : f32
  %y = kern.load %b[%i] : f32
  kern.store %a[%i] = %y : f32
  return
}

// CHECK-LABEL: @barrier
// CHECK: kern.store %a[%i] = %x
func.func @barrier(%a: !kern.array<float32[::1]>, %i: i64, %x: f32, %y: f32) {
  kern.store %a[%i] = %x : f32
  kern.barrier
  kern.store %a[%i] = %y : f32
  return
}

// The next iteration stores another element.
// CHECK-LABEL: @next_iteration
// CHECK: kern.store %a[%k] = %x
// CHECK: kern.store %a[%k] = %y
func.func @next_iteration(%a: !kern.array<float32[::1]>, %n: i64, %x: f32, %y: f32, %c: i1) {
  cf.br ^loop(%n : i64)
^loop(%k: i64):
  cf.cond_br %c, ^first, ^second
^first:
  kern.store %a[%k] = %x : f32
  %next = arith.addi %k, %n : i64
  cf.br ^loop(%next : i64)
^second:
  kern.store %a[%k] = %y : f32
  return
}
