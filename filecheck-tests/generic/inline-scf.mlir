// RUN: keelback opt %s --inline | FileCheck %s --implicit-check-not=@square --implicit-check-not=@sum

func.func private @square(%x: i64) -> i64 {
  %product = arith.muli %x, %x : i64
  return %product : i64
}

func.func private @sum(%n: i64) -> i64 {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %all = scf.for %i = %c0 to %n step %c1 iter_args(%total = %c0) -> (i64) : i64 {
    %term = func.call @square(%i) : (i64) -> i64
    %more = arith.addi %total, %term : i64
    scf.yield %more : i64
  }
  return %all : i64
}

func.func private @branches(%c: i1) {
  cf.cond_br %c, ^fails, ^done
^fails:
  kern.raise #py.exception<"ValueError">
^done:
  return
}

// It is one block only until its own call is inlined.
// CHECK-LABEL: func.func private @wraps
// CHECK-NEXT: cf.cond_br
func.func private @wraps(%c: i1) {
  call @branches(%c) : (i1) -> ()
  return
}

// CHECK-LABEL: func.func @main
// CHECK-NEXT: scf.if
// CHECK:        scf.for
// CHECK-NEXT:     arith.muli
// CHECK:        call @wraps
func.func @main(%n: i64, %c: i1) {
  scf.if %c {
    %x = func.call @sum(%n) : (i64) -> i64
    func.call @wraps(%c) : (i1) -> ()
  }
  return
}
