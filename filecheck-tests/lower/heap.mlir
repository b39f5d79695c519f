// RUN: keelback opt %s --lower-heap | FileCheck %s --implicit-check-not=kern.allocate --implicit-check-not=kern.list

// CHECK-LABEL: func.func private @scratch
// CHECK:         %[[RECORD:.*]] = kern.local size 40
// CHECK-NEXT:    %[[ROOM:.*]] = kern.local uninitialized size 1024
// CHECK-NOT:     kern.local
// CHECK:         call @keelback_reserve(%[[RECORD]], %[[ROOM]],
// CHECK:       ^early
// CHECK:         call @keelback_release(%[[RECORD]],
// CHECK-NEXT:    return
// CHECK:         call @keelback_release(%[[RECORD]],
// CHECK-NEXT:    return
func.func private @scratch(%n: i64, %c: i1) {
  %p = kern.allocate 8[%n]
  cf.cond_br %c, ^early, ^late
^early:
  return
^late:
  return
}

// CHECK-LABEL: func.func private @phases
// CHECK:         call @keelback_reserve(%[[FIRST:[^,]*]],
// CHECK-NOT:     @keelback_release
// CHECK:         call @use
// CHECK-NEXT:    %[[NOTHING:.*]] = arith.constant 0
// CHECK-NEXT:    call @keelback_release(%[[FIRST]], %[[NOTHING]])
// CHECK:         call @keelback_reserve
func.func private @phases(%n: i64) {
  %first = kern.allocate 8[%n]
  %inside = kern.offset %first, %n
  func.call @use(%inside) : (!llvm.ptr) -> ()
  %second = kern.allocate 8[%n]
  func.call @use(%second) : (!llvm.ptr) -> ()
  return
}

// A small block waits for the next iteration, and goes when the loop ends.
// CHECK-LABEL: func.func private @repeated
// CHECK:         call @use
// CHECK-NEXT:    %[[SMALL:.*]] = arith.constant 65536
// CHECK-NEXT:    call @keelback_release(%[[RECORD:[^,]*]], %[[SMALL]])
// CHECK:         cf.cond_br
// CHECK:         %[[NOTHING:.*]] = arith.constant 0
// CHECK-NEXT:    call @keelback_release(%[[RECORD]], %[[NOTHING]])
// CHECK:         call @use
func.func private @repeated(%other: !llvm.ptr, %n: i64, %c: i1) {
  cf.br ^loop
^loop:
  %p = kern.allocate 8[%n]
  func.call @use(%p) : (!llvm.ptr) -> ()
  cf.cond_br %c, ^loop, ^done
^done:
  func.call @use(%other) : (!llvm.ptr) -> ()
  return
}

// An address in memory may be used at any time.
// CHECK-LABEL: func.func private @stored
// CHECK-NOT:     @keelback_release
// CHECK:         call @use
// CHECK:         call @keelback_release
func.func private @stored(%cell: !kern.array<int64[::1]>, %other: !llvm.ptr, %n: i64) {
  %p = kern.allocate 8[%n]
  %number = kern.address_cast %p : !llvm.ptr to i64
  kern.store %cell[%n] = %number : i64
  func.call @use(%other) : (!llvm.ptr) -> ()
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

// CHECK-LABEL: func.func private @list
// CHECK:         %[[RECORD:.*]] = kern.local size 40
// CHECK:         call @keelback_grow(%[[RECORD]], %length,
// CHECK:         call @use
// CHECK:         call @keelback_release(%[[RECORD]],
func.func private @list(%length: i64) {
  %list = kern.list 8
  %has_room = kern.grow %list, 8[%length]
  %items = kern.items %list
  func.call @use(%items) : (!llvm.ptr) -> ()
  return
}

// CHECK-LABEL: func.func private @use
// CHECK-NEXT:    return
func.func private @use(%p: !llvm.ptr) {
  return
}
