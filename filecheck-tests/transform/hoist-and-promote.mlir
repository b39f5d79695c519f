// RUN: keelback-test opt %s --test-transform --verify-diagnostics | FileCheck %s

!v = !kern.array<int64[::1]>

// What may fail runs only if the loop does.
// CHECK-LABEL: @hoisted
// CHECK:      %square = arith.muli
// CHECK:      scf.if
// CHECK-NEXT:   %x = kern.load %a[%square]
// CHECK-NEXT:   %y = arith.divsi %x, %n
// CHECK-NEXT:   scf.for
func.func @hoisted(%a: !v, %b: !v, %n: i64, %c: i1) attributes {kern.facts = {apart = [0, 1]}} {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  scf.for %i = %c0 to %n step %c1 : i64 {
    %square = arith.muli %n, %n : i64
    %x = kern.load %a[%square] : i64
    %y = arith.divsi %x, %n : i64
    kern.store %b[%i] = %y : i64
  } {test = "hoist"}
  return
}

// CHECK-LABEL: @promoted
// CHECK:      scf.if
// CHECK-NEXT:   %[[FIRST:.*]] = kern.load %b[%n]
// CHECK-NEXT:   %[[LAST:.*]] = scf.for {{.*}} iter_args(%[[TOTAL:.*]] = %[[FIRST]])
// CHECK-NEXT:     %x = kern.load %a[%i]
// CHECK-NEXT:     %sum = arith.addi %[[TOTAL]], %x
// CHECK-NEXT:     scf.yield %sum
// CHECK-NEXT:   }
// CHECK-NEXT:   kern.store %b[%n] = %[[LAST]]
func.func @promoted(%a: !v, %b: !v, %n: i64, %c: i1) attributes {kern.facts = {apart = [0, 1]}} {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  scf.for %i = %c0 to %n step %c1 : i64 {
    %x = kern.load %a[%i] : i64
    %old = kern.load %b[%n] : i64
    %sum = arith.addi %old, %x : i64
    kern.store %b[%n] = %sum : i64
  } {test = "promote"}
  return
}

// CHECK-LABEL: @written
func.func @written(%a: !v, %b: !v, %n: i64, %c: i1) attributes {kern.facts = {apart = [0, 1]}} {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  // expected-warning @+1 {{nothing in it is the same in each iteration}}
  scf.for %i = %c0 to %n step %c1 : i64 {
    %x = kern.load %a[%n] : i64
    kern.store %a[%i] = %x : i64
  } {test = "hoist"}
  return
}

func.func @guarded_load(%a: !v, %b: !v, %n: i64, %c: i1) attributes {kern.facts = {apart = [0, 1]}} {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  // expected-warning @+1 {{nothing in it is the same in each iteration}}
  scf.for %i = %c0 to %n step %c1 : i64 {
    scf.if %c {
      %x = kern.load %a[%n] : i64
    }
  } {test = "hoist"}
  return
}

func.func @load_after_barrier(%a: !v, %b: !v, %n: i64, %c: i1) attributes {kern.facts = {apart = [0, 1]}} {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  // expected-warning @+1 {{nothing in it is the same in each iteration}}
  scf.for %i = %c0 to %n step %c1 : i64 {
    kern.barrier
    %x = kern.load %a[%n] : i64
  } {test = "hoist"}
  return
}

func.func @moving_store(%a: !v, %b: !v, %n: i64, %c: i1) attributes {kern.facts = {apart = [0, 1]}} {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  // expected-warning @+1 {{each iteration may store another element}}
  scf.for %i = %c0 to %n step %c1 : i64 {
    kern.store %a[%i] = %n : i64
  } {test = "promote"}
  return
}

func.func @guarded_store(%a: !v, %b: !v, %n: i64, %c: i1) attributes {kern.facts = {apart = [0, 1]}} {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  // expected-warning @+1 {{some iterations do not store it}}
  scf.for %i = %c0 to %n step %c1 : i64 {
    scf.if %c {
      kern.store %a[%n] = %i : i64
    }
  } {test = "promote"}
  return
}

func.func @read_elsewhere(%a: !v, %b: !v, %n: i64, %c: i1) attributes {kern.facts = {apart = [0, 1]}} {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  // expected-warning @+1 {{another access in the loop may reach it}}
  scf.for %i = %c0 to %n step %c1 : i64 {
    %x = kern.load %a[%i] : i64
    kern.store %a[%n] = %x : i64
  } {test = "promote"}
  return
}

func.func @store_before_barrier(%a: !v, %b: !v, %n: i64, %c: i1) attributes {kern.facts = {apart = [0, 1]}} {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  // expected-warning @+1 {{the loop does more than load and store}}
  scf.for %i = %c0 to %n step %c1 : i64 {
    kern.store %a[%n] = %i : i64
    kern.barrier
  } {test = "promote"}
  return
}
