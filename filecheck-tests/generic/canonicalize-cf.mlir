// RUN: keelback opt %s --canonicalize | FileCheck %s
// NOTE: `--bless` wrote the checks in this file.

// CHECK-LABEL: func.func private @left()
func.func private @left()
// CHECK-LABEL: func.func private @right()
func.func private @right()

// CHECK-LABEL: func.func @each_branch_decides_the_next(%x: i32, %y: i32) -> i32 {
// CHECK-NEXT:    return %y : i32
// CHECK-NEXT:  }
func.func @each_branch_decides_the_next(%x: i32, %y: i32) -> i32 {
  %true = arith.constant true
  %false = arith.constant false
  cf.cond_br %true, ^then, ^else
^then:
  cf.br ^join(%false : i1)
^else:
  call @right() : () -> ()
  cf.br ^join(%true : i1)
^join(%flag: i1):
  cf.cond_br %flag, ^exit(%x : i32), ^exit(%y : i32)
^exit(%result: i32):
  return %result : i32
}

// CHECK-LABEL: func.func @to_select(%c: i1, %x: i32, %y: i32) -> i32 {
// CHECK-NEXT:    %result_1 = arith.select %c, %x, %y : i32
// CHECK-NEXT:    return %result_1 : i32
// CHECK-NEXT:  }
func.func @to_select(%c: i1, %x: i32, %y: i32) -> i32 {
  cf.cond_br %c, ^then, ^else
^then:
  cf.br ^join(%x : i32)
^else:
  cf.br ^join(%y : i32)
^join(%result: i32):
  return %result : i32
}

// CHECK-LABEL: func.func @arrays_are_not_selected(%c: i1, %a: !kern.array<int8[:]>, %b: !kern.array<int8[:]>) -> i64 {
// CHECK-NEXT:    cf.cond_br %c, ^join(%a : !kern.array<int8[:]>), ^join(%b : !kern.array<int8[:]>)
// CHECK-NEXT:  ^join(%chosen: !kern.array<int8[:]>):
// CHECK-NEXT:    %length = kern.dim %chosen, 0
// CHECK-NEXT:    return %length : i64
// CHECK-NEXT:  }
func.func @arrays_are_not_selected(%c: i1, %a: !kern.array<int8[:]>, %b: !kern.array<int8[:]>) -> i64 {
  cf.cond_br %c, ^join(%a : !kern.array<int8[:]>), ^join(%b : !kern.array<int8[:]>)
^join(%chosen: !kern.array<int8[:]>):
  %length = kern.dim %chosen, 0
  return %length : i64
}

// CHECK-LABEL: func.func @on_not_and_known(%c: i1) -> i1 {
// CHECK-NEXT:    %true = arith.constant true
// CHECK-NEXT:    %false = arith.constant false
// CHECK-NEXT:    cf.cond_br %c, ^else, ^then
// CHECK-NEXT:  ^then:
// CHECK-NEXT:    call @left() : () -> ()
// CHECK-NEXT:    return %false : i1
// CHECK-NEXT:  ^else:
// CHECK-NEXT:    return %true : i1
// CHECK-NEXT:  }
func.func @on_not_and_known(%c: i1) -> i1 {
  %true = arith.constant true
  %not = arith.xori %c, %true : i1
  cf.cond_br %not, ^then, ^else
^then:
  call @left() : () -> ()
  return %c : i1
^else:
  return %c : i1
}

// CHECK-LABEL: func.func @short_circuit_is_threaded(%p: i1, %x: i32, %y: i32) {
// CHECK-NEXT:    cf.cond_br %p, ^second, ^done
// CHECK-NEXT:  ^second:
// CHECK-NEXT:    %q = arith.cmpi slt, %x, %y : i32
// CHECK-NEXT:    cf.cond_br %q, ^then, ^done
// CHECK-NEXT:  ^then:
// CHECK-NEXT:    call @left() : () -> ()
// CHECK-NEXT:    cf.br ^done
// CHECK-NEXT:  ^done:
// CHECK-NEXT:    return
// CHECK-NEXT:  }
func.func @short_circuit_is_threaded(%p: i1, %x: i32, %y: i32) {
  %false = arith.constant false
  cf.cond_br %p, ^second, ^join(%false : i1)
^second:
  %q = arith.cmpi slt, %x, %y : i32
  cf.br ^join(%q : i1)
^join(%both: i1):
  cf.cond_br %both, ^then, ^done
^then:
  call @left() : () -> ()
  cf.br ^done
^done:
  return
}

// CHECK-LABEL: func.func @loop_header_is_not_threaded(%x: i32, %y: i32) {
// CHECK-NEXT:    %true = arith.constant true
// CHECK-NEXT:    cf.br ^header(%true : i1)
// CHECK-NEXT:  ^header(%go: i1):
// CHECK-NEXT:    cf.cond_br %go, ^body, ^done
// CHECK-NEXT:  ^body:
// CHECK-NEXT:    call @left() : () -> ()
// CHECK-NEXT:    %again = arith.cmpi slt, %x, %y : i32
// CHECK-NEXT:    cf.br ^header(%again : i1)
// CHECK-NEXT:  ^done:
// CHECK-NEXT:    return
// CHECK-NEXT:  }
func.func @loop_header_is_not_threaded(%x: i32, %y: i32) {
  %true = arith.constant true
  cf.br ^header(%true : i1)
^header(%go: i1):
  cf.cond_br %go, ^body, ^done
^body:
  call @left() : () -> ()
  %again = arith.cmpi slt, %x, %y : i32
  cf.br ^header(%again : i1)
^done:
  return
}

// CHECK-LABEL: func.func @dead_loop(%x: i32) -> i32 {
// CHECK-NEXT:    return %x : i32
// CHECK-NEXT:  }
func.func @dead_loop(%x: i32) -> i32 {
  %false = arith.constant false
  %one = arith.constant 1 : i32
  cf.cond_br %false, ^loop(%x : i32), ^done
^loop(%i: i32):
  %next = arith.addi %i, %one : i32
  cf.br ^loop(%next : i32)
^done:
  return %x : i32
}

// CHECK-LABEL: func.func @endless_loop_stays() {
// CHECK-NEXT:    cf.br ^spin
// CHECK-NEXT:  ^spin:
// CHECK-NEXT:    cf.br ^spin
// CHECK-NEXT:  }
func.func @endless_loop_stays() {
  cf.br ^spin
^spin:
  cf.br ^spin
}
