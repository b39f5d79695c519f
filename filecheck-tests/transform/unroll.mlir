// RUN: keelback-test opt %s --test-transform --verify-diagnostics | FileCheck %s

!v = !kern.array<int64[::1]>

// CHECK-LABEL: @fully
// CHECK-NOT:     scf.for
// CHECK-COUNT-3: kern.store
// CHECK-NEXT:    return
func.func @fully(%a: !v, %n: i64, %start: i1) {
  %c0 = arith.constant 0 : i64
  %c2 = arith.constant 2 : i64
  %c5 = arith.constant 5 : i64
  scf.for %i = %c0 to %c5 step %c2 : i64 {
    kern.store %a[%i] = %n : i64
  } {test = "unroll-fully"}
  return
}

// CHECK-LABEL: @with_a_rest
// CHECK:         %[[END:.*]] = scf.for %{{.*}} = %c0 to
// CHECK-COUNT-4:   kern.store
// CHECK-NEXT:      scf.yield
// CHECK:         scf.for %i = %[[END]] to %n step %c1
func.func @with_a_rest(%a: !v, %n: i64) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  scf.for %i = %c0 to %n step %c1 : i64 {
    kern.store %a[%i] = %n : i64
  } {test = "unroll", sizes = [4]}
  return
}

// CHECK-LABEL: @ends_early
// CHECK:      scf.for {{.*}} iter_args(%[[RUNS:.*]] = %start)
// CHECK-NEXT:   scf.if %[[RUNS]]
// CHECK:          %[[STILL:.*]] = scf.if %[[RUNS]]
// CHECK:          scf.if %[[STILL]]
// CHECK-NOT:  scf.for
func.func @ends_early(%a: !v, %n: i64, %start: i1) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c8 = arith.constant 8 : i64
  scf.for %i = %c0 to %c8 step %c1 iter_args(%runs = %start) -> (i1) : i64 {
    %next = scf.if %runs -> (i1) {
      kern.store %a[%i] = %n : i64
      %differs = arith.cmpi ne, %i, %n : i64
      scf.yield %differs : i1
    } else {
      scf.yield %runs : i1
    }
    scf.yield %next : i1
  } {test = "unroll"}
  return
}

// CHECK-LABEL: @declined
func.func @declined(%a: !v, %n: i64, %step: i64) attributes {kern.kernel} {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c9999999 = arith.constant 9999999 : i64
  // expected-warning @+1 {{its trip count is not known}}
  scf.for %i = %c0 to %n step %c1 : i64 {
  } {test = "unroll-fully"}
  // expected-warning @+1 {{its copies would come to over}}
  scf.for %i = %c0 to %c9999999 step %c1 : i64 {
  } {test = "unroll-fully"}
  // expected-warning @+1 {{the factor is below 2}}
  scf.for %i = %c0 to %n step %c1 : i64 {
  } {test = "unroll", sizes = [1]}
  // expected-warning @+1 {{it has fewer iterations than the factor}}
  scf.for %i = %c0 to %c1 step %c1 : i64 {
  } {test = "unroll"}
  // expected-warning @+1 {{its counter may overflow}}
  scf.for %i = %c0 to %n step %step : i64 {
  } {test = "unroll"}
  // expected-warning @+1 {{it counts as unsigned}}
  scf.for unsigned %i = %c0 to %n step %c1 : i64 {
  } {test = "unroll"}
  %narrow = kern.lane_id
  %lane = arith.extsi %narrow : i32 to i64
  // expected-warning @+1 {{threads may wait for each other in it}}
  scf.for %i = %lane to %n step %c1 : i64 {
    kern.barrier
  } {test = "unroll"}
  return
}
