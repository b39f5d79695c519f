"""NumPy's functions and operators on whole arrays give NumPy's shapes, dtypes and values."""

import re

import numpy as np
import pytest
from kernels import as_in_numpy

GENERATOR = np.random.default_rng(1)
ARRAYS = {
    "v": np.array([1.5, -2.0, 0.25]),
    "w": np.array([3.0, 0.5, -1.0], np.float32),
    "m": GENERATOR.normal(size=(3, 3)),
    "r": GENERATOR.normal(size=(4, 3)).astype(np.float32),
    "q": GENERATOR.normal(size=(4, 4)),
    "t": GENERATOR.integers(-9, 9, (2, 3, 4)).astype(np.int32),
    "u": np.array([200, 3, 100], np.uint8),
    "k": np.array([2, -1, 0, 2]),
    "z": np.array([1 + 2j, -0.5j, 3], np.complex64),
    "g": np.array([[1.0, np.nan, 3.0, -1.0], [np.nan, 2.0, 2.0, 8.0]]),
    "long": GENERATOR.integers(0, 20, 60).astype(np.float64),
    "n": 3,
}
MAKING = """
np.array([1, 2.5, n]); np.array([[1, 2], [3, n]], np.float32); np.array((v, w)); np.array([v[0], w[1]]); np.array(r.T)
np.zeros(4); np.ones((2, 3), np.int8); np.full((2, 2), 7); np.full([2, 3], v); np.zeros_like(t)
np.ones_like(v, dtype=bool); np.full_like(u, 9); np.arange(n); np.arange(7, -2, -2); np.arange(0.0, 1.0, 0.3)
np.arange(2, 5, dtype=np.float32); np.linspace(0, 1, 5); np.linspace(-1.0, 2.0, n, endpoint=False); np.eye(3)
np.eye(2, 3, k=1, dtype=np.int32); np.identity(2); r.copy(); m.astype(np.int16); t[:, ::2].flatten(); np.diag(v)
np.diag(r); np.concatenate((m, r)); np.stack((v, v * 2)); np.ascontiguousarray(r.T).reshape(2, 6)
np.asarray(u, np.float32); np.arange(5, 2); np.zeros(min(n, 8)); np.zeros((2, 3), order='C')
np.ones_like(t, shape=2); np.array(v, copy=True); u.astype(np.int32, copy=False); np.concatenate((m, r.T), axis=1)
np.concatenate((m, v), axis=None); np.stack((m, m * 2), axis=-1); np.stack((v, w), 1); np.hstack((v, w, 2))
np.hstack((m, r.T)); np.vstack((v, m)); np.append(v, 1); np.append(m, r, axis=0); np.array([x * x for x in w])
"""
ELEMENTWISE = """
v + w; r * 2.0 - 1; r / n; u + u; u * 2; u / u; u + k[:3]; t // 4 + t % 3; -u; ~t; abs(z); w**2; 2**u[1:2]; v ** v[0]
t << 2; r[:, :1] * w + v; k[:, None] - k; (v > 0) & (w > 0); (v > 0) + (w > 0); t == 1; u < -1; z * w; z * 2.0; w * 1j
v + (1, 2, 3); np.sqrt(u); np.exp(w); np.hypot(v, w); np.floor(k); np.maximum(g, 2); np.isnan(g); np.logical_not(k)
np.arctan2(k, 2); np.where(r > 0, r, 0); np.where(v > 0, 1, -1.0); np.clip(r, -0.5, 0.5); v.clip(0, None)
np.round(m, 2); np.angle(z); z.conj(); np.isclose(v, 1.5); np.allclose(v, v + 1e-9); np.nan_to_num(g); np.sinc(v)
np.add([1, 2], [3, 4]); t * np.float32(2); v.clip(min=0); np.clip(t, max=2); np.divmod(t, 4)[1]; np.gcd(t, 6)
np.lcm(k, 4); np.logaddexp(v, w); np.logaddexp2(w, w[::-1]); np.heaviside(g - 2, 0.5); np.float_power(u, 2)
np.ldexp(w, k[:3]); np.diff(t); np.diff(r > 0, axis=0); (r * 2).T + k; (t + 1).T.T - k; (t * k).T.sum(); (m + v).T @ w
(m * w).T.copy(); (t - k).shape[1]; np.linalg.inv(m).T + m
"""
INDEXING = """
r[k]; v[k]; r[:, k]; r[k, k]; t[1, k]; t[:, k, 1:]; t[1, :, k]; t[..., k]; r[k[:, None], k[:2]]; v[v > 0]; r[r > 0]
r[k > 0]; t[:, v > 0]; t[t[:, :, 0] > 0]; np.nonzero(t)[1]; np.where(v > 0)[0]; np.flatnonzero(k); v[v > 9]; r[None, k]
np.take(t, k); r.take(k, axis=1); np.flip(t); np.flip(r, 1); r.diagonal()
"""
LINEAR_ALGEBRA = """
m @ v; v @ m; r @ m; v @ w; np.dot(r, w); m.dot(m.T); np.dot(u, u); np.dot(2, v); np.vdot(z, z); np.inner(v, w)
np.cross(v, w); np.outer(k, w); np.trace(r); m.trace(); np.linalg.norm(v - w); np.linalg.norm(r); np.linalg.norm(k)
np.linalg.norm(z); np.linalg.norm(r, axis=1); np.linalg.norm(w, 1); np.linalg.norm(v, np.inf); np.linalg.norm(v, 3)
np.linalg.det(m); np.linalg.det(q); np.linalg.det(t[0, :2, :2]); np.linalg.inv(m); np.linalg.inv(q)
np.linalg.inv(r[:2, :2]); np.linalg.solve(m, v); np.linalg.solve(q, r); np.linalg.inv(np.diag(v * (1, 1e-6, 1e3)))
np.linalg.det(np.outer(z, w) + m); t @ r; m @ t; t @ k; t[:, :, :3] @ t[:1]; np.cross(r, v)
np.cross(m, m.T); np.outer(m, v); np.linalg.norm(r, 1); np.linalg.norm(t[0], np.inf); np.linalg.norm(m, -1)
"""
REDUCTIONS = """
r.sum(axis=0); t.sum(1); t.prod(axis=-1); t.mean(axis=(0, 2)); r.max(axis=1, keepdims=True); np.argmin(t, axis=2)
np.std(m, axis=0); np.var(r, ddof=1); (t > 0).all(axis=0); u.sum(dtype=np.uint8); np.ptp(t, axis=0); np.count_nonzero(t)
np.count_nonzero(t, axis=1); (v * w).sum(); (u + u).mean(); np.max(g * 2); np.abs(t).min(); (r > 5).any()
np.count_nonzero(r > 0); np.prod(v + 1); np.sum((1, 2)); np.cumsum(t); r.cumsum(axis=0); np.cumprod(u)
np.nancumsum(g, 1); np.sort(r); np.sort(g, axis=None); np.sort(t, 0); np.sort(long); np.argsort(g, kind='stable')
long.argsort(kind='stable'); np.median(long); np.median(r, axis=0); np.median(g); np.median(u)
np.searchsorted(np.sort(long), v * 4); np.average(r); np.average(v, weights=u); np.average(r, axis=1, weights=w)
np.average(m, 0, m * m); np.nansum(g); np.nanprod(g, axis=0); np.nanmean(g, axis=1); np.nanvar(g); np.nanstd(g, ddof=1)
np.nanmin(g); np.nanmax(g, axis=0); np.nanargmin(g); np.nanargmax(g, axis=1); np.nanmedian(g)
np.percentile(long, 30); np.quantile(r, 0.7, axis=0); np.quantile(g, 1); np.nanpercentile(g, 80, axis=1)
np.nanquantile(g, 0.25); np.percentile(t, 50)
"""


def check(expression):
    as_in_numpy(expression, **{name: ARRAYS[name] for name in ARRAYS if re.search(rf"\b{name}\b", expression)})


@pytest.mark.parametrize(
    "expression", re.split(r"\s*[;\n]\s*", (MAKING + ELEMENTWISE + INDEXING + LINEAR_ALGEBRA + REDUCTIONS).strip())
)
def test_as_in_numpy(expression):
    check(expression)
