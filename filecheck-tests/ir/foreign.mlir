// What no dialect of ours declares is kept, so that MLIR reads it back as the same module.
// RUN: mlir-opt %s --allow-unregistered-dialect -o %t.theirs
// RUN: keelback opt %s --allow-unregistered-dialect | mlir-opt --allow-unregistered-dialect | diff - %t.theirs
// RUN: mlir-opt %s --allow-unregistered-dialect --mlir-print-op-generic | keelback opt --allow-unregistered-dialect \
// RUN:   | mlir-opt --allow-unregistered-dialect | diff - %t.theirs
// RUN: keelback opt %s --allow-unregistered-dialect --canonicalize --mlir-print-debuginfo | FileCheck %s
// RUN: not keelback opt %s 2>&1 | FileCheck %s --check-prefix=REFUSED --implicit-check-not='did you mean'

func.func @in_mlirs_own_syntax(%m: memref<?xi32>, %i: index, %n: i32) -> i32 {
  // REFUSED: unknown op 'math.ipowi'
  // REFUSED: with --allow-unregistered-dialect, MLIR's own parser reads it
  // CHECK: "math.ipowi"({{.*}} loc("{{.*}}foreign.mlir":[[@LINE+1]]:12)
  %power = math.ipowi %n, %n : i32
  // CHECK-NEXT: "memref.store"
  memref.store %power, %m[%i] : memref<?xi32>
  %nothing = arith.constant 0 : i0
  "other.use"(%nothing) : (i0) -> ()
  return %power : i32
}

"other.graph"() <[1, "a property that is no dictionary"]> ({
  %first = arith.addi %second, %first : i32
  %second = arith.muli %first, %first : i32
}) {text = "typed" : i8, place = loc(callsite("a.py":1:2 at "b.py":3:4))} : () -> ()

gpu.module @kernels {
  gpu.func @plain() kernel {
    gpu.return
  }
  gpu.func @with_memory() workgroup(%shared : memref<4xf32, 3>) kernel {
    gpu.return
  }
}
