// RUN: keelback opt %s --expand-upstream-ops | FileCheck %s
// RUN: keelback compile %s --emit cubin -o %t.cubin
// RUN: keelback compile %s --emit opencl -o %t.cl
// RUN: keelback run %s --target cpu --grid 1 --block 1 -- -2 | FileCheck %s --check-prefix=VALUES
// RUN: keelback run %s --target cpu --grid 1 --block 1 --from ssa -- -2 | FileCheck %s --check-prefix=VALUES
// RUN: keelback run %s --target opencl --grid 1 --block 1 -- -2 | FileCheck %s --check-prefix=VALUES
// VALUES:      4294967294 10
// VALUES-NEXT: 4294967295 30
// VALUES-NEXT: 0 20
// VALUES-NEXT: 1 30
// RUN: not keelback run %s --target cpu --grid 1 --block 1 99 2>&1 | FileCheck %s --check-prefix=RAISED
// RUN: not keelback run %s --target opencl --grid 1 --block 1 99 2>&1 | FileCheck %s --check-prefix=RAISED
// RAISED: AssertionError: too {large}

// RUN: sed 's/^  .. VECTOR-OP//' %s | not keelback compile - 2>&1 | FileCheck %s --check-prefix=VECTOR
// VECTOR: error: a kernel cannot have 'arith.constant' on vector<2xi8>

// CHECK-LABEL: func.func @k
func.func @k(%first: i32) attributes {kern.kernel, kern.signature = !py.signature<void(int32)>} {
  // VECTOR-OP %vector = arith.constant dense<1> : vector<2xi8>
  %one = arith.constant 1 : i32
  %two = arith.constant 2 : i32
  %ten = arith.constant 10 : i64
  %twenty = arith.constant 20 : i64
  %thirty = arith.constant 30 : i64
  // CHECK: %unset = arith.constant 0 : i64
  %unset = ub.poison : i64
  %small = arith.cmpi slt, %first, %two : i32
  // CHECK: cf.cond_br %small
  cf.assert %small, "too {large}"
  cf.br ^loop(%first, %unset : i32, i64)
^loop(%i: i32, %last: i64):
  // CHECK:      arith.cmpi eq, %i
  // CHECK-NEXT: cf.cond_br %{{.*}}, ^show(%ten : i64)
  // CHECK:      cf.cond_br %{{.*}}, ^show(%twenty : i64)
  // CHECK:      cf.br ^show(%thirty : i64)
  cf.switch %i : i32, [default: ^show(%thirty : i64), -2: ^show(%ten : i64), 0: ^show(%twenty : i64), 2: ^end]
^show(%chosen: i64):
  // CHECK:      %[[WIDE:.*]] = arith.extui %i : i32 to i64
  // CHECK-NEXT: arith.index_cast %[[WIDE]] : i64 to index
  %index = arith.index_castui %i : i32 to index
  %unsigned = arith.index_castui %index : index to i64
  kern.print "%lld %lld\n" (%unsigned, %chosen : i64, i64)
  %next = arith.addi %i, %one : i32
  cf.br ^loop(%next, %chosen : i32, i64)
^end:
  return
  // CHECK: kern.raise #py.exception<"AssertionError", "too {large}">
}
