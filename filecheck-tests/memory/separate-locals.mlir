// RUN: keelback opt %s --split-input-file --verify-diagnostics --separate-locals | FileCheck %s

!v = !kern.array<int64[::1]>

// CHECK-LABEL: @scratch
func.func @scratch(%again: i1, %i: i64) {
  // CHECK-NOT: kern.local
  // CHECK: ^iteration:
  // CHECK-NEXT: kern.local size 8 alignment 16
  // CHECK-NOT: kern.local
  %one = arith.constant 1 : i64
  cf.br ^iteration
^iteration:
  %data = kern.local size 8 alignment 16
  %fresh = kern.view %data[%one] : !v
  kern.store %fresh[%i] = %i : i64
  cf.cond_br %again, ^iteration, ^done(%fresh : !v)
^done(%last: !v):
  %item = kern.load %last[%i] : i64
  return
}

// CHECK-LABEL: @one_name
func.func @one_name(%again: i1, %i: i64) {
  // CHECK: ^iteration(%[[ELEMENT:.*]]: i64):
  // CHECK-NEXT: %[[HOME:.*]] = kern.local size 8 alignment 16
  // CHECK: %last = kern.view %[[HOME]]
  // CHECK: kern.store %last[%{{.*}}] = %[[ELEMENT]]
  // CHECK: %[[NEXT:.*]] = kern.load %fresh
  // CHECK-NEXT: cf.br ^iteration(%[[NEXT]] : i64)
  %one = arith.constant 1 : i64
  %start = kern.local size 8 alignment 16
  %first = kern.view %start[%one] : !v
  cf.br ^iteration(%first : !v)
^iteration(%last: !v):
  %data = kern.local size 8 alignment 16
  %fresh = kern.view %data[%one] : !v
  %item = kern.load %last[%i] : i64
  kern.store %fresh[%i] = %item : i64
  cf.cond_br %again, ^iteration(%fresh : !v), ^done
^done:
  return
}

// A store through one name must show through the other, so nothing is copied.
// CHECK-LABEL: @two_names
func.func @two_names(%again: i1, %i: i64, %given: !v) {
  // CHECK: %[[POOL:.*]] = kern.local size 48 alignment 16
  // CHECK: ^iteration(%last: !kern.array<int64[::1]>, %same: !kern.array<int64[::1]>):
  // CHECK-NOT: kern.local
  // CHECK: %data = kern.offset %[[POOL]]
  %one = arith.constant 1 : i64
  cf.br ^iteration(%given, %given : !v, !v)
^iteration(%last: !v, %same: !v):
  // expected-remark @below {{cannot stay in registers}}
  %data = kern.local size 8 alignment 16
  %fresh = kern.view %data[%one] : !v
  kern.store %same[%i] = %i : i64
  %item = kern.load %last[%i] : i64
  cf.cond_br %again, ^iteration(%fresh, %fresh : !v, !v), ^done
^done:
  return
}

// -----

// CHECK-NOT: @make
func.func private @make() -> !llvm.ptr attributes {kern.inline = "never"} {
  %data = kern.local size 8 alignment 16
  return %data : !llvm.ptr
}

// It returns only what it is given.
// CHECK: func.func private @first
func.func private @first(%given: !llvm.ptr, %other: !llvm.ptr) -> !llvm.ptr {
  %own = kern.local size 8 alignment 16
  %same = func.call @first(%given, %own) : (!llvm.ptr, !llvm.ptr) -> !llvm.ptr
  return %given : !llvm.ptr
}

// CHECK-LABEL: @twice
func.func @twice() {
  // CHECK-COUNT-2: kern.local
  // CHECK-NEXT: call @first
  %a = func.call @make() : () -> !llvm.ptr
  %b = func.call @make() : () -> !llvm.ptr
  %c = func.call @first(%a, %b) : (!llvm.ptr, !llvm.ptr) -> !llvm.ptr
  return
}

// -----

func.func private @recursive() -> !llvm.ptr {
  %inner = func.call @recursive() : () -> !llvm.ptr
  %data = kern.local size 8 alignment 16
  // expected-error @below {{a recursive function cannot return a local array}}
  return %data : !llvm.ptr
}
