// CUDA C twins of fresh.py: same algorithm, float types and launch shape, with 32-bit indices and __restrict__.
#include "twins.cuh"

constexpr int LAYERS = 24;

KERNEL dedisperse(IN(unsigned char) spectra, int channels, int length, IN(float) delays, int, IN(float) measures, int,
                  OUT(float) out, int trials, int samples) {
  int t = GX, d = GY;
  if (d < trials && t < samples) {
    float total = 0;
    for (int c = 0; c < channels; c++) total += float(spectra[c * length + t + int(measures[d] * delays[c])]);
    out[d * samples + t] = total;
  }
}

KERNEL back_project(IN(float) sinogram, int views, int bins, IN(float) cosines, int, IN(float) sines, int,
                    OUT(float) out, int n, int) {
  int col = GX, row = GY;
  if (row >= n || col >= n) return;
  float x = col - n / 2, y = row - n / 2, total = 0;
  for (int view = 0; view < views; view++) {
    float u = x * cosines[view] + y * sines[view] + float(bins / 2);
    int k = int(floorf(u));
    if (0 <= k && k < bins - 1) {
      float share = u - float(k);
      total += (1.f - share) * sinogram[view * bins + k] + share * sinogram[view * bins + k + 1];
    }
  }
  out[row * n + col] = total;
}

KERNEL xtea(IN(unsigned) key, int, IN(unsigned) text, int n, int, OUT(unsigned) out, int, int) {
  int i = GX;
  if (i < n) {
    unsigned a = i, b = 0x1234, total = 0;
    for (int round = 0; round < 32; round++) {
      a += (((b << 4) ^ (b >> 5)) + b) ^ (total + key[total & 3]);
      total += 0x9E3779B9u;
      b += (((a << 4) ^ (a >> 5)) + a) ^ (total + key[(total >> 11) & 3]);
    }
    out[2 * i] = text[2 * i] ^ a;
    out[2 * i + 1] = text[2 * i + 1] ^ b;
  }
}

KERNEL apply_gate(IN(double2) state, int n, int, IN(double) gate, int, int, int qubit, OUT(double2) out, int, int) {
  int t = GX;
  if (t < n / 2) {
    int low = ((t >> qubit) << (qubit + 1)) | (t & ((1 << qubit) - 1)), high = low | (1 << qubit);
    double2 a = state[low], b = state[high];
    for (int row = 0; row < 2; row++) {
      const double *g = gate + 4 * row;
      out[row ? high : low] = {g[0] * a.x - g[1] * a.y + (g[2] * b.x - g[3] * b.y),
                               g[0] * a.y + g[1] * a.x + (g[2] * b.y + g[3] * b.x)};
    }
  }
}

KERNEL spike_counts(IN(float) recovery, int, IN(float) drive, int, IN(float) stimulus, int steps, float dt, OUT(int) out,
                    int n) {
  int i = GX;
  if (i < n) {
    float v = -65, u = -13;
    int spikes = 0;
    for (int step = 0; step < steps; step++) {
      v += dt * (0.04f * v * v + 5.f * v + 140.f - u + drive[i] * stimulus[step]);
      u += dt * recovery[i] * (0.2f * v - u);
      if (v >= 30.f) {
        v = -65;
        u += 8.f;
        spikes++;
      }
    }
    out[i] = spikes;
  }
}

KERNEL forest(IN(float) rows, int n, int width, IN(int) feature, int trees, int inner, IN(float) threshold, int, int,
              IN(float) leaves, int, int ends, OUT(float) out, int) {
  int i = GX;
  if (i < n) {
    float total = 0;
    for (int tree = 0; tree < trees; tree++) {
      int node = 0;
      while (node < inner)
        node = 2 * node + (rows[i * width + feature[tree * inner + node]] < threshold[tree * inner + node] ? 1 : 2);
      total += leaves[tree * ends + node - inner];
    }
    out[i] = total;
  }
}

KERNEL kepler(IN(double) mean, int n, IN(double) eccentricity, int, OUT(double) out, int, int) {
  int i = GX;
  if (i < n) {
    double e = eccentricity[i], anomaly = mean[i];
    for (int round = 0; round < 50; round++) {
      double change = (anomaly - e * sin(anomaly) - mean[i]) / (1.0 - e * cos(anomaly));
      anomaly -= change;
      if (fabs(change) < 1e-12) break;
    }
    out[2 * i] = cos(anomaly) - e;
    out[2 * i + 1] = sqrt(1.0 - e * e) * sin(anomaly);
  }
}

KERNEL flow_direction(IN(float) height, int h, int w, float spacing, OUT(float) out, int, int) {
  int row = GX, col = GY;
  if (row < h && col < w) {
    float steepest = 0;
    int code = 0;
    for (int a = -1; a < 2; a++)
      for (int b = -1; b < 2; b++) {
        int i = row + a, j = col + b;
        if ((a != 0 || b != 0) && 0 <= i && i < h && 0 <= j && j < w) {
          float drop = (height[row * w + col] - height[i * w + j]) / (spacing * sqrtf(float(a * a + b * b)));
          if (drop > steepest) {
            steepest = drop;
            code = 3 * a + b + 5;
          }
        }
      }
    out[row * w + col] = float(code) + steepest;
  }
}

KERNEL thin_film(IN(float) index, int, int, IN(float) thickness, int, int, IN(float) wavelengths, int, OUT(float) out,
                 int stacks, int count) {
  int w = GX, s = GY;
  if (s < stacks && w < count) {
    float a = 1, b = 0, c = 0, d = 1;
    for (int layer = 0; layer < LAYERS; layer++) {
      float n = index[s * LAYERS + layer];
      float phase = 6.283185307179586f * n * thickness[s * LAYERS + layer] / wavelengths[w];
      float cosine = cosf(phase), sine = sinf(phase);
      float next_a = a * cosine - b * n * sine, next_c = c * cosine + d * n * sine;
      b = a * sine / n + b * cosine;
      d = d * cosine - c * sine / n;
      a = next_a;
      c = next_c;
    }
    float p = a - 1.5f * d, q = 1.5f * b - c, r = a + 1.5f * d, t = 1.5f * b + c;
    out[s * count + w] = (p * p + q * q) / (r * r + t * t);
  }
}

KERNEL biquads(IN(float) signal, int steps, int channels, IN(float) sections, int, int, OUT(float) out, int, int) {
  int c = GX;
  if (c >= channels) return;
  float state[6][2] = {};
  for (int t = 0; t < steps; t++) {
    float x = signal[t * channels + c];
    for (int s = 0; s < 6; s++) {
      const float *k = sections + 5 * s;
      float y = k[0] * x + state[s][0];
      state[s][0] = k[1] * x - k[3] * y + state[s][1];
      state[s][1] = k[2] * x - k[4] * y;
      x = y;
    }
    out[t * channels + c] = x;
  }
}
