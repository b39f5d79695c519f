// RUN: not keelback-test opt %s --test-misask 2>&1 | FileCheck %s --check-prefix=FUNCTION
// FUNCTION: error: the analysis 'Divergence' is of a function, but was asked of 'builtin.module'
// RUN: not keelback-test opt %s --test-misask=module=true 2>&1 | FileCheck %s --check-prefix=MODULE
// MODULE: error: the analysis 'CallGraph' is of a module, but was asked of 'func.func'

// A pattern that is a closure reaches an analysis, its pass's option and the target.
// RUN: keelback-test opt %s --target cpu --test-drop-masks | FileCheck %s
// CHECK: return %lane, %low, %any
// RUN: keelback-test opt %s --target cpu --test-drop-masks=mask=31 | FileCheck %s --check-prefix=OPTION
// OPTION: return %byte, %lane, %any
// RUN: keelback-test opt %s --target cuda --test-drop-masks | FileCheck %s --check-prefix=TARGET
// TARGET: return %byte, %low, %any
// RUN: keelback-test opt %s --target cpu --test-drop-masks --explain drop-mask 2>&1 | FileCheck %s --check-prefix=WHY
// WHY: it may clear a bit
func.func @masks(%x: i32) -> (i32, i32, i32) {
  %c31 = arith.constant 31 : i32
  %c255 = arith.constant 255 : i32
  %lane = kern.lane_id
  %byte = arith.andi %lane, %c255 : i32
  %low = arith.andi %lane, %c31 : i32
  %any = arith.andi %x, %c255 : i32
  return %byte, %low, %any : i32, i32, i32
}
