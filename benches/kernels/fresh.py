"""Ten kernels from fields that the other sets have none of. No pass was tuned on them. Their twins are in fresh.cu."""

import math

import numpy as np

f32 = np.float32
BLOCK = 256
LAYERS = 24  # thin_film


def cases(cuda, rng, small=False):
    """Yield (kernel, grid, block, host arguments, position of the output) for each kernel."""

    def size(full, little):
        return little if small else full

    def floats(*shape):
        return rng.random(shape, dtype=np.float32)

    def zeros(*shape, dtype=np.float32):
        return np.zeros(shape, dtype)

    def blocks(n, per=BLOCK):
        return (n + per - 1) // per

    # Radio astronomy: sums each channel at the delay that a dispersion measure gives it.
    @cuda.jit
    def dedisperse(spectra, delays, measures, out):
        t, d = cuda.grid(2)
        if d < out.shape[0] and t < out.shape[1]:
            total = f32(0)
            for c in range(spectra.shape[0]):
                total += f32(spectra[c, t + int(measures[d] * delays[c])])
            out[d, t] = total

    channels, trials, samples = size((509, 201, 20011), (9, 5, 70))
    spectra = rng.integers(0, 256, (channels, samples + 1000), dtype=np.uint8)
    args = (spectra, np.sort(floats(channels)), np.linspace(0, 999, trials, dtype=f32), zeros(trials, samples))
    yield dedisperse, (blocks(samples, 64), blocks(trials, 4)), (64, 4), args, 3

    # Tomography: adds up each view of a pixel.
    @cuda.jit
    def back_project(sinogram, cosines, sines, out):
        col, row = cuda.grid(2)
        n, bins = out.shape[0], sinogram.shape[1]
        if row >= n or col >= n:
            return
        x, y, total = f32(col - n // 2), f32(row - n // 2), f32(0)
        for view in range(sinogram.shape[0]):
            u = x * cosines[view] + y * sines[view] + f32(bins // 2)
            k = int(math.floor(u))
            if 0 <= k < bins - 1:
                share = u - f32(k)
                total += (f32(1) - share) * sinogram[view, k] + share * sinogram[view, k + 1]
        out[row, col] = total

    views, n = size((721, 1501), (11, 21))
    angles = np.linspace(0, np.pi, views, dtype=f32)
    args = (floats(views, n), np.cos(angles), np.sin(angles), zeros(n, n))
    yield back_project, (blocks(n, 16), blocks(n, 16)), (16, 16), args, 3

    # Cryptography: the XTEA cipher in counter mode.
    @cuda.jit
    def xtea(key, text, out):
        i = cuda.grid(1)
        if i < text.shape[0]:
            u32 = np.uint32
            a, b, total = u32(i), u32(0x1234), u32(0)
            for _ in range(32):
                a = u32(a + ((((b << u32(4)) ^ (b >> u32(5))) + b) ^ (total + key[total & u32(3)])))
                total = u32(total + u32(0x9E3779B9))
                b = u32(b + ((((a << u32(4)) ^ (a >> u32(5))) + a) ^ (total + key[(total >> u32(11)) & u32(3)])))
            out[i, 0] = text[i, 0] ^ a
            out[i, 1] = text[i, 1] ^ b

    n = size(20_000_003, 300)
    words = [rng.integers(0, 1 << 32, shape, dtype=np.uint32) for shape in (4, (n, 2))]
    yield xtea, blocks(n), BLOCK, (*words, zeros(n, 2, dtype=np.uint32)), 2

    # Quantum computing: one gate on one qubit of a state vector.
    @cuda.jit
    def apply_gate(state, gate, qubit, out):
        t = cuda.grid(1)
        if t < state.shape[0] // 2:
            low = ((t >> qubit) << (qubit + 1)) | (t & ((1 << qubit) - 1))
            high = low | (1 << qubit)
            a, b = complex(state[low, 0], state[low, 1]), complex(state[high, 0], state[high, 1])
            for row, at in enumerate((low, high)):
                new = complex(gate[row, 0], gate[row, 1]) * a + complex(gate[row, 2], gate[row, 3]) * b
                out[at, 0], out[at, 1] = new.real, new.imag

    n = size(1 << 25, 256)
    args = (rng.random((n, 2)), rng.random((2, 4)), np.int32(5), zeros(n, 2, dtype=np.float64))
    yield apply_gate, blocks(n // 2), BLOCK, args, 3

    # Neuroscience: Izhikevich's neurons, counting their spikes.
    @cuda.jit
    def spike_counts(recovery, drive, stimulus, dt, out):
        i = cuda.grid(1)
        if i < out.size:
            v, u, spikes = f32(-65), f32(-13), 0
            for step in range(stimulus.size):
                v += dt * (f32(0.04) * v * v + f32(5) * v + f32(140) - u + drive[i] * stimulus[step])
                u += dt * recovery[i] * (f32(0.2) * v - u)
                if v >= f32(30):
                    v = f32(-65)
                    u += f32(8)
                    spikes += 1
            out[i] = spikes

    n, steps = size((1_000_003, 1501), (100, 200))
    args = (floats(n) * f32(0.08) + f32(0.02), floats(n) * 10 + 10, floats(steps) + f32(0.5), f32(0.25))
    yield spike_counts, blocks(n), BLOCK, (*args, zeros(n, dtype=np.int32)), 4

    # Decision forests: each row walks down every tree.
    @cuda.jit
    def forest(rows, feature, threshold, leaves, out):
        i = cuda.grid(1)
        if i < rows.shape[0]:
            total, inner = f32(0), feature.shape[1]
            for tree in range(feature.shape[0]):
                node = 0
                while node < inner:
                    node = 2 * node + (1 if rows[i, feature[tree, node]] < threshold[tree, node] else 2)
                total += leaves[tree, node - inner]
            out[i] = total

    n, trees = size((500_009, 101), (100, 5))
    model = (rng.integers(0, 23, (trees, 255), dtype=np.int32), floats(trees, 255), floats(trees, 256))
    yield forest, blocks(n), BLOCK, (floats(n, 23), *model, zeros(n)), 4

    # Celestial mechanics: Kepler's equation by Newton's method.
    @cuda.jit
    def kepler(mean, eccentricity, out):
        i = cuda.grid(1)
        if i < mean.size:
            e, anomaly = eccentricity[i], mean[i]
            for _ in range(50):
                change = (anomaly - e * math.sin(anomaly) - mean[i]) / (1.0 - e * math.cos(anomaly))
                anomaly -= change
                if abs(change) < 1e-12:
                    break
            out[i, 0] = math.cos(anomaly) - e
            out[i, 1] = math.sqrt(1.0 - e * e) * math.sin(anomaly)

    n = size(10_000_019, 300)
    args = (rng.random(n) * 6.28, rng.random(n) * 0.8, zeros(n, 2, dtype=np.float64))
    yield kepler, blocks(n), BLOCK, args, 2

    # Terrain analysis: the steepest way down from each cell, and its slope.
    @cuda.jit
    def flow_direction(height, spacing, out):
        row, col = cuda.grid(2)
        if row < height.shape[0] and col < height.shape[1]:
            steepest, code = f32(0), 0
            for a in range(-1, 2):
                for b in range(-1, 2):
                    i, j = row + a, col + b
                    if (a != 0 or b != 0) and 0 <= i < height.shape[0] and 0 <= j < height.shape[1]:
                        drop = (height[row, col] - height[i, j]) / (spacing * math.sqrt(f32(a * a + b * b)))
                        if drop > steepest:
                            steepest, code = drop, 3 * a + b + 5
            out[row, col] = f32(code) + steepest

    h, w = size((6007, 7001), (19, 35))
    yield flow_direction, (blocks(h, 16), blocks(w, 16)), (16, 16), (floats(h, w), f32(30), zeros(h, w)), 2

    # Optics: the reflectance of a stack of films, by transfer matrices.
    @cuda.jit
    def thin_film(index, thickness, wavelengths, out):
        w, s = cuda.grid(2)
        if s < out.shape[0] and w < out.shape[1]:
            a, b, c, d = f32(1), f32(0), f32(0), f32(1)
            for layer in range(LAYERS):
                n = index[s, layer]
                phase = f32(2 * math.pi) * n * thickness[s, layer] / wavelengths[w]
                cos, sin = math.cos(phase), math.sin(phase)
                a, b = a * cos - b * n * sin, a * sin / n + b * cos
                c, d = c * cos + d * n * sin, d * cos - c * sin / n
            glass = f32(1.5)
            out[s, w] = ((a - glass * d) ** 2 + (glass * b - c) ** 2) / ((a + glass * d) ** 2 + (glass * b + c) ** 2)

    stacks, n = size((5003, 1001), (5, 40))
    args = (floats(stacks, LAYERS) + f32(1.3), floats(stacks, LAYERS) * 150, np.linspace(400, 800, n, dtype=f32))
    yield thin_film, (blocks(n, 32), blocks(stacks, 8)), (32, 8), (*args, zeros(stacks, n)), 3

    # Speech and audio: a cascade of second-order filters along each channel.
    @cuda.jit
    def biquads(signal, sections, out):
        c = cuda.grid(1)
        if c >= signal.shape[1]:
            return
        state = cuda.local.array((6, 2), np.float32)
        for s in range(6):
            state[s, 0] = state[s, 1] = f32(0)
        for t in range(signal.shape[0]):
            x = signal[t, c]
            for s in range(6):
                y = sections[s, 0] * x + state[s, 0]
                state[s, 0] = sections[s, 1] * x - sections[s, 3] * y + state[s, 1]
                state[s, 1] = sections[s, 2] * x - sections[s, 4] * y
                x = y
            out[t, c] = x

    steps, n = size((1201, 60_013), (30, 70))
    args = (floats(steps, n), floats(6, 5) * f32(0.4) + f32(0.1), zeros(steps, n))
    yield biquads, blocks(n, 128), 128, args, 2
