// From its first seed, `fuzz` finds and names each of these wrong rewrites of barriers and atomics.

// CHECK: error: pattern '[[NAME]]' in pass '[[NAME]]'
// CHECK: It is the kernel of seed

// RUN: env PLANT=drop-barrier not keelback-test fuzz --pass drop-barrier --count 200 --reduce-for 0.01 -o %t \
// RUN:   | FileCheck %s -DNAME=drop-barrier
// RUN: env PLANT=barrier-is-syncwarp not keelback-test fuzz --pass barrier-is-syncwarp --count 200 --reduce-for 0.01 -o %t \
// RUN:   | FileCheck %s -DNAME=barrier-is-syncwarp
// RUN: env PLANT=plain-atomic not keelback-test fuzz --pass plain-atomic --count 200 --reduce-for 0.01 -o %t \
// RUN:   | FileCheck %s -DNAME=plain-atomic
// RUN: env PLANT=atomic-gives-new not keelback-test fuzz --pass atomic-gives-new --count 200 --reduce-for 0.01 -o %t \
// RUN:   | FileCheck %s -DNAME=atomic-gives-new
