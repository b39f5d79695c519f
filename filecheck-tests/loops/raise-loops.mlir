// RUN: keelback opt %s --raise-loops --remarks --verify-diagnostics | FileCheck %s

// A hundred and fifty branches in one another give text that still parses, and the same result.
// RUN: python3 %S/Inputs/deep.py > %t.py
// RUN: keelback compile %t.py --emit loops -o %t.mlir && not grep -q ' cf\.' %t.mlir
// RUN: keelback run %t.mlir --target cpu --grid 1 --block 1 140 | FileCheck %s --check-prefix=DEEP
// DEEP: 140 9730

// CHECK-LABEL: @two_entries
// CHECK-NOT: scf.
// expected-remark @+1 {{this function keeps its branches, because a cycle has several ways in}}
func.func @two_entries(%a: !kern.array<int64[::1]>, %n: i64, %c: i1) {
  cf.cond_br %c, ^first, ^second
^first:
  kern.store %a[%n] = %n : i64
  cf.br ^second
^second:
  kern.barrier
  cf.br ^first
}

// The counter may wrap around before it reaches the bound.
// CHECK-LABEL: @may_wrap
// CHECK: scf.while
func.func @may_wrap(%a: !kern.array<int64[::1]>, %n: i64) {
  %two = arith.constant 2 : i64
  cf.br ^head(%two : i64)
^head(%i: i64):
  %goes_on = arith.cmpi slt, %i, %n : i64
  cf.cond_br %goes_on, ^body, ^done
^body:
  kern.store %a[%i] = %n : i64
  %next = arith.addi %i, %two : i64
  cf.br ^head(%next : i64)
^done:
  return
}

// The step is positive only where it is added, which an `scf.for` cannot say.
// CHECK-LABEL: @guarded_step
// CHECK: scf.while
func.func @guarded_step(%a: !kern.array<int64[::1]>, %n: i64, %k: i64) attributes {kern.facts = {arg2 = [-9, 9]}} {
  %zero = arith.constant 0 : i64
  cf.br ^head(%zero : i64)
^head(%i: i64):
  %goes_on = arith.cmpi slt, %i, %n : i64
  cf.cond_br %goes_on, ^body, ^done
^body:
  kern.store %a[%i] = %n : i64
  %rises = arith.cmpi sgt, %k, %zero : i64
  cf.cond_br %rises, ^latch, ^done
^latch:
  %step = arith.addi %k, %k : i64
  %next = arith.addi %i, %step overflow<nsw> : i64
  cf.br ^head(%next : i64)
^done:
  return
}
