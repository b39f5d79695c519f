"""Four programs on small vectors and matrices, each written with array expressions and with scalars."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from keelback import cuda
from numpy import float32 as f32

SOFTENING = f32(0.01)
FAR = f32(1e30)
BOUNCES = 3
NEWTON_STEPS = 8
TICK, DRIFT, NOISE = f32(0.1), f32(0.01), f32(0.25)


@cuda.jit
def nbody_arrays(out, p, mass):
    i = cuda.grid(1)
    if i < len(p):
        total = np.zeros(3, f32)
        for j in range(len(p)):
            d = p[j] - p[i]
            r = np.linalg.norm(d) + SOFTENING
            total += d * (mass[j] / (r * r * r))
        out[i] = total


@cuda.jit
def nbody_scalars(out, p, mass):
    i = cuda.grid(1)
    if i < len(p):
        ax = ay = az = f32(0)
        for j in range(len(p)):
            dx, dy, dz = p[j, 0] - p[i, 0], p[j, 1] - p[i, 1], p[j, 2] - p[i, 2]
            r = math.sqrt(dx * dx + dy * dy + dz * dz) + SOFTENING
            pull = mass[j] / (r * r * r)
            ax, ay, az = ax + dx * pull, ay + dy * pull, az + dz * pull
        out[i, 0], out[i, 1], out[i, 2] = ax, ay, az


@cuda.jit(device=True)
def unit(v):
    return v / np.linalg.norm(v)


@cuda.jit
def rays_arrays(out, aims, centres, radii, colours):
    i = cuda.grid(1)
    if i < len(aims):
        origin, direction = np.zeros(3, f32), unit(np.array((aims[i, 0], aims[i, 1], f32(1))))
        light, seen, weight = np.array((f32(0.6), f32(0), f32(-0.8))), np.zeros(3, f32), f32(1)
        for _ in range(BOUNCES):
            nearest, hit = FAR, -1
            for s in range(len(centres)):
                offset = centres[s] - origin
                along = offset @ direction
                inside = along * along - offset @ offset + radii[s] * radii[s]
                if inside > 0:
                    t = along - math.sqrt(inside)
                    if SOFTENING < t < nearest:
                        nearest, hit = t, s
            if hit < 0:
                break
            origin = origin + nearest * direction
            normal = unit(origin - centres[hit])
            seen += colours[hit] * (weight * max(normal @ light, f32(0)))
            direction = direction - f32(2) * (direction @ normal) * normal
            weight *= f32(0.5)
        out[i] = seen


@cuda.jit(device=True)
def unit_parts(x, y, z):
    length = math.sqrt(x * x + y * y + z * z)
    return x / length, y / length, z / length


@cuda.jit
def rays_scalars(out, aims, centres, radii, colours):
    i = cuda.grid(1)
    if i < len(aims):
        ox = oy = oz = red = green = blue = f32(0)
        dx, dy, dz = unit_parts(aims[i, 0], aims[i, 1], f32(1))
        lx, ly, lz, weight = f32(0.6), f32(0), f32(-0.8), f32(1)
        for _ in range(BOUNCES):
            nearest, hit = FAR, -1
            for s in range(len(centres)):
                x, y, z = centres[s, 0] - ox, centres[s, 1] - oy, centres[s, 2] - oz
                along = x * dx + y * dy + z * dz
                inside = along * along - (x * x + y * y + z * z) + radii[s] * radii[s]
                if inside > 0:
                    t = along - math.sqrt(inside)
                    if SOFTENING < t < nearest:
                        nearest, hit = t, s
            if hit < 0:
                break
            ox, oy, oz = ox + nearest * dx, oy + nearest * dy, oz + nearest * dz
            nx, ny, nz = unit_parts(ox - centres[hit, 0], oy - centres[hit, 1], oz - centres[hit, 2])
            lit = weight * max(nx * lx + ny * ly + nz * lz, f32(0))
            red, green, blue = red + colours[hit, 0] * lit, green + colours[hit, 1] * lit, blue + colours[hit, 2] * lit
            turn = f32(2) * (dx * nx + dy * ny + dz * nz)
            dx, dy, dz = dx - turn * nx, dy - turn * ny, dz - turn * nz
            weight *= f32(0.5)
        out[i, 0], out[i, 1], out[i, 2] = red, green, blue


@cuda.jit
def polar_arrays(out, matrices):
    i = cuda.grid(1)
    if i < len(matrices):
        x = matrices[i].copy()
        for _ in range(NEWTON_STEPS):
            x = (x + np.linalg.inv(x).T) * 0.5
        out[i] = x


@cuda.jit
def polar_cofactors(out, matrices):
    """As the scalar form, it trusts the cofactors, where `inv` tests whether it must pivot or raise."""
    i = cuda.grid(1)
    if i < len(matrices):
        x = matrices[i].copy()
        for _ in range(NEWTON_STEPS):
            cofactors = np.array((np.cross(x[1], x[2]), np.cross(x[2], x[0]), np.cross(x[0], x[1])))
            x = (x + cofactors * (f32(1) / (x[0] @ cofactors[0]))) * 0.5
        out[i] = x


@cuda.jit
def polar_scalars(out, matrices):
    n = cuda.grid(1)
    if n < len(matrices):
        m, half = matrices[n], f32(0.5)
        a, b, c, d, e, f, g, h, i = m[0, 0], m[0, 1], m[0, 2], m[1, 0], m[1, 1], m[1, 2], m[2, 0], m[2, 1], m[2, 2]
        for _ in range(NEWTON_STEPS):
            ca, cb, cc = e * i - f * h, f * g - d * i, d * h - e * g
            cd, ce, cf = h * c - i * b, i * a - g * c, g * b - h * a
            cg, ch, ci = b * f - c * e, c * d - a * f, a * e - b * d
            s = f32(1) / (a * ca + b * cb + c * cc)
            a, b, c = (a + ca * s) * half, (b + cb * s) * half, (c + cc * s) * half
            d, e, f = (d + cd * s) * half, (e + ce * s) * half, (f + cf * s) * half
            g, h, i = (g + cg * s) * half, (h + ch * s) * half, (i + ci * s) * half
        u = out[n]
        u[0, 0], u[0, 1], u[0, 2], u[1, 0], u[1, 1], u[1, 2], u[2, 0], u[2, 1], u[2, 2] = a, b, c, d, e, f, g, h, i


@cuda.jit
def kalman_arrays(out, readings, motion, sensor):
    """Follows a position and a velocity from one reading at each step."""
    i = cuda.grid(1)
    if i < len(out):
        x, p = np.zeros(2, f32), np.eye(2, dtype=f32)
        for step in range(len(readings)):
            x = motion @ x
            p = motion @ p @ motion.T + DRIFT * np.eye(2, dtype=f32)
            spread = p @ sensor
            gain = spread / (sensor @ spread + NOISE)
            x = x + gain * (readings[step, i] - sensor @ x)
            p = p - np.outer(gain, sensor @ p)
        out[i] = x


@cuda.jit
def kalman_scalars(out, readings, motion, sensor):
    i = cuda.grid(1)
    if i < len(out):
        a, b, c, d, h0, h1 = motion[0, 0], motion[0, 1], motion[1, 0], motion[1, 1], sensor[0], sensor[1]
        x0 = x1 = p01 = p10 = f32(0)
        p00 = p11 = f32(1)
        for step in range(len(readings)):
            x0, x1 = a * x0 + b * x1, c * x0 + d * x1
            m00, m01, m10, m11 = a * p00 + b * p10, a * p01 + b * p11, c * p00 + d * p10, c * p01 + d * p11
            p00, p01 = m00 * a + m01 * b + DRIFT, m00 * c + m01 * d
            p10, p11 = m10 * a + m11 * b, m10 * c + m11 * d + DRIFT
            s0, s1 = p00 * h0 + p01 * h1, p10 * h0 + p11 * h1
            total = h0 * s0 + h1 * s1 + NOISE
            k0, k1 = s0 / total, s1 / total
            surprise = readings[step, i] - (h0 * x0 + h1 * x1)
            x0, x1 = x0 + k0 * surprise, x1 + k1 * surprise
            r0, r1 = h0 * p00 + h1 * p10, h0 * p01 + h1 * p11
            p00, p01, p10, p11 = p00 - k0 * r0, p01 - k0 * r1, p10 - k1 * r0, p11 - k1 * r1
        out[i, 0], out[i, 1] = x0, x1


def cases(rng: Any, shrink: int) -> Iterator[tuple[str, Any, Any, tuple[int, ...], tuple[Any, ...]]]:
    """Each program's name, its two kernels, the shape of its output, with a row for each thread, and its inputs."""

    def uniform(low: Any, high: Any, *shape: int) -> Any:
        return (rng.random(shape, f32) * (np.array(high) - low) + low).astype(f32)

    bodies, rays, matrices, tracks = (max(count // shrink, 256) for count in (1 << 16, 1 << 22, 1 << 22, 1 << 19))
    yield "n-body", nbody_arrays, nbody_scalars, (bodies, 3), (uniform(-1, 1, bodies, 3), uniform(0, 1, bodies))
    scene = uniform((-6, -6, 6), (6, 6, 14), 48, 3), uniform(0.5, 1.2, 48), uniform(0, 1, 48, 3)
    yield "ray tracer", rays_arrays, rays_scalars, (rays, 3), (uniform(-0.6, 0.6, rays, 2), *scene)
    deformations = uniform(-0.25, 0.25, matrices, 3, 3) + np.eye(3, dtype=f32)
    yield "polar, by cross", polar_cofactors, polar_scalars, (matrices, 3, 3), (deformations,)
    yield "polar, by inv", polar_arrays, polar_scalars, (matrices, 3, 3), (deformations,)
    model = np.array([[1, TICK], [0, 1]], f32), np.array([1, 0], f32)
    yield "Kalman", kalman_arrays, kalman_scalars, (tracks, 2), (uniform(0, 1, 100, tracks), *model)
