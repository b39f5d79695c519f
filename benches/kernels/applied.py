"""Eighteen kernels from signal processing, learning and simulation. Each has a CUDA C twin in applied.cu."""

import math

import numpy as np

ZERO = np.float32(0)


def cases(cuda, rng):
    """Yield (kernel, grid, block, host arguments, position of the output) for each kernel."""

    def floats(*shape, dtype=np.float32):
        return rng.random(shape, dtype=dtype)

    def zeros(*shape, dtype=np.float32):
        return np.zeros(shape, dtype)

    @cuda.jit
    def fir(x, taps, out):
        i = cuda.grid(1)
        if i < out.size:
            total = ZERO
            for k in range(taps.size):
                total += taps[k] * x[i + k]
            out[i] = total

    yield fir, 31250, 256, (floats(8_000_100), floats(65), zeros(8_000_000)), 2

    @cuda.jit
    def dot(x, y, out):
        partial = cuda.shared.array(256, np.float64)
        t = cuda.threadIdx.x
        total = 0.0
        for i in range(cuda.grid(1), x.size, cuda.gridsize(1)):
            total += x[i] * y[i]
        partial[t] = total
        cuda.syncthreads()
        half = cuda.blockDim.x // 2
        while half > 0:
            if t < half:
                partial[t] += partial[t + half]
            cuda.syncthreads()
            half //= 2
        if t == 0:
            out[cuda.blockIdx.x] = partial[0]

    vectors = (floats(30_000_000, dtype=np.float64), floats(30_000_000, dtype=np.float64))
    yield dot, 1024, 256, (*vectors, zeros(1024, dtype=np.float64)), 2

    @cuda.jit
    def layer_norm(x, gain, out):
        i = cuda.grid(1)
        if i < x.shape[0]:
            n = x.shape[1]
            mean = spread = ZERO
            for j in range(n):
                mean += x[i, j]
            mean /= np.float32(n)
            for j in range(n):
                spread += (x[i, j] - mean) ** 2
            scale = np.float32(1) / math.sqrt(spread / np.float32(n) + np.float32(1e-5))
            for j in range(n):
                out[i, j] = (x[i, j] - mean) * scale * gain[j]

    yield layer_norm, 256, 128, (floats(32768, 384), floats(384), zeros(32768, 384)), 2

    @cuda.jit
    def scores(q, k, out):
        j, i, h = cuda.grid(3)
        if h < out.shape[0] and i < out.shape[1] and j < out.shape[2]:
            total = ZERO
            for d in range(q.shape[2]):
                total += q[h, i, d] * k[h, j, d]
            out[h, i, j] = total

    yield scores, (32, 32, 8), (16, 16, 1), (floats(8, 512, 64), floats(8, 512, 64), zeros(8, 512, 512)), 2

    @cuda.jit
    def embed(table, tokens, out):
        d, t = cuda.grid(2)
        if t < tokens.size and d < table.shape[1]:
            out[t, d] = table[tokens[t], d]

    tokens = rng.integers(0, 50000, 65536, dtype=np.int32)
    yield embed, (12, 16384), (64, 4), (floats(50000, 768), tokens, zeros(65536, 768)), 2

    @cuda.jit
    def sobel(image, out):
        i, j = cuda.grid(2)
        if 1 <= i < image.shape[0] - 1 and 1 <= j < image.shape[1] - 1:
            across = down = ZERO
            for a in range(-1, 2):
                weight = np.float32(2 - abs(a))
                across += weight * (image[i + a, j + 1] - image[i + a, j - 1])
                down += weight * (image[i + 1, j + a] - image[i - 1, j + a])
            out[i, j] = math.sqrt(across * across + down * down)

    yield sobel, (256, 256), (16, 16), (floats(4096, 4096), zeros(4096, 4096)), 1

    @cuda.jit
    def jacobi(a, b, x, out):
        i = cuda.grid(1)
        if i < b.size:
            total = 0.0
            for j in range(b.size):
                if j != i:
                    total += a[i, j] * x[j]
            out[i] = (b[i] - total) / (a[i, i] + 1)

    system = [floats(*shape, dtype=np.float64) for shape in ((6000, 6000), (6000,), (6000,))]
    yield jacobi, 47, 128, (*system, zeros(6000, dtype=np.float64)), 3

    @cuda.jit
    def fourier(x, out):
        k = cuda.grid(1)
        if k < out.shape[0]:
            real = imaginary = ZERO
            step = np.float32(-6.2831853) / np.float32(x.size)
            for t in range(x.size):
                angle = step * np.float32(k * t % x.size)
                real += x[t] * math.cos(angle)
                imaginary += x[t] * math.sin(angle)
            out[k, 0], out[k, 1] = real, imaginary

    yield fourier, 32, 128, (floats(4096), zeros(4096, 2)), 1

    @cuda.jit
    def row_argmax(x, out):
        i = cuda.grid(1)
        if i < x.shape[0]:
            best, where = x[i, 0], 0
            for j in range(1, x.shape[1]):
                if x[i, j] > best:
                    best, where = x[i, j], j
            out[i] = where

    yield row_argmax, 196, 256, (floats(50000, 1000), zeros(50000, dtype=np.int32)), 1

    @cuda.jit
    def block_scan(x, out):
        tile = cuda.shared.array(512, np.int32)
        t, i = cuda.threadIdx.x, cuda.grid(1)
        tile[t] = x[i]
        step = 1
        while step < cuda.blockDim.x:
            cuda.syncthreads()
            before = tile[t - step] if t >= step else 0
            cuda.syncthreads()
            tile[t] += before
            step *= 2
        out[i] = tile[t]

    digits = rng.integers(1, 10, 1 << 24, dtype=np.int32)
    yield block_scan, 1 << 15, 512, (digits, np.zeros_like(digits)), 1

    @cuda.jit
    def spheres(scene, out):
        x, y = cuda.grid(2)
        if y < out.shape[0] and x < out.shape[1]:
            u, v = np.float32(x) / np.float32(out.shape[1]), np.float32(y) / np.float32(out.shape[0])
            nearest, shade = np.float32(-1e9), ZERO
            for s in range(scene.shape[0]):
                dx, dy, radius = u - scene[s, 0], v - scene[s, 1], scene[s, 3] * np.float32(0.1)
                inside = radius * radius - dx * dx - dy * dy
                if inside > 0:
                    depth = math.sqrt(inside)
                    if depth + scene[s, 2] > nearest:
                        nearest, shade = depth + scene[s, 2], depth / radius
            out[y, x] = shade

    yield spheres, (128, 128), (16, 16), (floats(100, 4), zeros(2048, 2048)), 1

    @cuda.jit
    def convolve_3d(volume, weights, out):
        k, j, i = cuda.grid(3)
        if i < out.shape[0] and j < out.shape[1] and k < out.shape[2]:
            total = ZERO
            for a in range(weights.shape[0]):
                for b in range(weights.shape[1]):
                    for c in range(weights.shape[2]):
                        total += volume[i + a, j + b, k + c] * weights[a, b, c]
            out[i, j, k] = total

    yield convolve_3d, (25, 25, 25), (8, 8, 8), (floats(204, 204, 204), floats(5, 5, 5), zeros(200, 200, 200)), 2

    @cuda.jit
    def tridiagonal(below, middle, above, right, scratch, out):
        s = cuda.grid(1)
        if s < out.shape[1]:
            n = out.shape[0]
            scratch[0, s] = above[0, s] / middle[0, s]
            out[0, s] = right[0, s] / middle[0, s]
            for i in range(1, n):
                pivot = middle[i, s] - below[i, s] * scratch[i - 1, s]
                scratch[i, s] = above[i, s] / pivot
                out[i, s] = (right[i, s] - below[i, s] * out[i - 1, s]) / pivot
            for i in range(n - 2, -1, -1):
                out[i, s] -= scratch[i, s] * out[i + 1, s]

    bands = (floats(128, 65536), floats(128, 65536) + 3, floats(128, 65536), floats(128, 65536))
    yield tridiagonal, 512, 128, (*bands, zeros(128, 65536), zeros(128, 65536)), 5

    @cuda.jit
    def hamming(a, b, out):
        i, j = cuda.grid(2)
        if i < a.shape[0] and j < b.shape[0]:
            count = 0
            for k in range(a.shape[1]):
                if a[i, k] != b[j, k]:
                    count += 1
            out[i, j] = count

    words = [rng.integers(0, 4, (1500, 100), dtype=np.uint8) for _ in range(2)]
    yield hamming, (94, 94), (16, 16), (*words, zeros(1500, 1500, dtype=np.int32)), 2

    @cuda.jit
    def collatz(out):
        i = cuda.grid(1)
        if i < out.size:
            n, steps = i + 1, 0
            while n != 1:
                n = n // 2 if n % 2 == 0 else 3 * n + 1
                steps += 1
            out[i] = steps

    yield collatz, 4096, 256, (zeros(1 << 20, dtype=np.int32),), 0

    @cuda.jit
    def unfold(x, out):
        at = cuda.grid(1)
        channels, height, width = x.shape
        if at < out.size:
            j, i = at % (width - 2), at // (width - 2) % (height - 2)
            tap = at // ((width - 2) * (height - 2))
            out[at] = x[tap // 9 % channels, i + tap % 9 // 3, j + tap % 3]

    yield unfold, 112896, 256, (floats(64, 226, 226), zeros(64 * 9 * 224 * 224)), 1

    @cuda.jit
    def matmul_in_place(a, b, c):
        i, j = cuda.grid(2)
        if i < c.shape[0] and j < c.shape[1]:
            c[i, j] = 0
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j]

    matrices = [floats(600, 600, dtype=np.float64) for _ in range(3)]
    yield matmul_in_place, (38, 38), (16, 16), tuple(matrices), 2

    @cuda.jit
    def channel_means(x, out):
        c, n = cuda.grid(2)
        if n < x.shape[0] and c < x.shape[3]:
            total = ZERO
            for i in range(x.shape[1]):
                for j in range(x.shape[2]):
                    total += x[n, i, j, c]
            out[n, c] = total / np.float32(x.shape[1] * x.shape[2])

    yield channel_means, (8, 64), (32, 4), (floats(256, 28, 28, 256), zeros(256, 256)), 1
