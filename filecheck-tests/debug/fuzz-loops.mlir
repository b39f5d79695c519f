// From its first seed, `fuzz` finds and names each of these wrong rewrites of loop bounds and early exits.

// CHECK: error: pattern '[[NAME]]' in pass '[[NAME]]'
// CHECK: It is the kernel of seed

// RUN: env PLANT=round-trips-down not keelback-test fuzz --pass round-trips-down --count 200 --reduce-for 0.01 -o %t \
// RUN:   | FileCheck %s -DNAME=round-trips-down
// RUN: env PLANT=run-at-least-once not keelback-test fuzz --pass run-at-least-once --count 200 --reduce-for 0.01 -o %t \
// RUN:   | FileCheck %s -DNAME=run-at-least-once
// RUN: env PLANT=ignore-exit not keelback-test fuzz --pass ignore-exit --count 200 --reduce-for 0.01 -o %t \
// RUN:   | FileCheck %s -DNAME=ignore-exit
// RUN: env PLANT=speculate-load not keelback-test fuzz --pass speculate-load --count 200 --reduce-for 0.01 -o %t \
// RUN:   | FileCheck %s -DNAME=speculate-load
