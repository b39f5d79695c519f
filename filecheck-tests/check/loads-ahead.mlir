// RUN: keelback opt %s --target cpu --check-threads | FileCheck %s

// On a grid of its own, a kernel may load for threads that never use the value. Only its store is checked.
// CHECK-NOT: call @__keelback_check_global
// CHECK: kern.load %x
// CHECK: call @__keelback_check_global
// CHECK: kern.store %x
// CHECK-NOT: call @__keelback_check_global
func.func @rearranged(%x: !kern.array<float32[::1]>, %i: i64) attributes {
    kern.checked, kern.kernel, kern.signature = !py.signature<void(float32[::1], int64)>,
    kern.shape = {axes = [0, 1, 2], block = [256, 1, 1], grid = [8, 1, 1], merged = [1, 1, 1]}} {
  %value = kern.load %x[%i] : f32
  kern.store %x[%i] = %value : f32
  return
}
