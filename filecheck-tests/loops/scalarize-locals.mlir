// RUN: keelback opt %s --scalarize-locals | FileCheck %s

!v = !kern.array<float32[::1]>

// CHECK-LABEL: @carried
// CHECK-NOT:     {{kern.l|kern.store}}
// CHECK:         scf.for {{.*}} iter_args(%[[SUM:.*]] = %{{.*}}) -> (f32)
// CHECK-NEXT:      arith.addf %[[SUM]], %x
// CHECK-NOT:     {{kern.l|kern.store}}
func.func @carried(%x: f32, %n: i64) -> f32 attributes {kern.makes_arrays} {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c2 = arith.constant 2 : i64
  %local = kern.local size 8 alignment 16
  %a = kern.view %local[%c2] : !v
  %second = kern.address %a[%c1]
  %tail = kern.view %second[%c1] : !v
  scf.for %i = %c0 to %n step %c1 : i64 {
    %old = kern.load %a[%c1] : f32
    %new = arith.addf %old, %x : f32
    kern.store %tail[%c0] = %new : f32
  }
  %sum = kern.load %a[%c1] : f32
  return %sum : f32
}

// CHECK-LABEL: @indexed
// CHECK:         kern.load
func.func @indexed(%x: f32, %i: i64) -> f32 attributes {kern.makes_arrays} {
  %c1 = arith.constant 1 : i64
  %c2 = arith.constant 2 : i64
  %local = kern.local size 8 alignment 16
  %a = kern.view %local[%c2] : !v
  kern.store %a[%i] = %x : f32
  %found = kern.load %a[%c1] : f32
  return %found : f32
}

// CHECK-LABEL: @viewed_as_another_type
// CHECK:         kern.load
func.func @viewed_as_another_type(%x: f64) -> f32 attributes {kern.makes_arrays} {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c2 = arith.constant 2 : i64
  %local = kern.local size 8 alignment 16
  %whole = kern.view %local[%c1] : !kern.array<float64[::1]>
  %halves = kern.view %local[%c2] : !v
  kern.store %whole[%c0] = %x : f64
  %found = kern.load %halves[%c1] : f32
  return %found : f32
}

// CHECK-LABEL: @passed_on
// CHECK:         kern.load
func.func @passed_on() -> f32 attributes {kern.makes_arrays} {
  %c0 = arith.constant 0 : i64
  %c2 = arith.constant 2 : i64
  %local = kern.local size 8 alignment 16
  %a = kern.view %local[%c2] : !v
  func.call @fill(%a) : (!v) -> ()
  %found = kern.load %a[%c0] : f32
  return %found : f32
}

func.func private @fill(!v)
