"""Twelve kernels with searches, graphs, warp operations and uneven control flow. Their twins are in irregular.cu."""

import math

import numpy as np

ZERO = np.float32(0)


def cases(cuda, rng):
    """Yield (kernel, grid, block, host arguments, position of the output) for each kernel."""

    def floats(*shape, dtype=np.float32):
        return rng.random(shape, dtype=dtype)

    def zeros(*shape, dtype=np.float32):
        return np.zeros(shape, dtype)

    def integers(bound, *shape):
        return rng.integers(0, bound, shape, dtype=np.int32)

    @cuda.jit
    def search(edges, x, out):
        i = cuda.grid(1)
        if i < x.size:
            low, high = 0, edges.size
            while low < high:
                middle = (low + high) // 2
                if edges[middle] < x[i]:
                    low = middle + 1
                else:
                    high = middle
            out[i] = low

    yield search, 31250, 256, (np.sort(floats(5000)), floats(8_000_000), zeros(8_000_000, dtype=np.int32)), 2

    @cuda.jit
    def warp_norms(x, out):
        row, lane = cuda.grid(1) // 32, cuda.threadIdx.x % 32
        if row < x.shape[0]:
            total = ZERO
            for j in range(lane, x.shape[1], 32):
                total += x[row, j] * x[row, j]
            offset = 16
            while offset > 0:
                total += cuda.shfl_down_sync(0xFFFFFFFF, total, offset)
                offset //= 2
            if lane == 0:
                out[row] = math.sqrt(total)

    yield warp_norms, 12500, 256, (floats(100_000, 500), zeros(100_000)), 1

    @cuda.jit
    def relax(neighbours, weights, before, after):
        v = cuda.grid(1)
        if v < after.size:
            best = before[v]
            for e in range(neighbours.shape[1]):
                u = neighbours[v, e]
                if u == v:
                    continue
                best = min(best, before[u] + weights[v, e])
            after[v] = best

    graph = (integers(1_000_000, 1_000_000, 12), floats(1_000_000, 12))
    yield relax, 3907, 256, (*graph, floats(1_000_000), zeros(1_000_000)), 3

    @cuda.jit
    def edit_distance(words, query, out):
        i = cuda.grid(1)
        row = cuda.local.array(33, np.int32)
        if i < words.shape[0]:
            for j in range(query.size + 1):
                row[j] = j
            for k in range(words.shape[1]):
                diagonal = row[0]
                row[0] = k + 1
                for j in range(query.size):
                    cost = 0 if words[i, k] == query[j] else 1
                    best = min(row[j + 1] + 1, row[j] + 1, diagonal + cost)
                    diagonal = row[j + 1]
                    row[j + 1] = best
            out[i] = row[query.size]

    yield edit_distance, 3907, 128, (integers(4, 500_000, 20), integers(4, 24), zeros(500_000, dtype=np.int32)), 2

    @cuda.jit(device=True)
    def next_state(state):
        state ^= np.uint32(state << np.uint32(13))
        state ^= np.uint32(state >> np.uint32(17))
        return np.uint32(state ^ np.uint32(state << np.uint32(5)))

    @cuda.jit
    def darts(seeds, throws, out):
        i = cuda.grid(1)
        if i < seeds.size:
            state, hits = np.uint32(seeds[i] + 1), 0
            for _ in range(throws):
                state = next_state(state)
                x = np.float32(state) * np.float32(2**-32)
                state = next_state(state)
                y = np.float32(state) * np.float32(2**-32)
                if x * x + y * y <= np.float32(1):
                    hits += 1
            out[i] = hits

    yield darts, 2048, 256, (integers(1 << 30, 1 << 19), np.int32(400), zeros(1 << 19, dtype=np.int32)), 2

    @cuda.jit
    def in_polygon(points, corners, out):
        i = cuda.grid(1)
        if i < points.shape[0]:
            x, y, inside = points[i, 0], points[i, 1], False
            for k in range(corners.shape[0]):
                ax, ay = corners[k, 0], corners[k, 1]
                bx, by = corners[k - 1, 0], corners[k - 1, 1]
                if (ay > y) != (by > y) and x < (bx - ax) * (y - ay) / (by - ay) + ax:
                    inside = not inside
            out[i] = inside

    yield in_polygon, 7813, 256, (floats(2_000_000, 2), floats(61, 2), zeros(2_000_000, dtype=np.int32)), 2

    @cuda.jit
    def find_pattern(text, pattern, out):
        i = cuda.grid(1)
        if i < out.size:
            matched = 0
            while matched < pattern.size and text[i + matched] == pattern[matched]:
                matched += 1
            out[i] = matched

    letters = (integers(2, 40_000_016).astype(np.uint8), integers(2, 16).astype(np.uint8))
    yield find_pattern, 156250, 256, (*letters, zeros(40_000_000, dtype=np.uint8)), 2

    @cuda.jit
    def dilate(image, radius, out):
        i, j = cuda.grid(2)
        height, width = image.shape
        if i < height and j < width:
            best = image[i, j]
            for y in range(max(i - radius, 0), min(i + radius + 1, height)):
                for x in range(max(j - radius, 0), min(j + radius + 1, width)):
                    if image[y, x] > best:
                        best = image[y, x]
            out[i, j] = best

    yield dilate, (125, 188), (16, 16), (floats(2000, 3000), np.int32(3), zeros(2000, 3000)), 2

    @cuda.jit
    def wave(before, now, speed, out):
        k, j, i = cuda.grid(3)
        nx, ny, nz = now.shape
        if i < nx and j < ny and k < nz:
            around = now[(i + 1) % nx, j, k] + now[(i - 1) % nx, j, k] + now[i, (j + 1) % ny, k]
            around += now[i, (j - 1) % ny, k] + now[i, j, (k + 1) % nz] + now[i, j, (k - 1) % nz]
            out[i, j, k] = 2 * now[i, j, k] - before[i, j, k] + speed * (around - 6 * now[i, j, k])

    fields = [floats(200, 250, 300, dtype=np.float64) for _ in range(3)]
    yield wave, (10, 63, 100), (32, 4, 2), (fields[0], fields[1], np.float64(0.1), fields[2]), 3

    @cuda.jit
    def sort_blocks(x, out):
        keys = cuda.shared.array(512, np.float32)
        t = cuda.threadIdx.x
        keys[t] = x[cuda.grid(1)]
        cuda.syncthreads()
        size = 2
        while size <= 512:
            gap = size // 2
            while gap > 0:
                other = t ^ gap
                if other > t and (keys[t] > keys[other]) == ((t & size) == 0):
                    keys[t], keys[other] = keys[other], keys[t]
                cuda.syncthreads()
                gap //= 2
            size *= 2
        out[cuda.grid(1)] = keys[t]

    yield sort_blocks, 8192, 512, (floats(1 << 22), zeros(1 << 22)), 1

    @cuda.jit
    def segment_sums(starts, values, out):
        column, segment = cuda.grid(2)
        if segment < out.shape[0] and column < out.shape[1]:
            total = ZERO
            for row in range(starts[segment], starts[segment + 1]):
                total += values[row, column]
            out[segment, column] = total

    starts = np.sort(integers(400_000, 10_001))
    yield segment_sums, (4, 1250), (32, 8), (starts, floats(400_000, 128), zeros(10_000, 128)), 2

    @cuda.jit
    def great_circles(places, sites, out):
        start, stride = cuda.grid(1), cuda.gridsize(1)
        for i in range(start, places.shape[0], stride):
            nearest = math.inf
            for s in range(sites.shape[0]):
                across = math.sin((sites[s, 0] - places[i, 0]) / 2) ** 2
                along = math.sin((sites[s, 1] - places[i, 1]) / 2) ** 2
                nearest = min(nearest, across + math.cos(places[i, 0]) * math.cos(sites[s, 0]) * along)
            out[i] = 2 * math.asin(math.sqrt(nearest))

    positions = (floats(500_000, 2, dtype=np.float64), floats(50, 2, dtype=np.float64))
    yield great_circles, 1056, 256, (*positions, zeros(500_000, dtype=np.float64)), 2
