// RUN: keelback opt %s --print-loops --print-cost | FileCheck %s

func.func private @show(i64)

// CHECK-LABEL: @counts
// CHECK: } {depth = 2 : i64, frequency = 1024 : i64, size = 32 : i64, trip_count = "4"}
// CHECK: } {depth = 2 : i64, {{.*}}trip_count = "3"}
// CHECK: } {depth = 1 : i64, frequency = 32 : i64, size = 67 : i64, trip_count = "2 to 100"}
func.func @counts(%n: i64) attributes {kern.facts = {arg0 = [2, 100]}} {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c3 = arith.constant 3 : i64
  %c10 = arith.constant 10 : i64
  scf.for %i = %c0 to %n step %c1 : i64 {
    scf.for %j = %c0 to %c10 step %c3 : i64 {
      func.call @show(%j) : (i64) -> ()
    }
    %end = arith.addi %i, %c3 : i64
    scf.for %j = %i to %end step %c1 : i64 {
      func.call @show(%j) : (i64) -> ()
    }
  }
  return
}

// The bound may wrap around, and the loop then never runs.
// CHECK-LABEL: @may_wrap
// CHECK: trip_count = "0 to {{[0-9]+}}"
func.func @may_wrap(%n: i64) {
  %c1 = arith.constant 1 : i64
  %c3 = arith.constant 3 : i64
  %end = arith.addi %n, %c3 : i64
  scf.for %i = %n to %end step %c1 : i64 {
  }
  return
}

// CHECK-LABEL: @ends_early
// CHECK: } {depth = 1 : i64, early_exit, {{.*}}trip_count = "8"}
// CHECK: } {depth = 1 : i64, frequency
func.func @ends_early(%n: i64, %start: i1) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c8 = arith.constant 8 : i64
  scf.for %i = %c0 to %c8 step %c1 iter_args(%runs = %start) -> (i1) : i64 {
    %next = scf.if %runs -> (i1) {
      %differs = arith.cmpi ne, %i, %n : i64
      scf.yield %differs : i1
    } else {
      scf.yield %runs : i1
    }
    scf.yield %next : i1
  }
  scf.for %i = %c0 to %c8 step %c1 iter_args(%runs = %start) -> (i1) : i64 {
    scf.if %runs {
      func.call @show(%i) : (i64) -> ()
    }
    %differs = arith.cmpi ne, %i, %n : i64
    scf.yield %differs : i1
  }
  return
}

// CHECK-LABEL: @of_blocks
// CHECK: cf.br ^inner {depth = 1 : i64}
// CHECK: cf.cond_br {{.*}} {depth = 2 : i64}
func.func @of_blocks(%again: i1) {
  cf.br ^outer
^outer:
  cf.br ^inner
^inner:
  cf.cond_br %again, ^inner, ^outer
}
