// RUN: keelback-test opt %s --test-transform --verify-diagnostics | FileCheck %s

!v = !kern.array<int64[::1]>

// CHECK-LABEL: @reads_behind
// CHECK:      scf.for %i = %c1 to %n step %c1 iter_args(%total{{.*}} = %c0)
// CHECK-NEXT:   kern.store
// CHECK-NEXT:   %at = arith.subi %i, %c1
// CHECK-NOT:  scf.for
func.func @reads_behind(%a: !v, %n: i64) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  scf.for %i = %c1 to %n step %c1 : i64 {
    kern.store %a[%i] = %n : i64
  } {test = "fuse"}
  %sum = scf.for %j = %c1 to %n step %c1 iter_args(%total = %c0) -> (i64) : i64 {
    %at = arith.subi %j, %c1 : i64
    %x = kern.load %a[%at] : i64
    %more = arith.addi %total, %x : i64
    scf.yield %more : i64
  }
  return
}

// CHECK-LABEL: @reads_ahead
func.func @reads_ahead(%a: !v, %n: i64) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  // expected-warning @+1 {{may reach the same memory, and would change their order}}
  scf.for %i = %c1 to %n step %c1 : i64 {
    kern.store %a[%i] = %n : i64
  } {test = "fuse"}
  %sum = scf.for %j = %c1 to %n step %c1 iter_args(%total = %c0) -> (i64) : i64 {
    %at = arith.addi %j, %c1 : i64
    %x = kern.load %a[%at] : i64
    %more = arith.addi %total, %x : i64
    scf.yield %more : i64
  }
  return
}

func.func @other_bounds(%a: !v, %n: i64) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c8 = arith.constant 8 : i64
  // expected-warning @+1 {{their bounds may differ}}
  scf.for %i = %c1 to %n step %c1 : i64 {
    kern.store %a[%i] = %n : i64
  } {test = "fuse"}
  %sum = scf.for %j = %c1 to %c8 step %c1 iter_args(%total = %c0) -> (i64) : i64 {
    %at = arith.subi %j, %c1 : i64
    %x = kern.load %a[%at] : i64
    %more = arith.addi %total, %x : i64
    scf.yield %more : i64
  }
  return
}

func.func @store_between(%a: !v, %n: i64) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  // expected-warning @+1 {{the second loop does not directly follow the first}}
  scf.for %i = %c1 to %n step %c1 : i64 {
    kern.store %a[%i] = %n : i64
  } {test = "fuse"}
  kern.store %a[%c1] = %c0 : i64
  %sum = scf.for %j = %c1 to %n step %c1 iter_args(%total = %c0) -> (i64) : i64 {
    %at = arith.subi %j, %c1 : i64
    %x = kern.load %a[%at] : i64
    %more = arith.addi %total, %x : i64
    scf.yield %more : i64
  }
  return
}

func.func @needs_the_result(%n: i64) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  // expected-warning @+1 {{a result of the first loop is needed before the second ends}}
  %last = scf.for %i = %c0 to %n step %c1 iter_args(%before = %c0) -> (i64) : i64 {
    scf.yield %i : i64
  } {test = "fuse"}
  scf.for %j = %c0 to %n step %c1 : i64 {
    %x = arith.addi %j, %last : i64
  }
  return
}

func.func @ends_early(%a: !v, %n: i64, %start: i1) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  // expected-warning @+1 {{one of them may end early}}
  scf.for %i = %c0 to %n step %c1 iter_args(%runs = %start) -> (i1) : i64 {
    %next = scf.if %runs -> (i1) {
      kern.store %a[%i] = %n : i64
      %differs = arith.cmpi ne, %i, %n : i64
      scf.yield %differs : i1
    } else {
      scf.yield %runs : i1
    }
    scf.yield %next : i1
  } {test = "fuse"}
  scf.for %j = %c0 to %n step %c1 : i64 {
  }
  return
}
