// RUN: keelback opt %s --print-dataflow | FileCheck %s

!v = !kern.array<int64[::1]>

// CHECK-LABEL: @kernel
func.func @kernel(%a: !v, %b: !v, %n: i64, %x: i64, %c: i1) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  // CHECK: %first = {{.*}} {from = [0], written = []}
  %first = kern.load %a[%c0] : i64
  %sum = scf.for %i = %c0 to %n step %c1 iter_args(%total = %c0) -> (i64) : i64 {
    // CHECK: %again = {{.*}} {from = [0], written = ["argument 1"]}
    %again = kern.load %a[%i] : i64
    scf.if %c {
      kern.store %b[%i] = %x : i64
    }
    // CHECK: %more = {{.*}} {from = [3]}
    %more = arith.addi %total, %x : i64
    scf.yield %more : i64
  }
  kern.barrier
  // CHECK: %last = {{.*}} {from = [1, 3], written = []}
  %last = kern.load %b[%sum] : i64
  return
}
