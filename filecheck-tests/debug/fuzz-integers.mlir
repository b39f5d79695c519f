// From its first seed, `fuzz` finds and names each of these wrong rewrites of integer arithmetic.

// CHECK: error: pattern '[[NAME]]' in pass '[[NAME]]'
// CHECK: It is the kernel of seed

// RUN: env PLANT=floordiv-truncates not keelback-test fuzz --pass floordiv-truncates --count 200 --reduce-for 0.01 -o %t \
// RUN:   | FileCheck %s -DNAME=floordiv-truncates
// RUN: env PLANT=shift-is-logical not keelback-test fuzz --pass shift-is-logical --count 200 --reduce-for 0.01 -o %t \
// RUN:   | FileCheck %s -DNAME=shift-is-logical
// RUN: env PLANT=max-is-unsigned not keelback-test fuzz --pass max-is-unsigned --count 200 --reduce-for 0.01 -o %t \
// RUN:   | FileCheck %s -DNAME=max-is-unsigned
// RUN: env PLANT=cancel-multiplication not keelback-test fuzz --pass cancel-multiplication --count 200 --reduce-for 0.01 -o %t \
// RUN:   | FileCheck %s -DNAME=cancel-multiplication
// RUN: env PLANT=increment-is-greater not keelback-test fuzz --pass increment-is-greater --count 200 --reduce-for 0.01 -o %t \
// RUN:   | FileCheck %s -DNAME=increment-is-greater
