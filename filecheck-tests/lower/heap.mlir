// RUN: keelback opt %s --lower-heap | FileCheck %s --implicit-check-not=kern.allocate

// CHECK-LABEL: func.func private @scratch
// CHECK:         %[[RECORD:.*]] = kern.local size 16
// CHECK-NEXT:    %[[ROOM:.*]] = kern.local uninitialized size 1024
// CHECK-NOT:     kern.local
// CHECK:         call @keelback_reserve(%[[RECORD]], %[[ROOM]],
// CHECK:         call @keelback_release(%[[RECORD]])
// CHECK-NEXT:    return
// CHECK:         call @keelback_release(%[[RECORD]])
// CHECK-NEXT:    return
func.func private @scratch(%n: i64, %c: i1) {
  %p = kern.allocate 8[%n]
  cf.cond_br %c, ^early, ^late
^early:
  return
^late:
  return
}

// The last iteration's array is still in use when the next is made, so there are two slots.
// CHECK-LABEL: func.func private @carried
// CHECK-COUNT-2: kern.local uninitialized
// CHECK:         arith.select
// CHECK:         call @keelback_reserve
// CHECK-COUNT-2: call @keelback_release
func.func private @carried(%first: !llvm.ptr, %n: i64, %c: i1) {
  cf.br ^loop(%first : !llvm.ptr)
^loop(%old: !llvm.ptr):
  %new = kern.allocate 8[%n]
  func.call @use(%old) : (!llvm.ptr) -> ()
  cf.cond_br %c, ^loop(%new : !llvm.ptr), ^done
^done:
  return
}

// CHECK-LABEL: func.func private @use
// CHECK-NEXT:    return
func.func private @use(%p: !llvm.ptr) {
  return
}
