// CUDA C twins of applied.py: same algorithm and launch shape, with 32-bit indices and __restrict__.
#include "twins.cuh"

KERNEL fir(IN(float) x, int, IN(float) taps, int count, OUT(float) out, int n) {
  int i = GX;
  if (i < n) {
    float total = 0;
    for (int k = 0; k < count; k++) total += taps[k] * x[i + k];
    out[i] = total;
  }
}

KERNEL dot(IN(double) x, int n, IN(double) y, int, OUT(double) out, int) {
  __shared__ double partial[256];
  int t = threadIdx.x;
  double total = 0;
  for (int i = GX; i < n; i += int(gridDim.x * blockDim.x)) total += x[i] * y[i];
  partial[t] = total;
  __syncthreads();
  for (int half = blockDim.x / 2; half > 0; half /= 2) {
    if (t < half) partial[t] += partial[t + half];
    __syncthreads();
  }
  if (t == 0) out[blockIdx.x] = partial[0];
}

KERNEL layer_norm(IN(float) x, int h, int n, IN(float) gain, int, OUT(float) out, int, int) {
  int i = GX;
  if (i < h) {
    float mean = 0, spread = 0;
    for (int j = 0; j < n; j++) mean += x[i * n + j];
    mean /= n;
    for (int j = 0; j < n; j++) spread += (x[i * n + j] - mean) * (x[i * n + j] - mean);
    float scale = 1.0f / sqrtf(spread / n + 1e-5f);
    for (int j = 0; j < n; j++) out[i * n + j] = (x[i * n + j] - mean) * scale * gain[j];
  }
}

KERNEL scores(IN(float) q, int, int, int depth, IN(float) k, int, int, int, OUT(float) out, int heads, int n, int m) {
  int j = GX, i = GY, h = GZ;
  if (h < heads && i < n && j < m) {
    float total = 0;
    for (int d = 0; d < depth; d++) total += q[(h * n + i) * depth + d] * k[(h * m + j) * depth + d];
    out[(h * n + i) * m + j] = total;
  }
}

KERNEL embed(IN(float) table, int, int w, IN(int) tokens, int n, OUT(float) out, int, int) {
  int d = GX, t = GY;
  if (t < n && d < w) out[t * w + d] = table[tokens[t] * w + d];
}

KERNEL sobel(IN(float) image, int h, int w, OUT(float) out, int, int) {
  int i = GX, j = GY;
  if (1 <= i && i < h - 1 && 1 <= j && j < w - 1) {
    float across = 0, down = 0;
    for (int a = -1; a < 2; a++) {
      float weight = 2 - abs(a);
      across += weight * (image[(i + a) * w + j + 1] - image[(i + a) * w + j - 1]);
      down += weight * (image[(i + 1) * w + j + a] - image[(i - 1) * w + j + a]);
    }
    out[i * w + j] = sqrtf(across * across + down * down);
  }
}

KERNEL jacobi(IN(double) a, int, int w, IN(double) b, int n, IN(double) x, int, OUT(double) out, int) {
  int i = GX;
  if (i < n) {
    double total = 0;
    for (int j = 0; j < n; j++)
      if (j != i) total += a[i * w + j] * x[j];
    out[i] = (b[i] - total) / (a[i * w + i] + 1);
  }
}

KERNEL fourier(IN(float) x, int n, OUT(float) out, int h, int w) {
  int k = GX;
  if (k < h) {
    float real = 0, imaginary = 0, step = -6.2831853f / n;
    for (int t = 0; t < n; t++) {
      float angle = step * (k * t % n);
      real += x[t] * cosf(angle);
      imaginary += x[t] * sinf(angle);
    }
    out[k * w] = real, out[k * w + 1] = imaginary;
  }
}

KERNEL row_argmax(IN(float) x, int h, int w, OUT(int) out, int) {
  int i = GX, where = 0;
  if (i < h) {
    float best = x[i * w];
    for (int j = 1; j < w; j++)
      if (x[i * w + j] > best) best = x[i * w + j], where = j;
    out[i] = where;
  }
}

KERNEL block_scan(IN(int) x, int, OUT(int) out, int) {
  __shared__ int tile[512];
  int t = threadIdx.x, i = GX;
  tile[t] = x[i];
  for (int step = 1; step < int(blockDim.x); step *= 2) {
    __syncthreads();
    int before = t >= step ? tile[t - step] : 0;
    __syncthreads();
    tile[t] += before;
  }
  out[i] = tile[t];
}

KERNEL spheres(IN(float) scene, int n, int sw, OUT(float) out, int h, int w) {
  int x = GX, y = GY;
  if (y < h && x < w) {
    float u = float(x) / w, v = float(y) / h, nearest = -1e9f, shade = 0;
    for (int s = 0; s < n; s++) {
      float dx = u - scene[s * sw], dy = v - scene[s * sw + 1], radius = scene[s * sw + 3] * 0.1f;
      float inside = radius * radius - dx * dx - dy * dy;
      if (inside > 0) {
        float depth = sqrtf(inside);
        if (depth + scene[s * sw + 2] > nearest) nearest = depth + scene[s * sw + 2], shade = depth / radius;
      }
    }
    out[y * w + x] = shade;
  }
}

KERNEL convolve_3d(IN(float) volume, int, int vy, int vz, IN(float) weights, int na, int nb, int nc, OUT(float) out,
                   int nx, int ny, int nz) {
  int k = GX, j = GY, i = GZ;
  if (i < nx && j < ny && k < nz) {
    float total = 0;
    for (int a = 0; a < na; a++)
      for (int b = 0; b < nb; b++)
        for (int c = 0; c < nc; c++)
          total += volume[((i + a) * vy + j + b) * vz + k + c] * weights[(a * nb + b) * nc + c];
    out[(i * ny + j) * nz + k] = total;
  }
}

KERNEL tridiagonal(IN(float) below, int, int, IN(float) middle, int, int, IN(float) above, int, int, IN(float) right,
                   int, int, OUT(float) scratch, int, int, OUT(float) out, int n, int w) {
  int s = GX;
  if (s < w) {
    scratch[s] = above[s] / middle[s];
    out[s] = right[s] / middle[s];
    for (int i = 1; i < n; i++) {
      float pivot = middle[i * w + s] - below[i * w + s] * scratch[(i - 1) * w + s];
      scratch[i * w + s] = above[i * w + s] / pivot;
      out[i * w + s] = (right[i * w + s] - below[i * w + s] * out[(i - 1) * w + s]) / pivot;
    }
    for (int i = n - 2; i >= 0; i--) out[i * w + s] -= scratch[i * w + s] * out[(i + 1) * w + s];
  }
}

KERNEL hamming(IN(unsigned char) a, int n, int w, IN(unsigned char) b, int m, int, OUT(int) out, int, int) {
  int i = GX, j = GY, count = 0;
  if (i < n && j < m) {
    for (int k = 0; k < w; k++)
      if (a[i * w + k] != b[j * w + k]) count++;
    out[i * m + j] = count;
  }
}

KERNEL collatz(OUT(int) out, int size) {
  int i = GX, steps = 0;
  if (i < size) {
    for (long long n = i + 1; n != 1; steps++) n = n % 2 == 0 ? n / 2 : 3 * n + 1;
    out[i] = steps;
  }
}

KERNEL unfold(IN(float) x, int channels, int h, int w, OUT(float) out, int size) {
  int at = GX;
  if (at < size) {
    int j = at % (w - 2), i = at / (w - 2) % (h - 2), tap = at / ((w - 2) * (h - 2));
    out[at] = x[(tap / 9 % channels * h + i + tap % 9 / 3) * w + j + tap % 3];
  }
}

KERNEL matmul_in_place(IN(double) a, int, int n, IN(double) b, int, int, OUT(double) c, int h, int w) {
  int i = GX, j = GY;
  if (i < h && j < w) {
    c[i * w + j] = 0;
    for (int k = 0; k < n; k++) c[i * w + j] += a[i * n + k] * b[k * w + j];
  }
}

KERNEL channel_means(IN(float) x, int count, int h, int w, int channels, OUT(float) out, int, int) {
  int c = GX, n = GY;
  if (n < count && c < channels) {
    float total = 0;
    for (int i = 0; i < h; i++)
      for (int j = 0; j < w; j++) total += x[((n * h + i) * w + j) * channels + c];
    out[n * channels + c] = total / (h * w);
  }
}
