// CUDA C twins of mixed.py: same algorithm and launch shape, with 32-bit indices and __restrict__.
#include "twins.cuh"

KERNEL matvec(IN(float) a, int h, int w, IN(float) x, int, OUT(float) out, int) {
  int i = GX;
  if (i < h) {
    float total = 0;
    for (int j = 0; j < w; j++) total += a[i * w + j] * x[j];
    out[i] = total;
  }
}

KERNEL plane_sums(IN(float) x, int, int h, int w, OUT(float) out, int) {
  __shared__ float partial[256];
  int plane = blockIdx.x, tx = threadIdx.x, ty = threadIdx.y, t = ty * blockDim.x + tx;
  float total = 0;
  for (int i = ty; i < h; i += int(blockDim.y))
    for (int j = tx; j < w; j += int(blockDim.x)) total += x[(plane * h + i) * w + j];
  partial[t] = total;
  for (int half = 128; half > 0; half /= 2) {
    __syncthreads();
    if (t < half) partial[t] += partial[t + half];
  }
  if (t == 0) out[plane] = partial[0];
}

KERNEL pair_counts(IN(float) points, int n, int w, OUT(int) bins, int size) {
  int i = GX, near = 0;
  if (i < n) {
    for (int j = i + 1; j < n; j++) {
      float d = 0;
      for (int k = 0; k < w; k++) d += fabsf(points[i * w + k] - points[j * w + k]);
      if (d < 0.5f) near++;
    }
    atomicAdd(&bins[near % size], 1);
  }
}

KERNEL co_occurrence(IN(unsigned char) image, int h, int w, OUT(int) counts, int, int cw) {
  int j = GX, i = GY;
  if (i < h - 1 && j < w - 1) atomicAdd(&counts[image[i * w + j] * cw + image[(i + 1) * w + j + 1]], 1);
}

KERNEL halo_tiles(IN(float) u, int, int uw, OUT(float) out, int, int w) {
  __shared__ float tile[18][18];
  int tx = threadIdx.x, ty = threadIdx.y, left = blockIdx.x * 16, top = blockIdx.y * 16;
  for (int y = ty; y < 18; y += 16)
    for (int x = tx; x < 18; x += 16) tile[y][x] = u[(top + y) * uw + left + x];
  __syncthreads();
  float total = 0;
  for (int y = 0; y < 3; y++)
    for (int x = 0; x < 3; x++) total += tile[ty + y][tx + x];
  out[(top + ty) * w + left + tx] = total;
}

KERNEL median(IN(float) image, int, int iw, OUT(float) out, int h, int w) {
  float window[9];
  int j = GX, i = GY;
  if (i < h && j < w) {
    for (int a = 0; a < 3; a++)
      for (int b = 0; b < 3; b++) window[a * 3 + b] = image[(i + a) * iw + j + b];
    for (int a = 0; a < 5; a++)
      for (int b = a + 1; b < 9; b++) {
        float low = fminf(window[a], window[b]), high = fmaxf(window[a], window[b]);
        window[a] = low, window[b] = high;
      }
    out[i * w + j] = window[4];
  }
}

KERNEL sweep_down(IN(float) u, int nx, int ny, int nz, OUT(float) out, int, int, int) {
  int k = GX, j = GY;
  if (0 < j && j < ny - 1 && 0 < k && k < nz - 1)
    for (int i = 1; i < nx - 1; i++) {
      int at = (i * ny + j) * nz + k;
      float sides = u[at - nz] + u[at + nz] + u[at - 1] + u[at + 1];
      out[at] = u[at - ny * nz] + u[at + ny * nz] + sides;
    }
}

KERNEL permute(IN(float) x, int nx, int ny, int nz, OUT(float) out, int, int, int) {
  int k = GX, j = GY, i = GZ;
  if (i < nx && j < ny && k < nz) out[(k * nx + i) * ny + j] = x[(i * ny + j) * nz + k];
}

KERNEL min_plus(IN(int) d, int n, int w, OUT(int) out, int, int) {
  int j = GX, i = GY;
  if (i < n && j < w) {
    int best = d[i * w + j];
    for (int k = 0; k < n; k++) {
      int through = d[i * w + k] + d[k * w + j];
      if (through < best) best = through;
    }
    out[i * w + j] = best;
  }
}

KERNEL potential(IN(double) atoms, int n, int aw, OUT(double) out, int h, int w) {
  int j = GX, i = GY;
  if (i < h && j < w) {
    double total = 0;
    for (int a = 0; a < n; a++) {
      double dx = i * 0.001 - atoms[a * aw], dy = j * 0.001 - atoms[a * aw + 1], dz = atoms[a * aw + 2];
      total += atoms[a * aw + 3] / sqrt(dx * dx + dy * dy + dz * dz);
    }
    out[i * w + j] = total;
  }
}

KERNEL covariance(IN(float) x, int n, int w, OUT(float) out, int h, int) {
  int j = GX, i = GY;
  if (j <= i && i < h) {
    float total = 0;
    for (int k = 0; k < n; k++) total += x[k * w + i] * x[k * w + j];
    out[i * h + j] = total;
  }
}

KERNEL running_sums(IN(float) x, int h, int w, OUT(float) out, int, int) {
  int j = GX;
  if (j < w) {
    out[j] = x[j];
    for (int i = 1; i < h; i++) out[i * w + j] = out[(i - 1) * w + j] + x[i * w + j];
  }
}

KERNEL lookup(IN(float) table, int size, IN(float) keys, int h, int w, OUT(int) out, int, int) {
  int j = GX, i = GY, low = 0, high = size;
  if (i < h && j < w) {
    while (low < high) {
      int middle = (low + high) / 2;
      if (table[middle] < keys[i * w + j]) low = middle + 1;
      else high = middle;
    }
    out[i * w + j] = low;
  }
}

KERNEL stream_lattice(IN(float) f, int h, int w, int directions, OUT(float) out, int, int, int) {
  int x = GX, y = GY;
  if (y < h && x < w)
    for (int q = 0; q < directions; q++)
      out[((y + q / 3 - 1 + h) % h * w + (x + q % 3 - 1 + w) % w) * directions + q] = f[(y * w + x) * directions + q];
}
