// RUN: keelback opt %s --lower-integers | FileCheck %s --implicit-check-not=kern.

// CHECK-LABEL: @wrap
// CHECK:      %[[NEGATIVE:.*]] = arith.cmpi slt, %i
// CHECK-NEXT: %[[WRAPPED:.*]] = arith.addi %i, %n
// CHECK-NEXT: %j = arith.select %[[NEGATIVE]], %[[WRAPPED]], %i
func.func @wrap(%i: i64, %n: i64) -> i64 {
  %j = kern.wrap %i, %n
  return %j : i64
}

// The processor never sees a divisor of zero, or the one quotient that overflows, even if an operand is poison.
// CHECK-LABEL: @any_divisor
// CHECK-NEXT: %[[A:.*]] = llvm.freeze %a
// CHECK-NEXT: %[[B:.*]] = llvm.freeze %b
// CHECK:      arith.constant -2147483648 : i32
// CHECK:      %[[UNDEFINED:.*]] = arith.ori
// CHECK:      %[[SAFE:.*]] = arith.select %[[UNDEFINED]], %{{.*}}, %[[B]]
// CHECK-NEXT: arith.divsi %[[A]], %[[SAFE]]
// CHECK:      %q = arith.select %[[UNDEFINED]]
func.func @any_divisor(%a: i32, %b: i32) -> i32 {
  %q = kern.floordiv %a, %b : i32
  return %q : i32
}

// CHECK-LABEL: @positive_divisor
// CHECK-NOT:  arith.select
// CHECK:      arith.divui %{{.*}}, %seven
// CHECK-NOT:  arith.select
// CHECK:      %r = arith.subi %a
func.func @positive_divisor(%a: i64) -> i64 {
  %seven = arith.constant 7 : i64
  %r = kern.mod %a, %seven : i64
  return %r : i64
}

// CHECK-LABEL: @counter
// CHECK:      %[[SUM:.*]] = arith.addi %i, %step : i64
// CHECK-NEXT: %[[OVER:.*]] = arith.cmpi ult, %[[SUM]], %i
// CHECK-NEXT: %next = arith.select %[[OVER]], %stop, %[[SUM]]
func.func @counter(%i: i64, %stop: i64, %step: i64) -> i64 {
  %next = kern.range_next unsigned %i, %stop, %step
  return %next : i64
}

// CHECK-LABEL: @plain_division_stays
// CHECK-NEXT: %q = arith.divsi %a, %b
// CHECK-NEXT: return
func.func @plain_division_stays(%a: i64, %b: i64) -> i64 {
  %q = arith.divsi %a, %b : i64
  return %q : i64
}
