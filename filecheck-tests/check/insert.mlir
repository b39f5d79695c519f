// Checks go on IR that has been through any passes, structured loops included.

// RUN: keelback opt %s --target cpu --insert-checks | FileCheck %s
// RUN: keelback opt %s --target cpu --insert-checks --insert-checks | FileCheck %s
// RUN: keelback run %s --target cpu --grid 1 --block 2
// RUN: not keelback run %s --check --grid 1 --block 2 2>&1 | FileCheck %s --check-prefix=FOUND

// CHECK: kern.checked
// CHECK-NOT: scf.for
// CHECK: call @__keelback_check_write
// CHECK-NOT: call @__keelback_check_write
// CHECK: IndexError
// FOUND: shared-memory race
kern.global "cell" shared size 8 alignment 8
func.func @count() attributes {kern.kernel, kern.signature = !py.signature<void()>} {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %three = arith.constant 3 : i64
  %data = kern.address_of @cell
  %x = kern.view %data[%one] : !kern.array<int64[::1]>
  scf.for %i = %zero to %three step %one : i64 {
    kern.store %x[%zero] = %i : i64
  }
  return
}
