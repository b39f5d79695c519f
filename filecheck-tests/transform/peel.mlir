// RUN: keelback-test opt %s --test-transform --verify-diagnostics | FileCheck %s

!v = !kern.array<int64[::1]>

// CHECK-LABEL: @counted
// CHECK:      %[[RUNS:.*]] = arith.cmpi slt, %c0, %n
// CHECK-NEXT: scf.if %[[RUNS]]
// CHECK:        %[[FIRST:.*]] = arith.addi %n, %c0
// CHECK-NEXT:   scf.for %i = %{{.*}} to %n step %c1 iter_args(%total = %[[FIRST]])
// CHECK:      } else {
// CHECK-NEXT:   scf.yield %n
func.func @counted(%n: i64) -> i64 {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %sum = scf.for %i = %c0 to %n step %c1 iter_args(%total = %n) -> (i64) : i64 {
    %more = arith.addi %total, %i : i64
    scf.yield %more : i64
  } {test = "peel"}
  return %sum : i64
}

// CHECK-LABEL: @while
// CHECK:      %[[RUNS:.*]] = arith.cmpi ne, %n, %c0
// CHECK-NEXT: scf.if %[[RUNS]]
// CHECK-NEXT:   %[[NEXT:.*]] = kern.load %a[%n]
// CHECK-NEXT:   scf.while (%at = %[[NEXT]])
func.func @while(%a: !v, %n: i64) -> i64 {
  %c0 = arith.constant 0 : i64
  %last = scf.while (%at = %n) : (i64) -> i64 {
    %goes_on = arith.cmpi ne, %at, %c0 : i64
    scf.condition(%goes_on) %at : i64
  } do {
  ^next(%from: i64):
    %to = kern.load %a[%from] : i64
    scf.yield %to : i64
  } attributes {test = "peel"}
  return %last : i64
}

// CHECK-LABEL: @declined
func.func @declined(%n: i64, %c: i1) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  // expected-warning @+1 {{it never runs}}
  scf.for %i = %c1 to %c0 step %c1 : i64 {
  } {test = "peel"}
  // expected-warning @+1 {{it is no counted loop}}
  scf.if %c {
  } {test = "peel"}
  // expected-warning @+1 {{its first iteration ends the thread}}
  scf.for %i = %c0 to %n step %c1 : i64 {
    kern.raise #py.exception<"ValueError">
  } {test = "peel"}
  return
}
