// MLIR spells out every option of its passes.
// RUN: mlir-opt %s -o /dev/null --mlir-generate-reproducer=%t.theirs \
// RUN:   --pass-pipeline='builtin.module(inline,sccp,symbol-dce,func.func(canonicalize,cse,loop-invariant-code-motion))'
// RUN: (cat %s; sed -n '/^{-#/,$p' %t.theirs) | keelback opt --run-reproducer | FileCheck %s
// RUN: keelback opt %s --inline='op-pipelines=func.func(canonicalize{top-down=true max-iterations=10},cse)' | FileCheck %s
// CHECK:      func.func @main
// CHECK-NEXT:   arith.constant 2 : i32
// CHECK-NEXT:   return

// RUN: keelback opt %s --inline="default-pipeline=''" | FileCheck %s --check-prefix=ONLY-INLINED
// ONLY-INLINED-NOT: call
// ONLY-INLINED:     arith.addi
// RUN: keelback opt %s --inline=inlining-threshold=0 | FileCheck %s --check-prefix=CALLS
// RUN: not keelback opt %s --inline=inlining-threshold=50 2>&1 | FileCheck %s --check-prefix=THRESHOLD
// THRESHOLD: no threshold in percent

// Ours holds the IR before the passes, and only the options that were set, so MLIR runs it too.
// RUN: keelback opt %s --inline -p 'func.func(canonicalize{max-iterations=3})' --mlir-generate-reproducer=%t.ours | FileCheck %s
// RUN: FileCheck %s --check-prefixes=CALLS,OURS < %t.ours
// RUN: keelback opt --run-reproducer %t.ours | FileCheck %s
// RUN: mlir-opt --run-reproducer %t.ours | FileCheck %s
// CALLS: call @one()
// OURS:  pipeline: "builtin.module(inline,func.func(canonicalize{max-iterations=3}))"

func.func private @one() -> i32 {
  %c = arith.constant 1 : i32
  return %c : i32
}

func.func @main() -> i32 {
  %v = func.call @one() : () -> i32
  %sum = arith.addi %v, %v : i32
  return %sum : i32
}
