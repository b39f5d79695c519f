// RUN: keelback opt %s --canonicalize | FileCheck %s
// NOTE: `--bless` wrote the checks in this file.

// CHECK-LABEL: func.func @constants_are_shared(%c: i1, %x: i32) -> i32 {
// CHECK-NEXT:    %six = arith.constant 6 : i32
// CHECK-NEXT:    %left = arith.muli %x, %six : i32
// CHECK-NEXT:    %right = arith.xori %left, %six : i32
// CHECK-NEXT:    return %right : i32
// CHECK-NEXT:  }
func.func @constants_are_shared(%c: i1, %x: i32) -> i32 {
  %two = arith.constant 2 : i32
  %three = arith.constant 3 : i32
  %six = arith.muli %two, %three : i32
  %left = arith.muli %six, %x : i32
  %again = arith.constant 6 : i32
  %right = arith.xori %left, %again : i32
  return %right : i32
}

// CHECK-LABEL: func.func @offsets(%x: i8) -> (i8, i8, i8) {
// CHECK-NEXT:    %c101_i8 = arith.constant 101 : i8
// CHECK-NEXT:    %cm56_i8 = arith.constant -56 : i8
// CHECK-NEXT:    %cm99_i8 = arith.constant -99 : i8
// CHECK-NEXT:    %keeps_nsw = arith.addi %x, %c101_i8 overflow<nsw> : i8
// CHECK-NEXT:    %loses_nsw = arith.addi %x, %cm56_i8 : i8
// CHECK-NEXT:    %negated = arith.subi %cm99_i8, %x : i8
// CHECK-NEXT:    return %keeps_nsw, %loses_nsw, %negated : i8, i8, i8
// CHECK-NEXT:  }
func.func @offsets(%x: i8) -> (i8, i8, i8) {
  %c100 = arith.constant 100 : i8
  %c1 = arith.constant 1 : i8
  %first = arith.addi %x, %c100 overflow<nsw> : i8
  %keeps_nsw = arith.addi %first, %c1 overflow<nsw> : i8
  %loses_nsw = arith.addi %first, %c100 overflow<nsw> : i8
  %negated = arith.subi %c1, %first : i8
  return %keeps_nsw, %loses_nsw, %negated : i8, i8, i8
}

// CHECK-LABEL: func.func @cancelling(%x: i32, %y: i32) -> (i32, i32, i32, i32, i32) {
// CHECK-NEXT:    %is_zero = arith.constant 0 : i32
// CHECK-NEXT:    %difference = arith.subi %x, %y : i32
// CHECK-NEXT:    %is_minus_y = arith.subi %is_zero, %y : i32
// CHECK-NEXT:    return %x, %y, %is_zero, %difference, %is_minus_y : i32, i32, i32, i32, i32
// CHECK-NEXT:  }
func.func @cancelling(%x: i32, %y: i32) -> (i32, i32, i32, i32, i32) {
  %sum = arith.addi %x, %y : i32
  %is_x = arith.subi %sum, %y : i32
  %mixed = arith.xori %x, %y : i32
  %is_y = arith.xori %x, %mixed : i32
  %all = arith.constant -1 : i32
  %not = arith.xori %x, %all : i32
  %is_zero = arith.andi %x, %not : i32
  %minus = arith.muli %y, %all : i32
  %difference = arith.addi %x, %minus : i32
  %is_minus_y = arith.subi %difference, %x : i32
  return %is_x, %is_y, %is_zero, %difference, %is_minus_y : i32, i32, i32, i32, i32
}

// CHECK-LABEL: func.func @casts(%x: i8, %f: f32) -> (i64, i16, i8, f64, f32) {
// CHECK-NEXT:    %wider = arith.extui %x : i8 to i64
// CHECK-NEXT:    %middle = arith.extui %x : i8 to i16
// CHECK-NEXT:    %real = arith.uitofp %x : i8 to f64
// CHECK-NEXT:    return %wider, %middle, %x, %real, %f : i64, i16, i8, f64, f32
// CHECK-NEXT:  }
func.func @casts(%x: i8, %f: f32) -> (i64, i16, i8, f64, f32) {
  %wide = arith.extui %x : i8 to i32
  %wider = arith.extsi %wide : i32 to i64
  %middle = arith.trunci %wider : i64 to i16
  %back = arith.trunci %wide : i32 to i8
  %real = arith.sitofp %wide : i32 to f64
  %double = arith.extf %f : f32 to f64
  %single = arith.truncf %double : f64 to f32
  return %wider, %middle, %back, %real, %single : i64, i16, i8, f64, f32
}

// CHECK-LABEL: func.func @lossy_casts_stay(%x: i64, %f: f64) -> (i64, f64, f16) {
// CHECK-NEXT:    %narrow = arith.trunci %x : i64 to i32
// CHECK-NEXT:    %wide = arith.extsi %narrow : i32 to i64
// CHECK-NEXT:    %single = arith.truncf %f fastmath<contract> : f64 to f32
// CHECK-NEXT:    %double = arith.extf %single fastmath<contract> : f32 to f64
// CHECK-NEXT:    %half = arith.truncf %single : f32 to f16
// CHECK-NEXT:    return %wide, %double, %half : i64, f64, f16
// CHECK-NEXT:  }
func.func @lossy_casts_stay(%x: i64, %f: f64) -> (i64, f64, f16) {
  %narrow = arith.trunci %x : i64 to i32
  %wide = arith.extsi %narrow : i32 to i64
  %single = arith.truncf %f fastmath<contract> : f64 to f32
  %double = arith.extf %single fastmath<contract> : f32 to f64
  %half = arith.truncf %single : f32 to f16
  return %wide, %double, %half : i64, f64, f16
}

// CHECK-LABEL: func.func @comparisons(%x: i32, %f: f32, %g: f32, %p: i1, %q: i1) -> (i1, i1, i1, i1, i1) {
// CHECK-NEXT:    %zero = arith.constant 0 : i32
// CHECK-NEXT:    %never = arith.constant false
// CHECK-NEXT:    %[[V0:[a-zA-Z0-9_.$]+]] = arith.constant true
// CHECK-NEXT:    %mirrored = arith.cmpi sgt, %x, %zero : i32
// CHECK-NEXT:    %not_less = arith.cmpf uge, %f, %g : f32
// CHECK-NEXT:    %p_andi_q = arith.andi %p, %q : i1
// CHECK-NEXT:    %not_p = arith.xori %p, %[[V0]] : i1
// CHECK-NEXT:    return %mirrored, %never, %not_less, %p_andi_q, %not_p : i1, i1, i1, i1, i1
// CHECK-NEXT:  }
func.func @comparisons(%x: i32, %f: f32, %g: f32, %p: i1, %q: i1) -> (i1, i1, i1, i1, i1) {
  %zero = arith.constant 0 : i32
  %true = arith.constant true
  %mirrored = arith.cmpi slt, %zero, %x : i32
  %never = arith.cmpi ult, %x, %zero : i32
  %less = arith.cmpf olt, %f, %g : f32
  %not_less = arith.xori %less, %true : i1
  %wide_p = arith.extui %p : i1 to i32
  %wide_q = arith.extui %q : i1 to i32
  %wide_both = arith.andi %wide_p, %wide_q : i32
  %both = arith.cmpi ne, %wide_both, %zero : i32
  %not_p = arith.cmpi eq, %wide_p, %zero : i32
  return %mirrored, %never, %not_less, %both, %not_p : i1, i1, i1, i1, i1
}

// CHECK-LABEL: func.func @selects(%c: i1, %x: i32, %y: i32, %z: i32) -> (i32, i32, i32) {
// CHECK-NEXT:    %outer = arith.select %c, %x, %z : i32
// CHECK-NEXT:    %flag = arith.extui %c : i1 to i32
// CHECK-NEXT:    return %outer, %flag, %y : i32, i32, i32
// CHECK-NEXT:  }
func.func @selects(%c: i1, %x: i32, %y: i32, %z: i32) -> (i32, i32, i32) {
  %true = arith.constant true
  %not = arith.xori %c, %true : i1
  %inner = arith.select %c, %x, %y : i32
  %outer = arith.select %not, %z, %inner : i32
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %flag = arith.select %c, %one, %zero : i32
  %equal = arith.cmpi eq, %x, %y : i32
  %is_y = arith.select %equal, %x, %y : i32
  return %outer, %flag, %is_y : i32, i32, i32
}

// CHECK-LABEL: func.func @exact_float_identities(%x: f32, %y: f32) -> (f32, f32, f32) {
// CHECK-NEXT:    %product = arith.mulf %x, %y : f32
// CHECK-NEXT:    return %x, %x, %product : f32, f32, f32
// CHECK-NEXT:  }
func.func @exact_float_identities(%x: f32, %y: f32) -> (f32, f32, f32) {
  %one = arith.constant 1.0 : f32
  %minus_zero = arith.constant -0.0 : f32
  %times = arith.mulf %one, %x : f32
  %plus = arith.addf %x, %minus_zero : f32
  %a = arith.negf %x : f32
  %b = arith.negf %y : f32
  %product = arith.mulf %a, %b : f32
  return %times, %plus, %product : f32, f32, f32
}

// CHECK-LABEL: func.func @inexact_float_identities_stay(%x: f32) -> (f32, f32, f32, f32, i1, f32) {
// CHECK-NEXT:    %zero = arith.constant 0.000000e+00 : f32
// CHECK-NEXT:    %tenth = arith.constant 1.000000e-01 : f32
// CHECK-NEXT:    %plus = arith.addf %x, %zero : f32
// CHECK-NEXT:    %times = arith.mulf %x, %zero : f32
// CHECK-NEXT:    %minus = arith.subf %x, %x : f32
// CHECK-NEXT:    %once = arith.addf %x, %tenth : f32
// CHECK-NEXT:    %twice = arith.addf %once, %tenth : f32
// CHECK-NEXT:    %equal = arith.cmpf oeq, %x, %x : f32
// CHECK-NEXT:    %sine = math.sin %tenth : f32
// CHECK-NEXT:    return %plus, %times, %minus, %twice, %equal, %sine : f32, f32, f32, f32, i1, f32
// CHECK-NEXT:  }
func.func @inexact_float_identities_stay(%x: f32) -> (f32, f32, f32, f32, i1, f32) {
  %zero = arith.constant 0.0 : f32
  %tenth = arith.constant 0.1 : f32
  %plus = arith.addf %x, %zero : f32
  %times = arith.mulf %x, %zero : f32
  %minus = arith.subf %x, %x : f32
  %once = arith.addf %x, %tenth : f32
  %twice = arith.addf %once, %tenth : f32
  %equal = arith.cmpf oeq, %x, %x : f32
  %sine = math.sin %tenth : f32
  return %plus, %times, %minus, %twice, %equal, %sine : f32, f32, f32, f32, i1, f32
}

// CHECK-LABEL: func.func @undefined_stays() -> (i8, i8, i8, i8, f32) {
// CHECK-NEXT:    %least = arith.constant -128 : i8
// CHECK-NEXT:    %minus_one = arith.constant -1 : i8
// CHECK-NEXT:    %zero = arith.constant 0 : i8
// CHECK-NEXT:    %large = arith.constant 3.001000e+02 : f64
// CHECK-NEXT:    %by_zero = arith.divsi %least, %zero : i8
// CHECK-NEXT:    %overflow = arith.divsi %least, %minus_one : i8
// CHECK-NEXT:    %shifted = arith.shli %least, %least : i8
// CHECK-NEXT:    %whole = arith.fptosi %large : f64 to i8
// CHECK-NEXT:    %directed = arith.truncf %large downward : f64 to f32
// CHECK-NEXT:    return %by_zero, %overflow, %shifted, %whole, %directed : i8, i8, i8, i8, f32
// CHECK-NEXT:  }
func.func @undefined_stays() -> (i8, i8, i8, i8, f32) {
  %least = arith.constant -128 : i8
  %minus_one = arith.constant -1 : i8
  %zero = arith.constant 0 : i8
  %large = arith.constant 300.1 : f64
  %by_zero = arith.divsi %least, %zero : i8
  %overflow = arith.divsi %least, %minus_one : i8
  %shifted = arith.shli %least, %least : i8
  %whole = arith.fptosi %large : f64 to i8
  %directed = arith.truncf %large downward : f64 to f32
  return %by_zero, %overflow, %shifted, %whole, %directed : i8, i8, i8, i8, f32
}
