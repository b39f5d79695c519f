import time

import numpy as np
from interchange import walk_along_rows
from keelback import cuda


@cuda.jit(passes=[walk_along_rows])
def brighten(images):
    image = cuda.grid(1)
    for x in range(images.shape[2]):
        for y in range(images.shape[1]):
            images[image, y, x] += 1


def measure(kernel):
    images, times = cuda.to_device(np.zeros((128, 256, 1024), np.int32)), []
    for _ in range(5):
        started = time.perf_counter()
        kernel[128, 1](images)
        cuda.synchronize()
        times.append(time.perf_counter() - started)
    assert (images.copy_to_host() == 5).all()
    return min(times)


if __name__ == "__main__":
    before, after = measure(brighten.with_passes([])), measure(brighten)
    print(*(remark for remark in brighten.remarks() if "exchanged" in remark))
    print(f"{before * 1e3:.0f} ms before, {after * 1e3:.0f} ms after: {before / after:.1f} times as fast")
