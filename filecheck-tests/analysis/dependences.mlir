// RUN: keelback opt %s --print-dependences | FileCheck %s

!v = !kern.array<int64[::1]>
!m = !kern.array<int64[:, ::1]>

// CHECK-LABEL: @same_element
// CHECK: kern.load {{.*}} conflicts = ["1 (=)"]
// CHECK: kern.store {{.*}} conflicts = []
func.func @same_element(%a: !v, %n: i64) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  scf.for %i = %c0 to %n step %c1 : i64 {
    %x = kern.load %a[%i] : i64
    kern.store %a[%i] = %x : i64
  }
  return
}

// CHECK-LABEL: @recurrence
// CHECK: kern.load {{.*}} conflicts = ["1 (>)"]
func.func @recurrence(%a: !v, %n: i64) {
  %c1 = arith.constant 1 : i64
  scf.for %i = %c1 to %n step %c1 : i64 {
    %before = arith.subi %i, %c1 : i64
    %x = kern.load %a[%before] : i64
    kern.store %a[%i] = %x : i64
  }
  return
}

// CHECK-LABEL: @even_and_odd
// CHECK: kern.load {{.*}} conflicts = []
func.func @even_and_odd(%a: !v, %n: i64) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c2 = arith.constant 2 : i64
  scf.for %i = %c0 to %n step %c2 : i64 {
    %odd = arith.addi %i, %c1 : i64
    %x = kern.load %a[%odd] : i64
    kern.store %a[%i] = %x : i64
  }
  return
}

// CHECK-LABEL: @beyond_the_bounds
// CHECK: kern.load {{.*}} conflicts = []
func.func @beyond_the_bounds(%a: !v) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c8 = arith.constant 8 : i64
  scf.for %i = %c0 to %c8 step %c1 : i64 {
    %far = arith.addi %i, %c8 : i64
    %x = kern.load %a[%far] : i64
    kern.store %a[%i] = %x : i64
  }
  return
}

// CHECK-LABEL: @diagonal
// CHECK: kern.load {{.*}} conflicts = ["1 (>, <)"]
// CHECK: kern.store {{.*}} conflicts = []
func.func @diagonal(%m: !m, %n: i64) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  scf.for %i = %c1 to %n step %c1 : i64 {
    scf.for %j = %c0 to %n step %c1 : i64 {
      %up = arith.subi %i, %c1 : i64
      %right = arith.addi %j, %c1 : i64
      %x = kern.load %m[%up, %right] : i64
      kern.store %m[%i, %j] = %x : i64
    }
  }
  return
}

// CHECK-LABEL: @flattened
// CHECK: kern.store {{.*}} conflicts = []
func.func @flattened(%a: !v, %n: i64) attributes {kern.facts = {arg1 = [0, 1000]}} {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  scf.for %i = %c0 to %n step %c1 : i64 {
    scf.for %j = %c0 to %n step %c1 : i64 {
      %row = arith.muli %i, %n : i64
      %at = arith.addi %row, %j : i64
      kern.store %a[%at] = %n : i64
    }
  }
  return
}

// CHECK-LABEL: @may_alias
// CHECK: kern.load {{.*}} conflicts = ["1 (<)", "1 (=)", "1 (>)"]
func.func @may_alias(%a: !v, %b: !v, %n: i64) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  scf.for %i = %c0 to %n step %c1 : i64 {
    %x = kern.load %a[%i] : i64
    kern.store %b[%i] = %x : i64
  }
  return
}

// The counter passes from 2147483647 to -2147483648.
// CHECK-LABEL: @changes_sign
// CHECK: kern.load {{.*}} conflicts = [{{.*}}"1 (<)"
func.func @changes_sign(%a: !v) {
  %c0 = arith.constant 0 : i64
  %c2147483648 = arith.constant 2147483648 : i64
  %first = arith.constant 2147483647 : i32
  %last = arith.constant -2147483646 : i32
  %one = arith.constant 1 : i32
  scf.for unsigned %i = %first to %last step %one : i32 {
    %x = kern.load %a[%c0] : i64
    %wide = arith.extsi %i : i32 to i64
    %at = arith.addi %wide, %c2147483648 : i64
    kern.store %a[%at] = %x : i64
  }
  return
}

// CHECK-LABEL: @threads
func.func @threads(%a: !v, %b: !v, %x: i64)
    attributes {kern.kernel, kern.facts = {apart = [0, 1], block.y = 1, block.z = 1, grid.y = 1, grid.z = 1}} {
  %narrow_thread = kern.position thread_idx x
  %narrow_block = kern.position block_idx x
  %narrow_size = kern.position block_dim x
  %thread = arith.extsi %narrow_thread : i32 to i64
  %block = arith.extsi %narrow_block : i32 to i64
  %size = arith.extsi %narrow_size : i32 to i64
  %before = arith.muli %block, %size : i64
  %place = arith.addi %before, %thread : i64
  // CHECK: kern.store %a{{.*}} threads = []
  kern.store %a[%place] = %x : i64
  // CHECK: kern.store %b{{.*}} threads = [1]
  kern.store %b[%thread] = %x : i64
  %data = kern.address_of @tile
  %tile = kern.view %data[%size] : !v
  // CHECK: kern.store %tile{{.*}} threads = []
  kern.store %tile[%thread] = %x : i64
  return
}

kern.global "tile" shared size 8192 alignment 8
