// RUN: keelback-test opt %s --allow-unregistered-dialect --test-update-ssa | FileCheck %s

// CHECK-LABEL: @structured
// CHECK:      %[[LAST:.*]] = scf.for {{.*}} iter_args(%[[CARRIED:.*]] = %n)
// CHECK-NEXT:   %[[NEXT:.*]] = scf.if %c
// CHECK-NEXT:     scf.yield %i
// CHECK-NEXT:   } else {
// CHECK-NEXT:     scf.yield %[[CARRIED]]
// CHECK:        scf.yield %[[NEXT]]
// CHECK:      return %[[LAST]]
func.func @structured(%n: i64, %c: i1) -> i64 {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  "test.set"(%n) : (i64) -> ()
  scf.for %i = %c0 to %n step %c1 : i64 {
    scf.if %c {
      "test.set"(%i) : (i64) -> ()
    }
  }
  %x = "test.get"() : () -> i64
  return %x : i64
}

// CHECK-LABEL: @unset_on_one_path
// CHECK:      %[[UNSET:.*]] = ub.poison
// CHECK-NEXT: cf.cond_br %c, ^set, ^join(%[[UNSET]] : i64)
// CHECK:      cf.br ^join(%n : i64)
// CHECK-NEXT: ^join(%[[X:.*]]: i64):
// CHECK-NEXT: return %[[X]]
func.func @unset_on_one_path(%n: i64, %c: i1) -> i64 {
  cf.cond_br %c, ^set, ^join
^set:
  "test.set"(%n) : (i64) -> ()
  cf.br ^join
^join:
  %x = "test.get"() : () -> i64
  return %x : i64
}
