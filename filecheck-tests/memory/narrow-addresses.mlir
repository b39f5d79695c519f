// RUN: keelback opt %s --narrow-addresses | FileCheck %s

// CHECK-LABEL: @neighbours
func.func @neighbours(%a: !kern.array<float32[:, ::1]>, %i: i64) -> (f32, f32, f32)
    attributes {kern.facts = {arg0.dim1 = 100, arg0.alignment = 16, small = [0]}} {
  // CHECK-DAG: %[[RIGHT:.*]] = arith.constant 4 : i64
  // CHECK-DAG: %[[BELOW:.*]] = arith.constant 408 : i64
  // CHECK: arith.muli %{{.*}} : i32
  // CHECK: %[[ROW:.*]] = kern.offset
  // CHECK: %here = kern.load %{{.*}}[] {alignment = 16 : i64}
  // CHECK: kern.offset %[[ROW]], %[[RIGHT]]
  // CHECK: %right = kern.load %{{.*}}[] : f32
  // CHECK: kern.offset %[[ROW]], %[[BELOW]]
  // CHECK: %below = kern.load %{{.*}}[] {alignment = 8 : i64}
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %two = arith.constant 2 : i64
  %next = arith.addi %i, %one : i64
  %here = kern.load %a[%i, %zero] : f32
  %right = kern.load %a[%i, %one] : f32
  %below = kern.load %a[%next, %two] : f32
  return %here, %right, %below : f32, f32, f32
}

// CHECK-LABEL: @wrapped_and_unaligned
func.func @wrapped_and_unaligned(%a: !kern.array<float32[:, ::1]>, %i: i64) -> f32
    attributes {kern.facts = {arg0.dim1 = 4, small = [0]}} {
  // CHECK-NOT: kern.wrap
  // CHECK: arith.select %{{.*}} : i32
  // CHECK: kern.load %{{.*}}[] : f32
  %zero = arith.constant 0 : i64
  %n = kern.dim %a, 0
  %row = kern.wrap %i, %n
  %item = kern.load %a[%row, %zero] : f32
  return %item : f32
}

// CHECK-LABEL: @large
func.func @large(%a: !kern.array<float32[::1]>, %i: i64) -> f32 attributes {kern.facts = {small = []}} {
  // CHECK: kern.load %a[%i]
  %item = kern.load %a[%i] : f32
  return %item : f32
}

// An array of few elements can still have many bytes.
// CHECK-LABEL: @finer_view
func.func @finer_view(%a: !kern.array<float64[::1]>, %i: i64, %n: i64) -> i8 attributes {kern.facts = {small = [0]}} {
  // CHECK: kern.load %bytes[%i]
  %data = kern.data %a
  %bytes = kern.view %data[%n] : !kern.array<int8[::1]>
  %item = kern.load %bytes[%i] : i8
  return %item : i8
}
