// RUN: keelback opt %s --mark-arrays | FileCheck %s

!v = !kern.array<int32[::1]>

// Arrays that are only read may overlap each other.
// CHECK-LABEL: @apart
// CHECK-SAME: kern.distinct = [0, 1, 2]
// CHECK-SAME: kern.unwritten = [0, 1]
func.func @apart(%a: !v, %b: !v, %out: !v, %i: i64) attributes {kern.facts = {apart = [2]}} {
  %item = kern.load %a[%i] : i32
  kern.store %out[%i] = %item : i32
  return
}

// CHECK-LABEL: @overlapping
// CHECK-SAME: kern.distinct = [1]
// CHECK-SAME: kern.unwritten = [1]
func.func @overlapping(%a: !v, %b: !v, %out: !v, %i: i64) attributes {kern.facts = {apart = [1]}} {
  %item = kern.load %a[%i] : i32
  kern.store %out[%i] = %item : i32
  return
}

// Other threads change the array during the barrier.
// CHECK-LABEL: @barrier
// CHECK-SAME: kern.distinct = [0]
func.func @barrier(%a: !v, %out: !v, %i: i64) attributes {kern.facts = {apart = [0, 1]}} {
  %item = kern.load %a[%i] : i32
  kern.store %out[%i] = %item : i32
  kern.barrier
  return
}

// CHECK-LABEL: @chosen
// CHECK-SAME: kern.unwritten = []
func.func @chosen(%a: !v, %b: !v, %first: i1, %i: i64, %item: i32) attributes {kern.facts = {apart = [0, 1]}} {
  cf.cond_br %first, ^write(%a : !v), ^write(%b : !v)
^write(%either: !v):
  kern.store %either[%i] = %item : i32
  return
}

// CHECK-LABEL: @fence
// CHECK-NOT: kern.unwritten
func.func @fence(%flag: !v, %i: i64) attributes {kern.facts = {apart = [0]}} {
  kern.fence system
  %item = kern.load %flag[%i] : i32
  return
}
