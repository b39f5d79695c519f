// RUN: keelback opt %s --lower-loops | FileCheck %s --implicit-check-not=scf.

!v = !kern.array<int64[::1]>

// CHECK-LABEL: @counted
// CHECK:      cf.br ^for(%c0, %c0 : i64, i64)
// CHECK-NEXT: ^for(%i: i64, %total: i64):
// CHECK-NEXT:   arith.cmpi slt, %i, %n
// CHECK:        arith.addi %i, %c1 overflow<nsw>
// CHECK:      return %total
func.func @counted(%n: i64) -> i64 {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %sum = scf.for %i = %c0 to %n step %c1 iter_args(%total = %c0) -> (i64) : i64 {
    %more = arith.addi %total, %i : i64
    scf.yield %more : i64
  }
  return %sum : i64
}

// CHECK-LABEL: @last_step_may_wrap
// CHECK: arith.cmpi ult, %i, %n
// CHECK: kern.range_next unsigned %i, %n, %c3
func.func @last_step_may_wrap(%a: !v, %n: i64) {
  %c0 = arith.constant 0 : i64
  %c3 = arith.constant 3 : i64
  scf.for unsigned %i = %c0 to %n step %c3 : i64 {
    kern.store %a[%i] = %n : i64
  }
  return
}

// The flag goes, and the loop is left at once.
// CHECK-LABEL: @ends_early
// CHECK:      ^for(%i: i64):
// CHECK-NEXT:   %[[GOES_ON:.*]] = arith.cmpi slt, %i, %c8
// CHECK-NEXT:   cf.cond_br %[[GOES_ON]], ^{{.*}}, ^[[DONE:.*]]
// CHECK:        cf.cond_br %differs, ^{{.*}}, ^[[DONE]]
func.func @ends_early(%a: !v, %n: i64) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c8 = arith.constant 8 : i64
  %start = arith.constant true
  scf.for %i = %c0 to %c8 step %c1 iter_args(%runs = %start) -> (i1) : i64 {
    %next = scf.if %runs -> (i1) {
      kern.store %a[%i] = %n : i64
      %differs = arith.cmpi ne, %i, %n : i64
      scf.yield %differs : i1
    } else {
      scf.yield %runs : i1
    }
    scf.yield %next : i1
  }
  return
}

// CHECK-LABEL: @while
// CHECK:      ^while(%at: i64):
// CHECK:        %to = kern.load %a[%at]
// CHECK-NEXT:   cf.br ^while(%to : i64)
// CHECK:      return %at
func.func @while(%a: !v, %n: i64) -> i64 {
  %last = scf.while (%at = %n) : (i64) -> i64 {
    %goes_on = arith.cmpi sgt, %at, %n : i64
    scf.condition(%goes_on) %at : i64
  } do {
  ^next(%from: i64):
    %to = kern.load %a[%from] : i64
    scf.yield %to : i64
  }
  return %last : i64
}

// CHECK-LABEL: @test_in_another_block
// CHECK: kern.store
func.func @test_in_another_block(%a: !v, %n: i64, %c: i1) {
  %c1 = arith.constant 1 : i64
  %flag = scf.if %c -> (i64) {
    scf.yield %c1 : i64
  } else {
    scf.yield %n : i64
  }
  %is_set = arith.cmpi eq, %flag, %c1 : i64
  cf.br ^later
^later:
  scf.if %is_set {
    kern.store %a[%n] = %n : i64
  }
  return
}

// CHECK-LABEL: @never_left
// CHECK-NOT: kern.store
func.func @never_left(%a: !v, %n: i64, %c: i1) {
  scf.if %c {
    kern.raise #py.exception<"ValueError">
  } else {
    kern.raise #py.exception<"IndexError">
  }
  %end = arith.addi %n, %n : i64
  cf.br ^later
^later:
  scf.for %i = %n to %end step %n : i64 {
    kern.store %a[%i] = %end : i64
  }
  return
}
