// RUN: keelback opt %s --split-input-file --verify-diagnostics

func.func @f(%a: vector<4xf32>) {
  // expected-error @+1 {{must be an integer, but got 'vector<4xf32>'}}
  %0 = arith.addi %a, %a : vector<4xf32>
  return
}

// -----
func.func @f(%a: vector<4xi8>) {
  // expected-error @+1 {{requires one shape, but has 'vector<4xi8>' and 'vector<2xi32>'}}
  %0 = arith.extsi %a : vector<4xi8> to vector<2xi32>
  return
}

// -----
func.func @f(%a: tensor<4xi8>) {
  // expected-error @+1 {{needs a float in each element, but got 'tensor<4xi32>'}}
  %0 = arith.sitofp %a : tensor<4xi8> to tensor<4xi32>
  return
}

// -----
func.func @f(%a: vector<4xi32>) {
  // expected-error @+1 {{are cast incompatible}}
  %0 = arith.extsi %a : vector<4xi32> to vector<4xi8>
  return
}

// -----
// expected-error @+1 {{needs a 'value' of type 'vector<2xi8>'}}
%0 = "arith.constant"() <{value = dense<1> : vector<4xi8>}> : () -> vector<2xi8>

// -----
// expected-error @+1 {{expected 'x'}}
func.func private @f(vector<4>)

// -----
func.func @f(%flag: i8) {
  // expected-error @+1 {{has the case 256, which does not fit type 'i8'}}
  cf.switch %flag : i8, [default: ^end, 256: ^end]
^end:
  return
}

// -----
func.func @f(%flag: i8) {
  // expected-error @+1 {{needs 'case_values' with 1 values of type 'i8'}}
  "cf.switch"(%flag)[^end, ^end] <{case_operand_segments = array<i32: 0>, operandSegmentSizes = array<i32: 1, 0, 0>}> : (i8) -> ()
^end:
  return
}
