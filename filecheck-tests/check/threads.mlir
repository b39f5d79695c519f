// RUN: keelback opt %s --target cpu --check-threads --split-input-file | FileCheck %s
// RUN: keelback opt %s --target cuda --check-threads --split-input-file 2>&1 | FileCheck %s --check-prefix=CUDA

// CUDA: warning: on cuda, only indices and exceptions are checked
// CUDA-NOT: __keelback_check

// CHECK: kern.global "keelback_check" shared
// CHECK-LABEL: func.func @checked
// CHECK: call @__keelback_check_enter
// Nothing writes global memory, so a load from it needs no check.
// CHECK-NOT: call
// CHECK: kern.load %x
// CHECK: call @__keelback_check_write
// CHECK: kern.store %tile
// CHECK: call @__keelback_check_arrive(
// CHECK: kern.barrier
// CHECK-NEXT: call @__keelback_check_depart(
// CHECK: cf.cond_br
// CHECK: kern.load %tile
// CHECK-NEXT: return
// CHECK: call @__keelback_check_read
// CHECK: kern.raise
kern.global "tile" shared size 128 alignment 4
func.func @checked(%x: !kern.array<float32[::1]>, %i: i64)
    attributes {kern.checked, kern.kernel, kern.signature = !py.signature<void(float32[::1], int64)>} {
  %size = arith.constant 32 : i64
  %data = kern.address_of @tile
  %tile = kern.view %data[%size] : !kern.array<float32[::1]>
  %0 = kern.load %x[%i] : f32
  kern.store %tile[%i] = %0 : f32
  kern.barrier
  %1 = kern.load %tile[%i] : f32
  return
}

// -----

// CHECK-LABEL: func.func @unchecked
// CHECK-NEXT: kern.barrier
// CHECK-NEXT: kern.barrier
// CHECK-NEXT: return
func.func @unchecked() attributes {kern.kernel, kern.signature = !py.signature<void()>} {
  kern.barrier
  kern.barrier
  return
}

// -----

// With no shared memory and one barrier, nothing can go wrong.
// CHECK-LABEL: func.func @nothing_to_check
// CHECK-NEXT: kern.barrier
// CHECK-NEXT: return
func.func @nothing_to_check() attributes {kern.checked, kern.kernel, kern.signature = !py.signature<void()>} {
  kern.barrier
  return
}

// -----

// A load from an argument that is never written is checked only if that overlaps one that is. A local array is not.
// CHECK-LABEL: func.func @global
// CHECK-COUNT-2: call @__keelback_check_argument
// CHECK: cf.cond_br
// CHECK-NOT: call
// CHECK: kern.load %x
// CHECK-NOT: call
// CHECK: kern.store %own
// CHECK: call @__keelback_check_global
// CHECK: kern.store %out
// CHECK-COUNT-1: call @__keelback_check_global
func.func @global(%x: !kern.array<float32[::1]>, %out: !kern.array<float32[:]>, %i: i64)
    attributes {kern.checked, kern.kernel, kern.signature = !py.signature<void(float32[::1], float32[:], int64)>} {
  %size = arith.constant 4 : i64
  %data = kern.local size 16 alignment 4
  %own = kern.view %data[%size] : !kern.array<float32[::1]>
  %0 = kern.load %x[%i] : f32
  kern.store %own[%i] = %0 : f32
  kern.store %out[%i] = %0 : f32
  return
}
