// RUN: keelback fuzz --count 12 -o %t | FileCheck %s --check-prefix=OURS
// OURS: 12 kernels in
// OURS: 'canonicalize' fired on 12 of 12 kernels
// OURS: no wrong rewrite was found

// A failure comes back reduced, as a test that fails until the rewrite leaves its input alone, and its seed repeats it.
// RUN: env PLANT=swap-subtractions not keelback-test fuzz --seed 3 --count 1 -o %t | FileCheck %s --check-prefix=FOUND
// RUN: env PLANT=swap-subtractions keelback-test opt %t/seed-3.mlir --swap-subtractions | not FileCheck %t/seed-3.mlir
// RUN: keelback-test opt %t/seed-3.mlir | FileCheck %t/seed-3.mlir
// RUN: keelback fuzz --seed 3 --show | diff - %t/seed-3.py
// FOUND: error: pass 'swap-subtractions' changes the results
// FOUND: keelback-test fuzz --seed 3 --count 1
// FOUND: wrote the test {{.*}}seed-3.mlir
// FOUND: 1 failed: pass 'swap-subtractions'

// A pass that no pipeline has is tried after typing.
// RUN: not keelback-test fuzz --pass test-add-to-sub --count 2 --reduce-for 0.01 -o %t | FileCheck %s --check-prefix=GUEST
// GUEST: pattern 'add-to-sub' in pass 'test-add-to-sub'

// RUN: env PLANT=abort not keelback-test fuzz --count 2 -o %t | FileCheck %s --check-prefix=CRASH
// CRASH: pass 'abort' crashes (aborted)

// RUN: env PLANT=drop-print not keelback-test fuzz --pass drop-print --count 3 2>&1 | FileCheck %s --check-prefix=IDLE
// IDLE-NOT: no wrong rewrite
// IDLE: error: 'drop-print' is untested: it changed no kernel

// RUN: not keelback fuzz --pass infer-types 2>&1 | FileCheck %s --check-prefix=REQUIRED
// REQUIRED: 'infer-types' is untested: it is required

// RUN: not keelback fuzz --pass canonicalise --count 1 2>&1 | FileCheck %s --check-prefix=MISTYPED
// MISTYPED: did you mean 'canonicalize'
