// RUN: keelback opt %s --split-input-file --lower-atomics | FileCheck %s --implicit-check-not=kern.atomic
// RUN: keelback opt %s --split-input-file --lower-atomics --target cpu | FileCheck %s --check-prefix=CPU

// CHECK-LABEL: @integers
// CHECK:      %[[P:.*]] = kern.address %a[%i]
// CHECK-NEXT: "llvm.atomicrmw"(%[[P]], %x) <{bin_op = 9 : i64, ordering = 2 : i64}>
// CHECK:      "llvm.cmpxchg"(%{{.*}}, %old, %x) {{.*}} syncscope = "device"
// CHECK:      kern.load
// CPU:        "llvm.atomicrmw"{{.*}} ordering = 7
func.func @integers(%a: !kern.array<uint32[::1]>, %i: i64, %x: i32) -> i32 {
  %old = kern.atomic max %a[%i], %x : i32
  %seen = kern.compare_and_swap %a[%i], %old, %x : i32
  %now = kern.load %a[%i] : i32
  return %now : i32
}

// CHECK-LABEL: @floats
// CHECK:      %[[MINUS:.*]] = arith.negf %x
// CHECK-NEXT: "llvm.atomicrmw"(%{{.*}}, %[[MINUS]]) <{bin_op = 11
// CHECK:      call @keelback_reduce_nanmin_f32
// CHECK:      func.func private @keelback_reduce_nanmin_f32
// CHECK:      syncscope = "block"
// CHECK:      arith.cmpf ogt
// CHECK:      arith.cmpf uno
// CHECK:      llvm.cmpxchg
func.func @floats(%a: !kern.array<float32[::1]>, %i: i64, %x: f32) {
  %0 = kern.atomic sub %a[%i], %x : f32
  %1 = kern.atomic nanmin %a[%i], %x : f32
  return
}

// -----

// CHECK-LABEL: @may_be_local
// CHECK:      call @keelback_atomic_anywhere_add_int32
// CHECK-NOT:  call
// CHECK:      llvm.atomicrmw
// CHECK:      return
// CHECK:      isspacep.local
// CPU-LABEL:  @may_be_local
// CPU-NOT:    isspacep
func.func @may_be_local(%a: !kern.array<int32[::1]>, %own: i1, %i: i64, %x: i32) {
  %data = kern.local size 16 alignment 16
  %local = kern.view %data[%i] : !kern.array<int32[::1]>
  cf.cond_br %own, ^either(%local : !kern.array<int32[::1]>), ^either(%a : !kern.array<int32[::1]>)
^either(%chosen: !kern.array<int32[::1]>):
  %0 = kern.atomic add %chosen[%i], %x : i32
  %1 = kern.atomic add %a[%i], %x : i32
  return
}
