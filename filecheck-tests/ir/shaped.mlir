// MLIR reads what we print as the same module, whichever form either of us is given.
// RUN: mlir-opt %s -o %t.theirs
// RUN: keelback opt %s | mlir-opt | diff - %t.theirs
// RUN: keelback opt %s --mlir-print-op-generic | mlir-opt | diff - %t.theirs
// RUN: mlir-opt %s --mlir-print-op-generic | keelback opt | mlir-opt | diff - %t.theirs
// RUN: keelback opt %s --canonicalize --cse --sccp | FileCheck %s

// Equal ops merge, and no pattern for scalars applies.
// CHECK-LABEL: func.func @vectors(%a: vector<4xi32>, %b: vector<2x[4]xf32>)
// CHECK-NEXT:    %sum = arith.addi %a, %a : vector<4xi32>
// CHECK-NEXT:    %zero = arith.subi %sum, %sum : vector<4xi32>
// CHECK-NEXT:    %less = arith.cmpi slt, %zero, %a : vector<4xi32>
// CHECK-NEXT:    %least = arith.select %less, %zero, %a : vector<4xi1>, vector<4xi32>
// CHECK-NEXT:    %nan = math.isnan %b : vector<2x[4]xf32>
// CHECK-NEXT:    return
func.func @vectors(%a: vector<4 x i32>, %b: vector<2x[4]xf32>) -> (vector<4xi32>, vector<2x[4]xi1>) {
  %sum = arith.addi %a, %a : vector<4xi32>
  %same = arith.addi %a, %a : vector<4xi32>
  %zero = arith.subi %sum, %same : vector<4xi32>
  %less = arith.cmpi slt, %zero, %a : vector<4xi32>
  %least = arith.select %less, %zero, %a : vector<4xi1>, vector<4xi32>
  %unused = math.sqrt %b fastmath<afn> : vector<2x[4]xf32>
  %nan = math.isnan %b : vector<2x[4]xf32>
  return %least, %nan : vector<4xi32>, vector<2x[4]xi1>
}

// CHECK-LABEL: func.func @tensors
// CHECK:         arith.constant dense<"0x05000900"> : tensor<2xi16>
// CHECK:         arith.constant dense_resource<weights> : tensor<2xi16>
func.func @tensors(%x: tensor<?x0xf32, "sparse">) -> (tensor<2xindex>, tensor<?x0xi1, "sparse">) {
  %bytes = arith.constant dense<"0x05000900"> : tensor<2xi16>
  %blob = arith.constant dense_resource<weights> : tensor<2xi16>
  %product = arith.muli %bytes, %blob : tensor<2xi16>
  %indices = arith.index_castui %product : tensor<2xi16> to tensor<2xindex>
  %equal = arith.cmpf oeq, %x, %x : tensor<?x0xf32, "sparse">
  return %indices, %equal : tensor<2xindex>, tensor<?x0xi1, "sparse">
}

// CHECK-LABEL: func.func @unusual_numbers
// CHECK:         arith.extf %small : f8E5M2 to f32
// CHECK:         arith.extf %single : f32 to f64
func.func @unusual_numbers(%small: f8E5M2, %n: i128) -> (f64, f128, i128) {
  %single = arith.extf %small : f8E5M2 to f32
  %double = arith.extf %single : f32 to f64
  %quad = arith.constant 1.5 : f128
  %square = arith.mulf %quad, %quad : f128
  %large = arith.constant 18446744073709551616 : i128
  %sum = arith.addi %large, %n : i128
  return %double, %square, %sum : f64, f128, i128
}

func.func @one_type_two_spellings(%m: memref<4 x f32, affine_map<(i) -> (i)>, 0>) -> memref<4xf32> {
  builtin.module {
  }
  return %m : memref<4xf32>
}

// CHECK: weights: "0x020000000100FFFF"
{-#
  dialect_resources: {builtin: {weights: "0x020000000100FFFF"}}
#-}
