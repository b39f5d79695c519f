// An op from outside is hoisted, forwarded and folded by what it declares. No pass knows its name.
// RUN: extended opt %s --hoist-invariants --simplify-ranges --forward-loads | FileCheck %s
// RUN: extended opt %s --lower-bit-reads | FileCheck %s --check-prefix=LOWERED --implicit-check-not=bits.get

!v = !kern.array<int64[::1]>

// CHECK-LABEL: func.func @hoisted
// CHECK:         %bit = bits.get %words[%at]
// CHECK-NEXT:    scf.for
// CHECK-NEXT:      kern.store %out[%i] = %bit
// LOWERED:         kern.load %words
func.func @hoisted(%words: !v, %out: !v, %at: i64, %n: i64) attributes {kern.facts = {apart = [0, 1]}} {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  scf.for %i = %zero to %n step %one : i64 {
    %bit = bits.get %words[%at]
    kern.store %out[%i] = %bit : i64
  }
  return
}

// CHECK-LABEL: func.func @may_be_written
// CHECK:         scf.for
// CHECK-NEXT:      %bit = bits.get
func.func @may_be_written(%words: !v, %out: !v, %at: i64, %n: i64) {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  scf.for %i = %zero to %n step %one : i64 {
    %bit = bits.get %words[%at]
    kern.store %out[%i] = %bit : i64
  }
  return
}

// CHECK-LABEL: func.func @folded
// CHECK-DAG:     %[[TRUE:.*]] = arith.constant true
// CHECK-DAG:     %set = arith.cmpi
// CHECK:         return %[[TRUE]], %set
func.func @folded(%words: !v, %at: i64) -> (i1, i1) attributes {kern.facts = {}} {
  %zero = arith.constant 0 : i64
  %two = arith.constant 2 : i64
  %bit = bits.get %words[%at]
  %small = arith.cmpi slt, %bit, %two : i64
  %set = arith.cmpi sgt, %bit, %zero : i64
  return %small, %set : i1, i1
}

// CHECK-LABEL: func.func @forwarded
// CHECK:         return %first, %first
func.func @forwarded(%words: !v, %out: !v, %at: i64) -> (i64, i64) attributes {kern.facts = {apart = [0, 1]}} {
  %first = bits.get %words[%at]
  kern.store %out[%at] = %first : i64
  %second = bits.get %words[%at]
  return %first, %second : i64, i64
}
