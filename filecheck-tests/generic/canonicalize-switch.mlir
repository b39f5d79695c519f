// RUN: keelback opt %s --canonicalize | FileCheck %s
// RUN: mlir-opt %s -o %t.theirs
// RUN: keelback opt %s | mlir-opt | diff - %t.theirs
// RUN: keelback opt %s --mlir-print-op-generic | mlir-opt | diff - %t.theirs
// RUN: mlir-opt %s --mlir-print-op-generic | keelback opt | mlir-opt | diff - %t.theirs
// RUN: mlir-opt %s --mlir-print-op-generic --mlir-print-elementsattrs-with-hex-if-larger=1 | keelback opt | mlir-opt \
// RUN:   | diff - %t.theirs

// CHECK-LABEL: func.func @known_flag
// CHECK-NEXT:    return %b
func.func @known_flag(%a: i32, %b: i32) -> i32 {
  %flag = arith.constant -1 : i16
  cf.switch %flag : i16, [default: ^end(%a : i32), 1: ^end(%a : i32), 65535: ^end(%b : i32)]
^end(%x: i32):
  return %x : i32
}

// CHECK-LABEL: func.func @needless_cases
// CHECK-NEXT:    cf.switch %flag : i64, [
// CHECK-NEXT:      default: ^end(%a : i32),
// CHECK-NEXT:      -7: ^end(%b : i32)
// CHECK-NEXT:    ] {note}
func.func @needless_cases(%flag: i64, %a: i32, %b: i32) -> i32 {
  cf.switch %flag : i64, [default: ^end(%a : i32), 1: ^end(%a : i32), -7: ^end(%b : i32), 1: ^end(%b : i32)] {note}
^end(%x: i32):
  return %x : i32
}

// CHECK-LABEL: func.func @only_default
// CHECK-NEXT:    return
func.func @only_default(%flag: i32) {
  cf.switch %flag : i32, [default: ^end]
^end:
  return
}

// CHECK-LABEL: func.func @assertions
// CHECK-NOT:     "holds"
// CHECK:         cf.assert %false, "fails"
// CHECK-NEXT:    cf.assert %c, "unknown"
func.func @assertions(%c: i1) {
  %true = arith.constant true
  %false = arith.constant false
  cf.assert %true, "holds"
  cf.assert %false, "fails"
  cf.assert %c, "unknown"
  return
}

// CHECK-LABEL: func.func @unsigned_indices
// CHECK:         %[[KNOWN:.*]] = arith.constant 255 : index
// CHECK:         %narrow = arith.index_castui %i : index to i8
// CHECK:         %lossy = arith.index_castui %narrow : i8 to index
// CHECK:         return %[[KNOWN]], %n, %lossy, %poison
func.func @unsigned_indices(%n: i8, %i: index) -> (index, i8, index, i32) {
  %all = arith.constant -1 : i8
  %known = arith.index_castui %all : i8 to index
  %wide = arith.index_castui %n : i8 to index
  %back = arith.index_castui %wide : index to i8
  %narrow = arith.index_castui %i : index to i8
  %lossy = arith.index_castui %narrow : i8 to index
  %poison = ub.poison : i32
  return %known, %back, %lossy, %poison : index, i8, index, i32
}
