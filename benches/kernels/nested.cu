// CUDA C twins of nested.py: same algorithm and launch shape, with 32-bit indices and __restrict__.
#include "twins.cuh"

KERNEL convolve(IN(float) image, int, int iw, IN(float) weights, int kh, int kw, OUT(float) out, int h, int w) {
  int j = GX, i = GY;
  if (i < h && j < w) {
    float total = 0;
    for (int di = 0; di < kh; di++)
      for (int dj = 0; dj < kw; dj++) total += image[(i + di) * iw + j + dj] * weights[di * kw + dj];
    out[i * w + j] = total;
  }
}

KERNEL box_blur(IN(float) image, int h, int w, int radius, OUT(float) out, int, int) {
  int j = GX, i = GY, count = 0;
  if (i >= h || j >= w) return;
  float total = 0;
  for (int y = i - radius; y <= i + radius; y++)
    for (int x = j - radius; x <= j + radius; x++)
      if (0 <= y && y < h && 0 <= x && x < w) total += image[y * w + x], count++;
  out[i * w + j] = total / count;
}

KERNEL heat_3d(IN(double) u, int nx, int ny, int nz, OUT(double) out, int, int, int) {
  int k = GX, j = GY, i = GZ, at = (i * ny + j) * nz + k;
  if (1 <= i && i < nx - 1 && 1 <= j && j < ny - 1 && 1 <= k && k < nz - 1) {
    double around = u[at - ny * nz] + u[at + ny * nz] + u[at - nz] + u[at + nz] + u[at - 1] + u[at + 1];
    out[at] = u[at] + 0.1 * (around - 6.0 * u[at]);
  }
}

KERNEL smooth_3d(IN(float) u, int nx, int ny, int nz, OUT(float) out, int, int, int) {
  int i = GX, j = GY, k = GZ;
  if (0 < i && i < nx - 1 && 0 < j && j < ny - 1 && 0 < k && k < nz - 1) {
    float total = 0;
    for (int a = -1; a < 2; a++)
      for (int b = -1; b < 2; b++)
        for (int c = -1; c < 2; c++) total += u[((i + a) * ny + j + b) * nz + k + c];
    out[(i * ny + j) * nz + k] = total;
  }
}

KERNEL life(IN(unsigned char) cells, int h, int w, OUT(unsigned char) out, int, int) {
  int j = GX, i = GY, alive = 0;
  if (i < h && j < w) {
    for (int di = -1; di < 2; di++)
      for (int dj = -1; dj < 2; dj++)
        if (di != 0 || dj != 0) alive += cells[(i + di + h) % h * w + (j + dj + w) % w];
    out[i * w + j] = alive == 3 || (alive == 2 && cells[i * w + j] == 1);
  }
}

KERNEL batched_matmul(IN(float) a, int, int, int depth, IN(float) b, int, int, int, OUT(float) c, int n, int h, int w) {
  int j = GX, i = GY, batch = GZ, at = (batch * h + i) * w + j;
  if (batch < n && i < h && j < w) {
    c[at] = 0;
    for (int k = 0; k < depth; k++) c[at] += a[(batch * h + i) * depth + k] * b[(batch * depth + k) * w + j];
  }
}

KERNEL guarded_tiles(IN(float) a, int, int depth, IN(float) b, int, int, OUT(float) c, int h, int w) {
  __shared__ float sa[16][16], sb[16][16];
  int x = GX, y = GY, tx = threadIdx.x, ty = threadIdx.y;
  float total = 0;
  for (int t = 0; t < (depth + 15) / 16; t++) {
    sa[ty][tx] = 0;
    sb[ty][tx] = 0;
    if (y < h && tx + t * 16 < depth) sa[ty][tx] = a[y * depth + tx + t * 16];
    if (x < w && ty + t * 16 < depth) sb[ty][tx] = b[(ty + t * 16) * w + x];
    __syncthreads();
    for (int k = 0; k < 16; k++) total += sa[ty][k] * sb[k][tx];
    __syncthreads();
  }
  if (y < h && x < w) c[y * w + x] = total;
}

KERNEL distances(IN(float) a, int h, int depth, IN(float) b, int w, int, OUT(float) out, int, int) {
  int i = GX, j = GY;
  if (i < h && j < w) {
    float total = 0;
    for (int k = 0; k < depth; k++) {
      float d = a[i * depth + k] - b[j * depth + k];
      total += d * d;
    }
    out[i * w + j] = sqrtf(total);
  }
}

KERNEL nearest_centre(IN(float) points, int n, int depth, IN(float) centres, int count, int, OUT(int) labels, int) {
  int i = GX, label = 0;
  if (i < n) {
    float best = 1e30f;
    for (int c = 0; c < count; c++) {
      float total = 0;
      for (int k = 0; k < depth; k++) {
        float d = points[i * depth + k] - centres[c * depth + k];
        total += d * d;
      }
      if (total < best) best = total, label = c;
    }
    labels[i] = label;
  }
}

KERNEL conv_layer(IN(float) x, int, int xh, int xw, IN(float) w, int, int channels, int kh, int kw, OUT(float) out,
                  int filters, int height, int width) {
  int index = GX;
  if (index < filters * height * width) {
    int col = index % width, row = index / width % height, f = index / (width * height);
    float total = 0;
    for (int c = 0; c < channels; c++)
      for (int r = 0; r < kh; r++)
        for (int s = 0; s < kw; s++)
          total += x[(c * xh + row + r) * xw + col + s] * w[((f * channels + c) * kh + r) * kw + s];
    out[index] = fmaxf(total, 0);
  }
}

KERNEL row_softmax(IN(float) x, int n, int w, OUT(float) out, int, int) {
  int i = GX;
  if (i < n) {
    float top = x[i * w], total = 0;
    for (int j = 1; j < w; j++) top = fmaxf(top, x[i * w + j]);
    for (int j = 0; j < w; j++) total += expf(x[i * w + j] - top);
    for (int j = 0; j < w; j++) out[i * w + j] = expf(x[i * w + j] - top) / total;
  }
}

KERNEL column_sums(IN(float) x, int n, int h, int w, OUT(float) out, int, int) {
  int k = GX, i = GY;
  if (i < n && k < w) {
    float total = 0;
    for (int j = 0; j < h; j++) total += x[(i * h + j) * w + k];
    out[i * w + k] = total;
  }
}

KERNEL strided_2d(IN(float) a, int, int, IN(float) b, int, OUT(float) out, int h, int w) {
  for (int i = GY; i < h; i += int(gridDim.y * blockDim.y))
    for (int j = GX; j < w; j += int(gridDim.x * blockDim.x)) out[i * w + j] = a[i * w + j] * b[j] + 1;
}

KERNEL grayscale(IN(unsigned char) image, int h, int w, int depth, OUT(unsigned char) out, int, int) {
  int x = GX, y = GY, at = (y * w + x) * depth;
  if (y < h && x < w) out[y * w + x] = (77 * image[at] + 150 * image[at + 1] + 29 * image[at + 2]) >> 8;
}

KERNEL max_pool(IN(float) x, int, int xh, int xw, int size, OUT(float) out, int n, int h, int w) {
  int j = GX, i = GY, c = GZ;
  if (c < n && i < h && j < w) {
    float top = -1e30f;
    for (int a = 0; a < size; a++)
      for (int b = 0; b < size; b++) top = fmaxf(top, x[(c * xh + i * size + a) * xw + j * size + b]);
    out[(c * h + i) * w + j] = top;
  }
}

KERNEL bilinear(IN(float) image, int ih, int iw, int, OUT(float) out, int h, int w, int depth) {
  int j = GX, i = GY;
  if (i < h && j < w) {
    float y = float(i) * float(ih - 1) / float(h), x = float(j) * float(iw - 1) / float(w);
    int top = y, left = x, at = (top * iw + left) * depth, below = at + iw * depth;
    float fy = y - top, fx = x - left;
    for (int c = 0; c < depth; c++) {
      float upper = image[at + c] + fx * (image[at + depth + c] - image[at + c]);
      float lower = image[below + c] + fx * (image[below + depth + c] - image[below + c]);
      out[(i * w + j) * depth + c] = upper + fy * (lower - upper);
    }
  }
}
