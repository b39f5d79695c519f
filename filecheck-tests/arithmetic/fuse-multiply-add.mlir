// RUN: keelback opt %s --fuse-multiply-add | FileCheck %s

// CHECK-LABEL: @sum_and_differences
func.func @sum_and_differences(%a: f32, %b: f32, %c: f32) -> (f32, f32, f32) {
  // CHECK-NOT: arith.mulf
  // CHECK: %sum = math.fma %a, %b, %c : f32
  // CHECK: %[[C:.*]] = arith.negf %c
  // CHECK: %less = math.fma %a, %b, %[[C]] : f32
  // CHECK: %[[A:.*]] = arith.negf %a
  // CHECK: %rest = math.fma %[[A]], %b, %c : f32
  %product = arith.mulf %a, %b fastmath<contract> : f32
  %sum = arith.addf %c, %product fastmath<contract> : f32
  %less = arith.subf %product, %c fastmath<contract> : f32
  %rest = arith.subf %c, %product fastmath<contract> : f32
  return %sum, %less, %rest : f32, f32, f32
}

// The product that has no other use is fused, and the other may not be contracted later.
// CHECK-LABEL: @two_products
func.func @two_products(%a: f64, %b: f64) -> (f64, f64) {
  // CHECK: %aa = arith.mulf %a, %a : f64
  // CHECK-NEXT: %sum = math.fma %b, %b, %aa : f64
  %aa = arith.mulf %a, %a fastmath<contract> : f64
  %bb = arith.mulf %b, %b fastmath<contract> : f64
  %sum = arith.addf %aa, %bb fastmath<contract> : f64
  return %sum, %aa : f64, f64
}

// CHECK-LABEL: @doubled
func.func @doubled(%a: f64, %b: f64, %c: f64) -> (f64, f64) {
  // CHECK: %ab = arith.mulf %a, %b : f64
  // CHECK: %[[TWO:.*]] = arith.constant 2.0
  // CHECK: %sum = math.fma %ab, %[[TWO]], %c
  // CHECK: %zero = arith.subf %ab, %ab : f64
  %ab = arith.mulf %a, %b fastmath<contract> : f64
  %twice = arith.addf %ab, %ab fastmath<contract> : f64
  %sum = arith.addf %twice, %c fastmath<contract> : f64
  %zero = arith.subf %ab, %ab fastmath<contract> : f64
  return %sum, %zero : f64, f64
}

// CHECK-LABEL: @not_without_leave_nor_with_fastmath
func.func @not_without_leave_nor_with_fastmath(%a: f32, %b: f32) -> (f32, f32) {
  // CHECK-NOT: math.fma
  // CHECK: arith.addf %fast, %b fastmath<fast>
  %exact = arith.mulf %a, %b : f32
  %first = arith.addf %exact, %b fastmath<contract> : f32
  %fast = arith.mulf %a, %b fastmath<fast> : f32
  %second = arith.addf %fast, %b fastmath<fast> : f32
  return %first, %second : f32, f32
}

// What was found to be at least 1 must not be less than 1 in the difference.
// CHECK-LABEL: @compared
func.func @compared(%a: f32, %b: f32, %one: f32) -> (i1, f32) {
  // CHECK-NOT: math.fma
  // CHECK: %excess = arith.subf %product, %one : f32
  %product = arith.mulf %a, %b fastmath<contract> : f32
  %enough = arith.cmpf oge, %product, %one : f32
  %excess = arith.subf %product, %one fastmath<contract> : f32
  return %enough, %excess : i1, f32
}

// CHECK-LABEL: @compared_and_computed_again
func.func @compared_and_computed_again(%x: !kern.array<float32[::1]>, %i: i64, %b: f32, %one: f32) -> f32 {
  // CHECK-NOT: math.fma
  // CHECK: %excess = arith.subf %again, %one : f32
  %a = kern.load %x[%i] : f32
  %product = arith.mulf %a, %b fastmath<contract> : f32
  %enough = arith.cmpf oge, %product, %one : f32
  cf.cond_br %enough, ^subtract, ^leave
^subtract:
  %reloaded = kern.load %x[%i] : f32
  %again = arith.mulf %b, %reloaded fastmath<contract> : f32
  %excess = arith.subf %again, %one fastmath<contract> : f32
  return %excess : f32
^leave:
  return %one : f32
}

// The first sum takes in the other product, and so sees this one rounded.
// CHECK-LABEL: @rounded_for_one_sum
func.func @rounded_for_one_sum(%a: f64, %b: f64) -> (f64, f64) {
  // CHECK: %sum = math.fma %b, %b, %aa : f64
  // CHECK: %other = arith.addf %aa, %b : f64
  %aa = arith.mulf %a, %a fastmath<contract> : f64
  %bb = arith.mulf %b, %b fastmath<contract> : f64
  %sum = arith.addf %aa, %bb fastmath<contract> : f64
  %other = arith.addf %aa, %b fastmath<contract> : f64
  return %sum, %other : f64, f64
}
