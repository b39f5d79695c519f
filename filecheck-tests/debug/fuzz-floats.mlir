// From its first seed, `fuzz` finds and names each of these wrong rewrites of float arithmetic.

// CHECK: error: pattern '[[NAME]]' in pass '[[NAME]]'
// CHECK: It is the kernel of seed

// RUN: env PLANT=add-zero not keelback-test fuzz --pass add-zero --count 200 --reduce-for 0.01 -o %t \
// RUN:   | FileCheck %s -DNAME=add-zero
// RUN: env PLANT=subtract-self not keelback-test fuzz --pass subtract-self --count 200 --reduce-for 0.01 -o %t \
// RUN:   | FileCheck %s -DNAME=subtract-self
// RUN: env PLANT=divide-by-reciprocal not keelback-test fuzz --pass divide-by-reciprocal --count 200 --reduce-for 0.01 -o %t \
// RUN:   | FileCheck %s -DNAME=divide-by-reciprocal
// RUN: env PLANT=reassociate not keelback-test fuzz --pass reassociate --count 200 --reduce-for 0.01 -o %t \
// RUN:   | FileCheck %s -DNAME=reassociate
