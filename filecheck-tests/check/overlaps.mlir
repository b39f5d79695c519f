// RUN: keelback opt %s --target cpu --check-threads | FileCheck %s --check-prefixes=CHECK,OVERLAP
// RUN: keelback opt %s --target cpu --check-threads=overlaps=false | FileCheck %s

// Only an overlap lets a read of `x` race with a write to `y`.
// CHECK: kern.store
// CHECK-NOT: call @__keelback_check_global
// OVERLAP: call @__keelback_check_global
// CHECK: func.func private
func.func @copy(%x: !kern.array<float32[::1]>, %y: !kern.array<float32[::1]>, %i: i64)
    attributes {kern.checked, kern.kernel, kern.signature = !py.signature<void(float32[::1], float32[::1], int64)>} {
  %value = kern.load %x[%i] : f32
  kern.store %y[%i] = %value : f32
  return
}
