// CUDA C twins of basic.py: same algorithm and launch shape, with 32-bit indices and __restrict__.
#include "twins.cuh"
#define STRIDE int(gridDim.x * blockDim.x)

KERNEL saxpy(float a, IN(float) x, int, IN(float) y, int, OUT(float) out, int n) {
  int i = GX;
  if (i < n) out[i] = a * x[i] + y[i];
}

KERNEL stride_add(IN(float) x, int, IN(float) y, int, OUT(float) out, int n) {
  for (int i = GX; i < n; i += STRIDE) out[i] = x[i] + y[i];
}

KERNEL stencil(IN(float) u, int h, int w, OUT(float) out, int, int) {
  int j = GX, i = GY;
  if (0 < i && i < h - 1 && 0 < j && j < w - 1)
    out[i * w + j] = 0.25f * (u[(i - 1) * w + j] + u[(i + 1) * w + j] + u[i * w + j - 1] + u[i * w + j + 1]);
}

KERNEL transpose(IN(float) a, int h, int w, OUT(float) out, int, int) {
  __shared__ float tile[32][33];
  int tx = threadIdx.x, ty = threadIdx.y, x = blockIdx.x * 32, y = blockIdx.y * 32;
  for (int k = 0; k < 32; k += 8) tile[ty + k][tx] = a[(y + ty + k) * w + x + tx];
  __syncthreads();
  for (int k = 0; k < 32; k += 8) out[(x + ty + k) * h + y + tx] = tile[tx][ty + k];
}

KERNEL matmul_naive(IN(float) a, int, int depth, IN(float) b, int, int, OUT(float) c, int h, int w) {
  int j = GX, i = GY;
  if (i < h && j < w) {
    float total = 0;
    for (int k = 0; k < depth; k++) total += a[i * depth + k] * b[k * w + j];
    c[i * w + j] = total;
  }
}

KERNEL matmul_tiled(IN(float) a, int, int depth, IN(float) b, int, int, OUT(float) c, int, int w) {
  __shared__ float sa[32][32], sb[32][32];
  int j = GX, i = GY, tx = threadIdx.x, ty = threadIdx.y;
  float total = 0;
  for (int t = 0; t < depth / 32; t++) {
    sa[ty][tx] = a[i * depth + t * 32 + tx];
    sb[ty][tx] = b[(t * 32 + ty) * w + j];
    __syncthreads();
    for (int k = 0; k < 32; k++) total += sa[ty][k] * sb[k][tx];
    __syncthreads();
  }
  c[i * w + j] = total;
}

KERNEL block_sum(IN(float) x, int n, OUT(float) out, int) {
  __shared__ float partial[32];
  int t = threadIdx.x;
  float total = 0;
  for (int i = GX; i < n; i += STRIDE) total += x[i];
  for (int offset = 16; offset > 0; offset /= 2) total += __shfl_down_sync(0xffffffff, total, offset);
  if (t % 32 == 0) partial[t / 32] = total;
  __syncthreads();
  if (t == 0) {
    for (int w = 1; w < blockDim.x / 32; w++) total += partial[w];
    out[blockIdx.x] = total;
  }
}

KERNEL histogram(IN(unsigned char) x, int n, OUT(int) bins, int) {
  __shared__ int local[256];
  int t = threadIdx.x;
  local[t] = 0;
  __syncthreads();
  for (int i = GX; i < n; i += STRIDE) atomicAdd(&local[x[i]], 1);
  __syncthreads();
  atomicAdd(&bins[t], local[t]);
}

__device__ float normal_cdf(float x) { return 0.5f * erfcf(-x * 0.70710678f); }

KERNEL black_scholes(IN(float) spot, int, IN(float) strike, int, IN(float) years, int, float rate, float vol,
                     OUT(float) out, int n) {
  int i = GX;
  if (i < n) {
    float spread = vol * sqrtf(years[i]);
    float d1 = (logf(spot[i] / strike[i]) + rate * years[i]) / spread + 0.5f * spread;
    out[i] = spot[i] * normal_cdf(d1) - strike[i] * expf(-rate * years[i]) * normal_cdf(d1 - spread);
  }
}

KERNEL nbody(IN(float) pos, int n, int w, OUT(float) acc, int, int aw) {
  int i = GX;
  float ax = 0, ay = 0, az = 0;
  for (int j = 0; j < n; j++) {
    float dx = pos[j * w] - pos[i * w], dy = pos[j * w + 1] - pos[i * w + 1], dz = pos[j * w + 2] - pos[i * w + 2];
    float r2 = dx * dx + dy * dy + dz * dz + 0.01f;
    float pull = pos[j * w + 3] / (r2 * sqrtf(r2));
    ax += dx * pull, ay += dy * pull, az += dz * pull;
  }
  acc[i * aw] = ax, acc[i * aw + 1] = ay, acc[i * aw + 2] = az;
}

KERNEL mandelbrot(OUT(int) image, int h, int w, int limit) {
  int x = GX, y = GY, steps = 0;
  double cr = 3.0 * x / w - 2.0, ci = 2.0 * y / h - 1.0, zr = 0, zi = 0;
  while (steps < limit && zr * zr + zi * zi < 4.0) {
    double next = zr * zr - zi * zi + cr;
    zi = zr * zi + zi * zr + ci;
    zr = next;
    steps++;
  }
  image[y * w + x] = steps;
}

KERNEL spmv(IN(int) starts, int, IN(int) columns, int, IN(float) values, int, IN(float) x, int, OUT(float) out, int n) {
  int row = GX;
  if (row < n) {
    float total = 0;
    for (int k = starts[row]; k < starts[row + 1]; k++) total += values[k] * x[columns[k]];
    out[row] = total;
  }
}
