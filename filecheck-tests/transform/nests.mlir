// RUN: keelback-test opt %s --test-transform --verify-diagnostics | FileCheck %s

!v = !kern.array<int64[::1]>
!m = !kern.array<int64[:, ::1]>

// CHECK-LABEL: @interchanged
// CHECK:      scf.for %j = %c0 to %c8
// CHECK-NEXT:   scf.for %i = %c0 to %n
func.func @interchanged(%m: !m, %n: i64) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c8 = arith.constant 8 : i64
  scf.for %i = %c0 to %n step %c1 : i64 {
    scf.for %j = %c0 to %c8 step %c1 : i64 {
      %up = arith.subi %i, %c1 : i64
      %left = arith.subi %j, %c1 : i64
      %x = kern.load %m[%up, %left] : i64
      kern.store %m[%i, %j] = %x : i64
    }
  } {test = "interchange"}
  return
}

// CHECK-LABEL: @tiled
// CHECK:      scf.for %[[ROW:.*]] = %c0 to %n step
// CHECK:        %[[BOTTOM:.*]] = arith.minsi %{{.*}}, %n
// CHECK:        scf.for %[[COLUMN:.*]] = %c0 to %n step
// CHECK:          %[[RIGHT:.*]] = arith.minsi %{{.*}}, %n
// CHECK-NEXT:     scf.for %i = %[[ROW]] to %[[BOTTOM]] step %c1
// CHECK-NEXT:       scf.for %j = %[[COLUMN]] to %[[RIGHT]] step %c1
func.func @tiled(%m: !m, %n: i64) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  scf.for %i = %c0 to %n step %c1 : i64 {
    scf.for %j = %c0 to %n step %c1 : i64 {
      kern.store %m[%i, %j] = %n : i64
    }
  } {test = "tile", sizes = [4, 8]}
  return
}

// What both copies load is loaded once.
// CHECK-LABEL: @jammed
// CHECK:      scf.for
// CHECK:        scf.for %[[J:.*]] = %c0 to %n
// CHECK-NEXT:     %[[X:.*]] = kern.load %a[%[[J]]]
// CHECK-NEXT:     kern.store %m[%{{.*}}, %[[J]]] = %[[X]]
// CHECK-NEXT:     kern.store %m[%{{.*}}, %[[J]]] = %[[X]]
// CHECK-NEXT:   }
// CHECK:      scf.for %i
func.func @jammed(%m: !m, %a: !v, %n: i64) attributes {kern.facts = {apart = [0, 1]}} {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  scf.for %i = %c0 to %n step %c1 : i64 {
    scf.for %j = %c0 to %n step %c1 : i64 {
      %x = kern.load %a[%j] : i64
      kern.store %m[%i, %j] = %x : i64
    }
  } {test = "unroll-and-jam"}
  return
}

// The rows that depend on each other lie in different pairs.
// CHECK-LABEL: @jammed_below_the_distance
// CHECK-COUNT-4: scf.for
func.func @jammed_below_the_distance(%m: !m, %n: i64) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c2 = arith.constant 2 : i64
  scf.for %i = %c0 to %n step %c1 : i64 {
    scf.for %j = %c0 to %n step %c1 : i64 {
      %up = arith.subi %i, %c2 : i64
      %right = arith.addi %j, %c1 : i64
      %x = kern.load %m[%up, %right] : i64
      kern.store %m[%i, %j] = %x : i64
    }
  } {test = "unroll-and-jam"}
  return
}

// CHECK-LABEL: @diagonal
func.func @diagonal(%m: !m, %n: i64) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  // expected-warning @+1 {{may reach the same memory, and would change their order}}
  scf.for %i = %c0 to %n step %c1 : i64 {
    scf.for %j = %c0 to %n step %c1 : i64 {
      %up = arith.subi %i, %c1 : i64
      %right = arith.addi %j, %c1 : i64
      %x = kern.load %m[%up, %right] : i64
      kern.store %m[%i, %j] = %x : i64
    }
  } {test = "interchange"}
  return
}

func.func @diagonal_tiles(%m: !m, %n: i64) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  // expected-warning @+1 {{may reach the same memory, and would change their order}}
  scf.for %i = %c0 to %n step %c1 : i64 {
    scf.for %j = %c0 to %n step %c1 : i64 {
      %up = arith.subi %i, %c1 : i64
      %right = arith.addi %j, %c1 : i64
      %x = kern.load %m[%up, %right] : i64
      kern.store %m[%i, %j] = %x : i64
    }
  } {test = "tile", sizes = [2, 2]}
  return
}

func.func @diagonal_jam(%m: !m, %n: i64) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  // expected-warning @+1 {{may reach the same memory, and would change their order}}
  scf.for %i = %c0 to %n step %c1 : i64 {
    scf.for %j = %c0 to %n step %c1 : i64 {
      %up = arith.subi %i, %c1 : i64
      %right = arith.addi %j, %c1 : i64
      %x = kern.load %m[%up, %right] : i64
      kern.store %m[%i, %j] = %x : i64
    }
  } {test = "unroll-and-jam"}
  return
}

func.func @may_alias(%m: !m, %other: !m, %n: i64) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  // expected-warning @+1 {{may reach the same memory, and would change their order}}
  scf.for %i = %c0 to %n step %c1 : i64 {
    scf.for %j = %c0 to %n step %c1 : i64 {
      %x = kern.load %other[%i, %j] : i64
      kern.store %m[%i, %j] = %x : i64
    }
  } {test = "interchange"}
  return
}

func.func @triangle(%m: !m, %n: i64) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  // expected-warning @+1 {{the bounds of an inner loop change with an outer one}}
  scf.for %i = %c0 to %n step %c1 : i64 {
    scf.for %j = %c0 to %i step %c1 : i64 {
      kern.store %m[%i, %j] = %n : i64
    }
  } {test = "interchange"}
  return
}

func.func @triangle_jam(%m: !m, %n: i64) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  // expected-warning @+1 {{it holds no loop whose bounds are the same}}
  scf.for %i = %c0 to %n step %c1 : i64 {
    scf.for %j = %c0 to %i step %c1 : i64 {
      kern.store %m[%i, %j] = %n : i64
    }
  } {test = "unroll-and-jam"}
  return
}

func.func @waits(%m: !m, %n: i64) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  // expected-warning @+1 {{the order of its 'kern.barrier' ops may matter}}
  scf.for %i = %c0 to %n step %c1 : i64 {
    scf.for %j = %c0 to %n step %c1 : i64 {
      kern.barrier
    }
  } {test = "interchange"}
  return
}

func.func @no_size(%m: !m, %n: i64) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  // expected-warning @+1 {{a tile needs a size}}
  scf.for %i = %c0 to %n step %c1 : i64 {
    scf.for %j = %c0 to %n step %c1 : i64 {
      kern.store %m[%i, %j] = %n : i64
    }
  } {test = "tile", sizes = [4, 0]}
  return
}

func.func @too_shallow(%m: !m, %n: i64) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  // expected-warning @+1 {{its body is not just one inner loop}}
  scf.for %i = %c0 to %n step %c1 : i64 {
    scf.for %j = %c0 to %n step %c1 : i64 {
      kern.store %m[%i, %j] = %n : i64
    }
  } {test = "tile", sizes = [2, 2, 2]}
  return
}

func.func @sum(%n: i64) -> i64 {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  // expected-warning @+1 {{each iteration needs a value from the one before}}
  %all = scf.for %i = %c0 to %n step %c1 iter_args(%rows = %c0) -> (i64) : i64 {
    %row = scf.for %j = %c0 to %n step %c1 iter_args(%total = %rows) -> (i64) : i64 {
      %more = arith.addi %total, %j : i64
      scf.yield %more : i64
    }
    scf.yield %row : i64
  } {test = "interchange"}
  return %all : i64
}
