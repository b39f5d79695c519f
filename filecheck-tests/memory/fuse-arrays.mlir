// RUN: keelback opt %s --fuse-arrays | FileCheck %s
// RUN: keelback opt %s --expand-arrays --raise-loops | FileCheck %s --check-prefix=LOOPS
// RUN: keelback opt %s | keelback opt - | FileCheck %s --check-prefix=SAME

!v = !kern.array<float32[::1]>

// CHECK-LABEL: @chain
// CHECK-NOT:     kern.tabulate
// CHECK:         kern.reduce
// CHECK-NEXT:    ^{{.*}}(%[[K:.*]]: i64, %[[SUM:.*]]: f32):
// CHECK-NEXT:      %[[X:.*]] = kern.load %a[%[[K]]]
// CHECK-NEXT:      %[[SQUARE:.*]] = arith.mulf %[[X]], %[[X]]
// CHECK-NEXT:      %[[NEGATED:.*]] = arith.negf %[[SQUARE]]
// CHECK-NEXT:      arith.addf %[[SUM]], %[[NEGATED]]

// LOOPS-LABEL: @chain
// LOOPS:         kern.allocate 4[%n]
// LOOPS:         scf.for
// LOOPS:           kern.store
// LOOPS:         kern.allocate 4[%n]
// LOOPS:         scf.for
// LOOPS:           kern.load
// LOOPS:           kern.store
// LOOPS:         scf.for {{.*}} iter_args

// SAME-LABEL: @chain
// SAME:         kern.tabulate [%n] : !kern.array<float32[::1]> {
// SAME:         kern.reduce [%n] (%start) : f32 {
func.func @chain(%a: !v, %n: i64, %start: f32) -> f32 {
  %squares = kern.tabulate [%n] : !v {
  ^element(%i: i64):
    %x = kern.load %a[%i] : f32
    %square = arith.mulf %x, %x : f32
    kern.give %square : f32
  }
  %negatives = kern.tabulate [%n] : !v {
  ^element(%j: i64):
    %y = kern.element %squares[%j] : f32
    %negated = arith.negf %y : f32
    kern.give %negated : f32
  }
  %total = kern.reduce [%n] (%start) : f32 {
  ^step(%k: i64, %sum: f32):
    %z = kern.element %negatives[%k] : f32
    %next = arith.addf %sum, %z : f32
    kern.give %next : f32
  }
  return %total : f32
}

// A load may follow a store to the operands, so it reads the array.
// CHECK-LABEL: @loaded
// CHECK:         kern.tabulate
// CHECK:         kern.store
// CHECK-NEXT:    kern.load %copy
func.func @loaded(%a: !v, %n: i64, %value: f32) -> f32 {
  %copy = kern.tabulate [%n] : !v {
  ^element(%i: i64):
    %x = kern.load %a[%i] : f32
    kern.give %x : f32
  }
  %c0 = arith.constant 0 : i64
  kern.store %a[%c0] = %value : f32
  %old = kern.load %copy[%c0] : f32
  return %old : f32
}

// CHECK-LABEL: @branching
// CHECK-NOT:     kern.tabulate
// CHECK:         kern.assign %out
// CHECK:           cf.cond_br %fails
// CHECK:           kern.raise
// CHECK:           kern.give

// LOOPS-LABEL: @branching
// LOOPS:         kern.store %out[
// LOOPS-NOT:     kern.give
func.func @branching(%out: !v, %n: i64, %fails: i1, %value: f32) {
  %checked = kern.tabulate [%n] : !v {
  ^element(%i: i64):
    cf.cond_br %fails, ^bad, ^good
  ^bad:
    kern.raise #py.exception<"ValueError">
  ^good:
    kern.give %value : f32
  }
  kern.assign %out {
  ^element(%j: i64):
    %x = kern.element %checked[%j] : f32
    kern.give %x : f32
  }
  return
}
