// RUN: keelback opt %s --canonicalize | FileCheck %s

func.func private @show(i64)

// CHECK-LABEL: @on_constant
// CHECK-NEXT: call @show(%y)
// CHECK-NEXT: return %y
func.func @on_constant(%x: i64, %y: i64) -> i64 {
  %false = arith.constant false
  %z = scf.if %false -> (i64) {
    scf.yield %x : i64
  } else {
    func.call @show(%y) : (i64) -> ()
    scf.yield %y : i64
  }
  return %z : i64
}

// A region that ends the thread cannot stand in the middle of a block.
// CHECK-LABEL: @raises
// CHECK: scf.if %true
func.func @raises() {
  %true = arith.constant true
  scf.if %true {
    kern.raise #py.exception<"ValueError">
  }
  return
}

// CHECK-LABEL: @on_not
// CHECK-NEXT: scf.if %c {
// CHECK-NEXT:   call @show(%y)
// CHECK-NEXT: } else {
// CHECK-NEXT:   call @show(%x)
func.func @on_not(%x: i64, %y: i64, %c: i1) {
  %true = arith.constant true
  %not = arith.xori %c, %true : i1
  scf.if %not {
    func.call @show(%x) : (i64) -> ()
  } else {
    func.call @show(%y) : (i64) -> ()
  }
  return
}

// CHECK-LABEL: @same_result_and_known_condition
// CHECK-NEXT: scf.if %c {
// CHECK-NEXT:   call @show(%x)
// CHECK-NEXT: }
// CHECK-NEXT: return %y
func.func @same_result_and_known_condition(%x: i64, %y: i64, %c: i1) -> i64 {
  %z = scf.if %c -> (i64) {
    %chosen = arith.select %c, %x, %y : i64
    func.call @show(%chosen) : (i64) -> ()
    scf.yield %y : i64
  } else {
    scf.yield %y : i64
  }
  return %z : i64
}

// CHECK-LABEL: @few_iterations
// CHECK-NOT:  scf.for
// CHECK:      call @show(%c1)
// CHECK-NEXT: return %x
func.func @few_iterations(%x: i64) -> i64 {
  %c1 = arith.constant 1 : i64
  %c4 = arith.constant 4 : i64
  %never = scf.for %i = %x to %x step %c1 iter_args(%last = %x) -> (i64) : i64 {
    scf.yield %i : i64
  }
  scf.for %i = %c1 to %c4 step %c4 : i64 {
    func.call @show(%i) : (i64) -> ()
  }
  return %never : i64
}

// As unsigned, -1 is the greatest bound.
// CHECK-LABEL: @unsigned_bound
// CHECK: scf.for unsigned
func.func @unsigned_bound() {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %all = arith.constant -1 : i64
  scf.for unsigned %i = %c0 to %all step %c1 : i64 {
    func.call @show(%i) : (i64) -> ()
  }
  return
}

// CHECK-LABEL: @carried_for_nothing
// CHECK:      scf.for %i = %c0 to %x step %c1 : i64 {
// CHECK-NEXT:   call @show(%x)
// CHECK-NEXT: }
// CHECK-NEXT: return %x
func.func @carried_for_nothing(%x: i64) -> i64 {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %last:2 = scf.for %i = %c0 to %x step %c1 iter_args(%same = %x, %unused = %c0) -> (i64, i64) : i64 {
    func.call @show(%same) : (i64) -> ()
    %more = arith.addi %unused, %i : i64
    scf.yield %same, %more : i64, i64
  }
  return %last#0 : i64
}

// The second loop may never end, so it stays.
// CHECK-LABEL: @whiles
// CHECK-NEXT: call @show(%x)
// CHECK-NEXT: scf.while : () -> () {
// CHECK:      return %x
func.func @whiles(%x: i64, %c: i1) -> i64 {
  %false = arith.constant false
  %once = scf.while (%a = %x) : (i64) -> i64 {
    func.call @show(%a) : (i64) -> ()
    scf.condition(%false) %a : i64
  } do {
  ^next(%b: i64):
    %twice = arith.addi %b, %b : i64
    scf.yield %twice : i64
  }
  %same = scf.while (%a = %once) : (i64) -> i64 {
    scf.condition(%c) %a : i64
  } do {
  ^next(%b: i64):
    scf.yield %b : i64
  }
  return %same : i64
}
