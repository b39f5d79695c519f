// REQUIRES: z3
// An op from outside is held to the formula that it states.
// RUN: env PLANT=wrong-fold not keelback-test prove %s --pass fold | FileCheck %s
// RUN: env PLANT=wrong-fold not keelback-test prove %s --ranges | FileCheck %s --check-prefix=RANGE

// CHECK: error: the fold of planted.xor in pass 'canonicalize' is refuted
// CHECK: - %r = planted.xor %low, %y : i8
// CHECK: + %low

// RANGE: error: the range of planted.xor is refuted
// RANGE: %low = {{[0-7]}}, of [0, 7]
// RANGE: it gives {{-?[0-9]+}}, not one of [0, 7].
func.func @f(%x: i8, %y: i8) -> i8 {
  %seven = arith.constant 7 : i8
  %low = arith.andi %x, %seven : i8
  %r = planted.xor %low, %y : i8
  return %r : i8
}
