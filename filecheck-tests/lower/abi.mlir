// RUN: keelback opt %s --lower-external-calls --lower-abi --split-input-file --verify-diagnostics | FileCheck %s

// CHECK:      kern.launch = {entry = "cafu00e9", {{.*}} slots = 13
// CHECK:      func.func @cafu00e9(%{{[a-z0-9_]+}}: !llvm.ptr, %{{[a-z0-9_]+}}: !llvm.ptr, %{{[a-z0-9_]+}}: i64, %{{[a-z0-9_]+}}: i64,
// CHECK-SAME:   %a.data: !llvm.ptr {llvm.noalias}, %a.dim0: i64, %{{[a-z0-9_]+}}: i64, %[[FLAG:[a-z0-9_]+]]: i8, %[[HALF:[a-z0-9_]+]]: i16,
// CHECK-SAME:   %{{[a-z0-9_]+}}: !llvm.ptr, %value: f32, %[[THERE:[a-z0-9_]+]]: i8, %last: i64)
// CHECK-NEXT: %a = kern.view %a.data[%a.dim0]
// CHECK:      %flag = arith.cmpi ne, %[[FLAG]]
// CHECK:      %half = arith.bitcast %[[HALF]] : i16 to f16
// CHECK:      %there = arith.cmpi ne, %[[THERE]]
// CHECK:      call @_k_sin()
func.func @"café"(%a: !kern.array<float32[::1]>, %flag: i1, %half: f16, %there: i1, %value: f32, %last: i64) attributes {
  kern.kernel, kern.distinct = [0], kern.signature = !py.signature<void(float32[::1], boolean, float16, none, optional(float32), int64)>
} {
  func.call @sin() : () -> ()
  return
}
func.func private @sin() {
  return
}

// -----

// CHECK-LABEL: func.func @numba(
// CHECK-SAME:    %[[OUT:[a-z0-9_]+]]: !llvm.ptr, %x: i8 {llvm.signext}, %y: f64) -> i32
// CHECK-NEXT:  llvm.store %x, %[[OUT]]
// CHECK-NEXT:  arith.constant 8
// CHECK:       llvm.store %y
func.func @numba(%x: i8, %y: f64) -> (i8, f64) attributes {kern.abi = "numba", kern.signature = !py.signature<Tuple((int8, float64))(int8, float64)>} {
  return %x, %y : i8, f64
}

// -----

// CHECK-LABEL: func.func @c(%{{.*}}: i8 {llvm.zeroext}) -> (i8 {llvm.zeroext})
func.func @c(%x: i1) -> i1 attributes {kern.abi = "c", kern.signature = !py.signature<boolean(boolean)>} {
  return %x : i1
}

// -----

// CHECK:      externals = ["twice"]
// CHECK:      func.func private @twice(!llvm.ptr, f32) -> i32
// CHECK-NOT:  @unused
// CHECK:      %[[ROOM:.*]] = kern.local size 4
// CHECK-NEXT: call @twice(%[[ROOM]], %x)
// CHECK:      kern.raise #py.exception<"RuntimeError"
// CHECK:      %y = llvm.load %[[ROOM]]
func.func private @twice(f32) -> f32 attributes {kern.abi = "numba", kern.signature = !py.signature<float32(float32)>}
func.func private @unused() attributes {kern.abi = "c", kern.signature = !py.signature<void()>}
func.func @caller(%x: f32) attributes {kern.kernel, kern.signature = !py.signature<void(float32)>} {
  %y = func.call @twice(%x) : (f32) -> f32
  return
}

// -----

// expected-error @+1 {{does not follow from its signature}}
func.func @wrong(%x: i32) attributes {kern.kernel, kern.signature = !py.signature<void(float32)>} {
  return
}
