import numpy as np
from double import double_to_add
from keelback import cuda


@cuda.jit("void(int64[::1])", passes=[double_to_add])
def scale(a):
    i = cuda.grid(1)
    twice = 2 * a[i]
    a[i] = twice


if __name__ == "__main__":
    a = cuda.to_device(np.arange(128 * 32))
    scale[128, 32](a)
    print(a.copy_to_host()[:4])
    for kernel in (scale.with_passes([]), scale):
        (store,) = kernel.module("typed").walk("kern.store")
        print(store.operands[-1].producer)
