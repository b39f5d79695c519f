// REQUIRES: z3
// RUN: extended prove %s --pass find-rotations,canonicalize,lower-rotations | FileCheck %s

// The op states its formula, so the rewrites to it, of it and from it are proved.
// CHECK:      find-rotations  1 proved
// CHECK-NEXT: join-rotations  1 proved
// CHECK-NEXT: lower-rotations 1 proved
func.func @rotations(%x: i64) -> i64 {
  %left = arith.constant 13 : i64
  %right = arith.constant 51 : i64
  %high = arith.shli %x, %left : i64
  %low = arith.shrui %x, %right : i64
  %once = arith.ori %high, %low : i64
  %twice = bits.rotate %once by 60
  return %twice : i64
}
