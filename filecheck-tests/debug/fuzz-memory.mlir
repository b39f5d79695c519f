// From its first seed, `fuzz` finds and names each of these wrong rewrites of arrays that may overlap.

// CHECK: error: pattern '[[NAME]]' in pass '[[NAME]]'
// CHECK: It is the kernel of seed

// RUN: env PLANT=forward-distinct not keelback-test fuzz --pass forward-distinct --count 200 --reduce-for 0.01 -o %t \
// RUN:   | FileCheck %s -DNAME=forward-distinct
// RUN: env PLANT=dead-store-distinct not keelback-test fuzz --pass dead-store-distinct --count 200 --reduce-for 0.01 -o %t \
// RUN:   | FileCheck %s -DNAME=dead-store-distinct
// RUN: env PLANT=hoist-distinct not keelback-test fuzz --pass hoist-distinct --count 200 --reduce-for 0.01 -o %t \
// RUN:   | FileCheck %s -DNAME=hoist-distinct
