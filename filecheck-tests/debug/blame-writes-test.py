# The test that blame writes fails while the rewrite is wrong, and its checks hold for IR that is left alone.

# RUN: env PLANT=floordiv-truncates not keelback-test blame %s --write-test %t.mlir
# RUN: FileCheck %s --check-prefix=TEST --input-file %t.mlir
# RUN: env PLANT=floordiv-truncates keelback-test opt %t.mlir --floordiv-truncates | not FileCheck %t.mlir
# RUN: keelback-test opt %t.mlir | FileCheck %t.mlir

# TEST: keelback-test opt %s --target cpu --pass-pipeline='floordiv-truncates' | FileCheck %s
# TEST: changed by pattern 'floordiv-truncates'
# TEST: {{^}}module {
# TEST-NOT: {{cf\.|math\.|scf\.}}
# TEST: kern.floordiv
# TEST-NOT: {{cf\.|math\.|scf\.|kern.floordiv}}

import math

from keelback import cuda


@cuda.jit("void(int64[::1], float64[::1])")
def kernel(x, y):
    i = cuda.grid(1)
    if i < x.size:
        for k in range(3):
            y[i] += math.sin(k * y[i])
        x[i] = (i // 4) * 3 + x[i] // 7
