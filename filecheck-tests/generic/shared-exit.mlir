// RUN: keelback opt %s --canonicalize='max-iterations=8 test-convergence=true' | FileCheck %s

// Each branch goes only once the one after it has. That takes a few sweeps, however many there are.
// CHECK-LABEL: func.func @shared_exit
// CHECK-NEXT: return
func.func @shared_exit(%n: i64, %m: i64) {
  cf.br ^b0
^b0:
  %c0 = arith.cmpi eq, %n, %m : i64
  cf.cond_br %c0, ^exit, ^b1
^b1:
  %c1 = arith.cmpi eq, %n, %m : i64
  cf.cond_br %c1, ^exit, ^b2
^b2:
  %c2 = arith.cmpi eq, %n, %m : i64
  cf.cond_br %c2, ^exit, ^b3
^b3:
  %c3 = arith.cmpi eq, %n, %m : i64
  cf.cond_br %c3, ^exit, ^b4
^b4:
  %c4 = arith.cmpi eq, %n, %m : i64
  cf.cond_br %c4, ^exit, ^b5
^b5:
  %c5 = arith.cmpi eq, %n, %m : i64
  cf.cond_br %c5, ^exit, ^b6
^b6:
  %c6 = arith.cmpi eq, %n, %m : i64
  cf.cond_br %c6, ^exit, ^b7
^b7:
  %c7 = arith.cmpi eq, %n, %m : i64
  cf.cond_br %c7, ^exit, ^b8
^b8:
  %c8 = arith.cmpi eq, %n, %m : i64
  cf.cond_br %c8, ^exit, ^b9
^b9:
  %c9 = arith.cmpi eq, %n, %m : i64
  cf.cond_br %c9, ^exit, ^b10
^b10:
  %c10 = arith.cmpi eq, %n, %m : i64
  cf.cond_br %c10, ^exit, ^b11
^b11:
  %c11 = arith.cmpi eq, %n, %m : i64
  cf.cond_br %c11, ^exit, ^exit
^exit:
  return
}
