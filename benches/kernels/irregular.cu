// CUDA C twins of irregular.py: same algorithm and launch shape, with 32-bit indices and __restrict__.
#include "twins.cuh"

KERNEL search(IN(float) edges, int count, IN(float) x, int n, OUT(int) out, int) {
  int i = GX;
  if (i < n) {
    int low = 0, high = count;
    while (low < high) {
      int middle = (low + high) >> 1;
      if (edges[middle] < x[i]) low = middle + 1;
      else high = middle;
    }
    out[i] = low;
  }
}

KERNEL warp_norms(IN(float) x, int rows, int width, OUT(float) out, int) {
  int row = GX >> 5, lane = threadIdx.x & 31;
  if (row < rows) {
    float total = 0;
    for (int j = lane; j < width; j += 32) total += x[row * width + j] * x[row * width + j];
    for (int offset = 16; offset > 0; offset /= 2) total += __shfl_down_sync(0xFFFFFFFF, total, offset);
    if (lane == 0) out[row] = sqrtf(total);
  }
}

KERNEL relax(IN(int) neighbours, int, int degree, IN(float) weights, int, int, IN(float) before, int, OUT(float) after, int n) {
  int v = GX;
  if (v < n) {
    float best = before[v];
    for (int e = 0; e < degree; e++) {
      int u = neighbours[v * degree + e];
      if (u == v) continue;
      best = fminf(best, before[u] + weights[v * degree + e]);
    }
    after[v] = best;
  }
}

KERNEL edit_distance(IN(int) words, int n, int length, IN(int) query, int size, OUT(int) out, int) {
  int i = GX, row[33];
  if (i < n) {
    for (int j = 0; j <= size; j++) row[j] = j;
    for (int k = 0; k < length; k++) {
      int diagonal = row[0];
      row[0] = k + 1;
      for (int j = 0; j < size; j++) {
        int cost = words[i * length + k] == query[j] ? 0 : 1;
        int best = min(min(row[j + 1] + 1, row[j] + 1), diagonal + cost);
        diagonal = row[j + 1];
        row[j + 1] = best;
      }
    }
    out[i] = row[size];
  }
}

__device__ unsigned next_state(unsigned state) {
  state ^= state << 13;
  state ^= state >> 17;
  return state ^ state << 5;
}

KERNEL darts(IN(int) seeds, int n, int throws, OUT(int) out, int) {
  int i = GX;
  if (i < n) {
    unsigned state = seeds[i] + 1;
    int hits = 0;
    for (int k = 0; k < throws; k++) {
      state = next_state(state);
      float x = float(state) * 0x1p-32f;
      state = next_state(state);
      float y = float(state) * 0x1p-32f;
      if (x * x + y * y <= 1) hits++;
    }
    out[i] = hits;
  }
}

KERNEL in_polygon(IN(float) points, int n, int, IN(float) corners, int count, int, OUT(int) out, int) {
  int i = GX;
  if (i < n) {
    float x = points[2 * i], y = points[2 * i + 1];
    bool inside = false;
    for (int k = 0, last = count - 1; k < count; last = k++) {
      float ax = corners[2 * k], ay = corners[2 * k + 1], bx = corners[2 * last], by = corners[2 * last + 1];
      if ((ay > y) != (by > y) && x < (bx - ax) * (y - ay) / (by - ay) + ax) inside = !inside;
    }
    out[i] = inside;
  }
}

KERNEL find_pattern(IN(unsigned char) text, int, IN(unsigned char) pattern, int size, OUT(unsigned char) out, int n) {
  int i = GX;
  if (i < n) {
    int matched = 0;
    while (matched < size && text[i + matched] == pattern[matched]) matched++;
    out[i] = matched;
  }
}

KERNEL dilate(IN(float) image, int height, int width, int radius, OUT(float) out, int, int) {
  int i = GX, j = GY;
  if (i < height && j < width) {
    float best = image[i * width + j];
    for (int y = max(i - radius, 0); y < min(i + radius + 1, height); y++)
      for (int x = max(j - radius, 0); x < min(j + radius + 1, width); x++)
        if (image[y * width + x] > best) best = image[y * width + x];
    out[i * width + j] = best;
  }
}

KERNEL wave(IN(double) before, int, int, int, IN(double) now, int nx, int ny, int nz, double speed, OUT(double) out, int, int, int) {
  int k = GX, j = GY, i = GZ;
  auto at = [=](int i, int j, int k) { return (i * ny + j) * nz + k; };
  if (i < nx && j < ny && k < nz) {
    double around = now[at((i + 1) % nx, j, k)] + now[at((i + nx - 1) % nx, j, k)] + now[at(i, (j + 1) % ny, k)];
    around += now[at(i, (j + ny - 1) % ny, k)] + now[at(i, j, (k + 1) % nz)] + now[at(i, j, (k + nz - 1) % nz)];
    out[at(i, j, k)] = 2 * now[at(i, j, k)] - before[at(i, j, k)] + speed * (around - 6 * now[at(i, j, k)]);
  }
}

KERNEL sort_blocks(IN(float) x, int, OUT(float) out, int) {
  __shared__ float keys[512];
  int t = threadIdx.x;
  keys[t] = x[GX];
  __syncthreads();
  for (int size = 2; size <= 512; size *= 2) {
    for (int gap = size / 2; gap > 0; gap /= 2) {
      int other = t ^ gap;
      if (other > t && (keys[t] > keys[other]) == ((t & size) == 0)) {
        float mine = keys[t];
        keys[t] = keys[other];
        keys[other] = mine;
      }
      __syncthreads();
    }
  }
  out[GX] = keys[t];
}

KERNEL segment_sums(IN(int) starts, int, IN(float) values, int, int width, OUT(float) out, int segments, int) {
  int column = GX, segment = GY;
  if (segment < segments && column < width) {
    float total = 0;
    for (int row = starts[segment]; row < starts[segment + 1]; row++) total += values[row * width + column];
    out[segment * width + column] = total;
  }
}

KERNEL great_circles(IN(double) places, int n, int, IN(double) sites, int count, int, OUT(double) out, int) {
  for (int i = GX; i < n; i += int(gridDim.x * blockDim.x)) {
    double nearest = 1e300;
    for (int s = 0; s < count; s++) {
      double across = sin((sites[2 * s] - places[2 * i]) / 2), along = sin((sites[2 * s + 1] - places[2 * i + 1]) / 2);
      nearest = fmin(nearest, across * across + cos(places[2 * i]) * cos(sites[2 * s]) * (along * along));
    }
    out[i] = 2 * asin(sqrt(nearest));
  }
}
