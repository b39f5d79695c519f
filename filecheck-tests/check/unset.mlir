// RUN: keelback opt %s --check-unset --split-input-file | FileCheck %s --implicit-check-not=kern.unset

// A flag goes beside the value, and is tested once.
// CHECK-LABEL: @stored
// CHECK:       ^join(%v: i64, %is_unset: i1):
// CHECK:         arith.addi
// CHECK:         %[[FAULT:.*]] = arith.andi %is_unset,
// CHECK-NEXT:    cf.cond_br %[[FAULT]], ^fault,
// CHECK:         kern.store
// CHECK-NEXT:    kern.store
// CHECK:         kern.raise #py.exception<"UnboundLocalError", "variable 'v'
// CHECK-NOT:     kern.raise
func.func @stored(%out: !kern.array<int64[::1]>, %n: i64, %c: i1) attributes {kern.kernel} {
  %zero = arith.constant {kern.unset = "v"} 0 : i64
  cf.cond_br %c, ^join(%n : i64), ^join(%zero : i64)
^join(%v: i64):
  %w = arith.addi %v, %n : i64
  kern.store %out[%n] = %w : i64
  kern.store %out[%v] = %n : i64
  return
}

// -----

// CHECK-LABEL: func.func private @chosen(%n: i64, %c: i1) -> (i64, i1)
// CHECK:         return %v, %is_unset
func.func private @chosen(%n: i64, %c: i1) -> i64 {
  %zero = arith.constant {kern.unset = "v"} 0 : i64
  cf.cond_br %c, ^join(%n : i64), ^join(%zero : i64)
^join(%v: i64):
  return %v : i64
}

// CHECK-LABEL: @deciding
// CHECK:         %v, %[[FLAG:.*]] = {{.*}}call @chosen
// CHECK:         cf.cond_br %[[FLAG]], ^fault,
func.func @deciding(%n: i64, %c: i1) attributes {kern.kernel} {
  %v = func.call @chosen(%n, %c) : (i64, i1) -> i64
  %less = arith.cmpi slt, %v, %n : i64
  cf.cond_br %less, ^one, ^other
^one:
  return
^other:
  return
}

// -----

// Shared memory and other lanes get the zero, and nothing is added.
kern.global "tile" shared size 8 alignment 8
// CHECK-LABEL: @harmless
// CHECK:       ^join(%v: i64):
// CHECK-NOT:     kern.raise
func.func @harmless(%out: !kern.array<int64[::1]>, %n: i64, %c: i1, %lane: i32) attributes {kern.kernel} {
  %zero = arith.constant {kern.unset = "v"} 0 : i64
  cf.cond_br %c, ^join(%n : i64), ^join(%zero : i64)
^join(%v: i64):
  %address = kern.address_of @tile
  %tile = kern.view %address[%n] : !kern.array<int64[::1]>
  kern.store %tile[%n] = %v : i64
  %other = kern.shuffle index %lane, %v, %lane : i64
  kern.store %out[%n] = %other : i64
  return
}
