# The test that blame writes fails while the rewrite is wrong, and its checks hold for IR that is left alone.

# RUN: env PLANT=floordiv-truncates not keelback-test blame %s --write-test %t.mlir
# RUN: FileCheck %s --check-prefix=TEST --input-file %t.mlir
# RUN: env PLANT=floordiv-truncates keelback-test opt %t.mlir --floordiv-truncates | not FileCheck %t.mlir
# RUN: keelback-test opt %t.mlir | FileCheck %t.mlir

# TEST: keelback-test opt %s --target cpu --pass-pipeline='floordiv-truncates' | FileCheck %s
# TEST: changed by pattern 'floordiv-truncates'
# TEST: {{^}}module {
# The guard stays, as the reduced kernel too must keep within bounds.
# TEST-NOT: {{math\.|arith\.mulf|kern.range_next}}
# TEST: kern.floordiv
# TEST-NOT: {{math\.|arith\.mulf|kern.range_next|kern.floordiv}}

import math

from keelback import cuda


@cuda.jit("void(int64[::1], float64[::1])")
def kernel(x, y):
    i = cuda.grid(1)
    if i < x.size:
        for k in range(3):
            y[i] += math.sin(k * y[i])
        x[i] = (i // 4) * 3 + x[i] // 7
