// RUN: keelback opt %s | keelback opt | FileCheck %s
// RUN: keelback opt %s --mlir-print-op-generic | mlir-opt | keelback opt | FileCheck %s --check-prefix=UPSTREAM
// RUN: keelback opt %s | mlir-opt --mlir-print-op-generic | keelback opt | FileCheck %s --check-prefix=UPSTREAM
// UPSTREAM: scf.for unsigned
// UPSTREAM: scf.while

func.func @all(%n: index, %x: i32, %c: i1) {
  // CHECK: scf.for %i = %n to %n step %n {
  // CHECK-NEXT: } {note}
  scf.for %i = %n to %n step %n {
    scf.yield
  } {note}
  // CHECK: scf.for unsigned %j = %x to %x step %x iter_args(%a = %x, %b = %c) -> (i32, i1) : i32 {
  // CHECK-NEXT: scf.yield %j, %b : i32, i1
  %last:2 = scf.for unsigned %j = %x to %x step %x iter_args(%a = %x, %b = %c) -> (i32, i1) : i32 {
    scf.yield %j, %b : i32, i1
  }
  // CHECK: scf.if %c {
  // CHECK-NEXT: }
  scf.if %c {
  }
  // CHECK-NEXT: %chosen = scf.if %c -> (i32) {
  // CHECK: } else {
  %chosen = scf.if %c -> i32 {
    scf.yield %x : i32
  } else {
    scf.yield %last#0 : i32
  }
  // CHECK: %flag = scf.while (%count = %x) : (i32) -> i1 {
  // CHECK-NEXT: scf.condition(%c) %c : i1
  // CHECK-NEXT: } do {
  // CHECK-NEXT: ^next(%passed: i1):
  // CHECK: } attributes {note}
  %flag = scf.while (%count = %x) : (i32) -> i1 {
    scf.condition(%c) %c : i1
  } do {
  ^next(%passed: i1):
    scf.yield %x : i32
  } attributes {note}
  return
}
