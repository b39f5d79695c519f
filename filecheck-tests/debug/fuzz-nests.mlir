// RUN: keelback fuzz --pass tile-threads --count 16 -o %t | FileCheck %s -DNAME=tile-threads
// RUN: keelback fuzz --pass combine-atomics --count 16 -o %t | FileCheck %s -DNAME=combine-atomics

// The helpers of a row beyond the last load what the last row's thread stores, and never use it.
// RUN: keelback fuzz --pass stage-rows --seed 5110 --count 1 -o %t | FileCheck %s -DNAME=stage-rows

// CHECK: '[[NAME]]' fired on
// CHECK-NEXT: no wrong rewrite was found
