// RUN: keelback fuzz --pass tile-threads --count 16 -o %t | FileCheck %s -DNAME=tile-threads
// RUN: keelback fuzz --pass combine-atomics --count 16 -o %t | FileCheck %s -DNAME=combine-atomics

// The fused multiply-adds within `kern.mma` are rounded as the reference's are.
// RUN: keelback fuzz --pass tile-threads --seed 34123 --count 1 -o %t | FileCheck %s -DNAME=tile-threads

// CHECK: '[[NAME]]' fired on
// CHECK-NEXT: no wrong rewrite was found
