# RUN: keelback compile %s --kernel total --facts '{apart = [0, 1]}' --emit loops -o %t --mlir-print-ir-after=promote-cells 2>&1 | FileCheck %s
# RUN: keelback compile %s --kernel total --facts '{apart = []}' --emit loops --remarks 2>&1 | FileCheck %s --check-prefix=OVERLAP
# RUN: keelback compile %s --kernel sometimes --facts '{apart = [0, 1]}' --emit loops --remarks 2>&1 | FileCheck %s --check-prefix=SOMETIMES
# RUN: keelback compile %s --kernel waiting --facts '{apart = [0, 1]}' --emit loops --remarks 2>&1 | FileCheck %s --check-prefix=BARRIER
# RUN: keelback compile %s --kernel until --facts '{apart = [0, 1]}' --emit loops -o %t --mlir-print-ir-after=promote-cells 2>&1 | FileCheck %s --check-prefix=EXIT
from keelback import cuda


# The elements are touched only if the loop runs, and not inside it.
# CHECK: scf.if
# CHECK-COUNT-2: kern.load %out
# CHECK-NEXT: %[[A:.*]], %[[B:.*]] = scf.for
# CHECK-NOT: %out[
# CHECK: scf.yield
# CHECK-DAG: kern.store %out[%{{.*}}] = %[[A]]
# CHECK-DAG: kern.store %out[%{{.*}}] = %[[B]]
# OVERLAP: this element is stored in each iteration, because another access in the loop may reach it
@cuda.jit("void(float32[::1], float32[::1])")
def total(x, out):
    for k in range(x.size):
        out[0] += x[k]
        out[1] -= x[k]


# SOMETIMES: this element is stored in each iteration, because some iterations do not store it
@cuda.jit("void(float32[::1], float32[::1])")
def sometimes(x, out):
    for k in range(x.size):
        if x[k] > 0:
            out[0] = x[k]


# BARRIER: this element is stored in each iteration, because the loop does more than load and store
@cuda.jit("void(float32[::1], float32[::1])")
def waiting(x, out):
    for k in range(x.size):
        out[0] += x[k]
        cuda.syncthreads()


# The first iteration may leave before it touches the element, so it is peeled.
# EXIT: kern.store %out
# EXIT: kern.load %out
# EXIT-NEXT: scf.for
# EXIT-NOT: %out[
# EXIT: kern.store %out
# EXIT-NOT: %out[
@cuda.jit("void(float32[::1], float32[::1])")
def until(x, out):
    for k in range(x.size):
        if x[k] < 0:
            break
        out[0] += x[k]
