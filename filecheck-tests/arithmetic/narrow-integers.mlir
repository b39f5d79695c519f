// RUN: keelback opt %s --narrow-integers --cse | FileCheck %s
// RUN: keelback opt %s --narrow-integers --remarks 2>&1 | FileCheck %s --check-prefix=WHY

// CHECK-LABEL: @fits
func.func @fits(%a: i64, %b: i64) -> (i1, i64) attributes {kern.facts = {arg0 = [0, 1000000], arg1 = [0, 1000000]}} {
  // CHECK: %sum = arith.addi %{{.*}}, %{{.*}} overflow<nsw> : i32
  // CHECK: arith.cmpi slt, %sum, %{{.*}} : i32
  // CHECK: %product = arith.muli %a, %b : i64
  %sum = arith.addi %a, %b : i64
  %less = arith.cmpi slt, %sum, %b : i64
  %product = arith.muli %a, %b : i64
  return %less, %product : i1, i64
}

// Only the lower half of the total is ever stored, so it may wrap around.
// CHECK-LABEL: @lower_half
func.func @lower_half(%x: i64, %more: i1) -> i32 attributes {kern.facts = {}} {
  // CHECK: ^loop(%total: i32)
  // CHECK: %next = arith.muli %total, %{{[a-z0-9_]+}} : i32
  cf.br ^loop(%x : i64)
^loop(%total: i64):
  %next = arith.muli %total, %x : i64
  cf.cond_br %more, ^loop(%next : i64), ^exit
^exit:
  %low = arith.trunci %next : i64 to i32
  return %low : i32
}

// CHECK-LABEL: @indices
func.func @indices(%small: !kern.array<int8[::1]>, %large: !kern.array<int8[::1]>, %i: i64, %j: i64)
    attributes {kern.facts = {small = [0]}} {
  // CHECK: %from = arith.addi %{{.*}} : i32
  // CHECK: %to = arith.subi %i, %j : i64
  // WHY: this index stays 64-bit, because the array may have over 2**30 elements
  // WHY: kern.store %large
  %from = arith.addi %i, %j : i64
  %item = kern.load %small[%from] : i8
  %to = arith.subi %i, %j : i64
  kern.store %large[%to] = %item : i8
  return
}

// The least 32-bit integer divided by -1 does not fit.
// CHECK-LABEL: @least_integer
func.func @least_integer(%a: i32, %b: i32) -> i64 attributes {kern.facts = {}} {
  // CHECK: kern.floordiv %x, %y : i64
  %x = arith.extsi %a : i32 to i64
  %y = arith.extsi %b : i32 to i64
  %quotient = kern.floordiv %x, %y : i64
  return %quotient : i64
}
