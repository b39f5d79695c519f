// RUN: keelback opt %s --print-alias | FileCheck %s

!v = !kern.array<int64[::1]>

kern.global "tile" shared size 64 alignment 8

// CHECK-LABEL: @kernel
func.func @kernel(%a: !v, %b: !v, %own: !v, %i: i64, %c: i1) attributes {kern.kernel, kern.facts = {apart = [2]}} {
  %c1 = arith.constant 1 : i64
  %c8 = arith.constant 8 : i64
  %next = arith.addi %i, %c1 : i64
  // CHECK: {access = 0 : i64, alias = [], object = "argument 0"}
  %x = kern.load %a[%i] : i64
  // CHECK: {access = 1 : i64, alias = ["must 0"], object = "argument 0"}
  kern.store %a[%i] = %x : i64
  // CHECK: {access = 2 : i64, alias = [], object = "argument 0"}
  kern.store %a[%next] = %x : i64
  // CHECK: {access = 3 : i64, alias = ["may 0", "may 1", "may 2"], object = "argument 1"}
  kern.store %b[%i] = %x : i64
  %start = kern.address %own[%i]
  %slice = kern.view %start[%c8] : !v
  %same = arith.select %c, %own, %slice : !v
  // CHECK: {access = 4 : i64, alias = [], object = "argument 2"}
  kern.store %same[%i] = %x : i64
  %data = kern.address_of @tile
  %tile = kern.view %data[%c8] : !v
  // CHECK: {access = 5 : i64, alias = [], object = "@tile"}
  kern.store %tile[%i] = %x : i64
  %either = arith.select %c, %own, %tile : !v
  // CHECK: alias = ["may 0", "may 1", "may 2", "may 3", "may 4", "may 5"], object = "unknown"}
  kern.store %either[%i] = %x : i64
  return
}

// A device function may be given the shared array, and a stride may be 0.
// CHECK-LABEL: @device
func.func @device(%a: !kern.array<int64[:]>, %x: i64) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c8 = arith.constant 8 : i64
  %data = kern.address_of @tile
  %tile = kern.view %data[%c8] : !v
  kern.store %a[%c0] = %x : i64
  // CHECK: {access = 1 : i64, alias = ["may 0"]
  kern.store %a[%c1] = %x : i64
  // CHECK: {access = 2 : i64, alias = ["may 0", "may 1"]
  kern.store %tile[%c0] = %x : i64
  return
}
