// RUN: keelback opt %s --unify-latches | FileCheck %s

// CHECK-LABEL: @two_ways_back
func.func @two_ways_back(%start: i64, %counts: i1) {
  // CHECK: cf.cond_br %counts, ^count, ^[[LATCH:.*]](%n : i64)
  // CHECK: cf.br ^[[LATCH]](%more : i64)
  // CHECK: ^[[LATCH]](%[[N:.*]]: i64):
  // CHECK-NEXT: cf.br ^header(%[[N]] : i64)
  cf.br ^header(%start : i64)
^header(%n: i64):
  cf.cond_br %counts, ^count, ^header(%n : i64)
^count:
  %more = arith.addi %n, %start : i64
  cf.br ^header(%more : i64)
}

// CHECK-LABEL: @one_way_back
func.func @one_way_back(%again: i1) {
  // CHECK: cf.cond_br %again, ^header, ^exit
  cf.br ^header
^header:
  cf.cond_br %again, ^header, ^exit
^exit:
  return
}
