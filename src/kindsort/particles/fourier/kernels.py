"""The innermost loops: trilinear extraction and insertion of slices, in many volumes at once.

Volumes are (groups, size, size, size // 2 + 1, 8) float32 in FFT order. A voxel's eight lanes hold
four complex channels, so that one vector operation serves them all. Images are (n, m) lists of
samples at (kx, ky); `planes` (n, 2, 3) holds each image's two axes in the volume's index units.
`order` is the order to visit the images in: like views in a row keep their slab in cache.
"""

from typing import Any

import numpy as np
from numba import njit

from kindsort.compiled import kernel
from kindsort.particles.fourier.simd import (
    LANES,
    load,
    load_pair,
    multiply_add,
    prefetch,
    splat,
    store,
    times,
)

Array = np.ndarray
F32, I32 = np.float32, np.int32
_kernel: Any = kernel(fastmath=True, error_model="numpy")
_part: Any = njit(fastmath=True, error_model="numpy", no_cpython_wrapper=True)  # type: ignore[call-overload]
_inlined = njit(inline="always")
# Samples are taken in runs. A run lies on a thin shell of the volume, which fits in cache if the
# whole does not, and scratch of a fixed size needs no registers to address it.
_RUN, _AHEAD = 240, 16


@_part
def _locate(plane: Array, kx: Array, ky: Array, size: int, rows: Array, work: Array) -> None:
    """Where the samples fall. (4, m) `rows` gets the offsets of their four pairs of voxels; (12, m)
    `work` gets those eight voxels' weights, and then -1 where the Friedel mate stands in, else 1.

    Each loop has few enough arrays for the compiler to vectorise it.
    """
    n, half, m = I32(size), I32(size // 2), len(kx)
    sign, x, y, z = work[8], work[9], work[10], work[11]
    ax, ay, az = plane[0, 0], plane[0, 1], plane[0, 2]
    bx, by, bz = plane[1, 0], plane[1, 1], plane[1, 2]
    for j in range(m):
        along = kx[j] * ax + ky[j] * bx
        flip = F32(-1) if along < 0 else F32(1)
        y[j], z[j] = (kx[j] * ay + ky[j] * by) * flip, (kx[j] * az + ky[j] * bz) * flip
        x[j], sign[j] = along * flip, flip
    for j in range(m):
        x0, y0, z0 = min(np.floor(x[j]), F32(half - 1)), np.floor(y[j]), np.floor(z[j])
        x[j], y[j], z[j] = min(x[j] - x0, F32(1)), y[j] - y0, z[j] - z0
        rows[0, j], rows[1, j], rows[2, j] = I32(x0), I32(y0), I32(z0)
    for j in range(m):
        ix, iy, iz = rows[0, j], rows[1, j], rows[2, j]
        y_low, y_high = I32(iy + n if iy < 0 else iy), I32(iy + n + 1 if iy < -1 else iy + 1)
        z_low, z_high = I32(iz + n if iz < 0 else iz), I32(iz + n + 1 if iz < -1 else iz + 1)
        rows[0, j] = (z_low * n + y_low) * (half + 1) + ix
        rows[1, j] = (z_low * n + y_high) * (half + 1) + ix
        rows[2, j] = (z_high * n + y_low) * (half + 1) + ix
        rows[3, j] = (z_high * n + y_high) * (half + 1) + ix
    for pair in range(4):
        left, right = work[2 * pair], work[2 * pair + 1]
        y_far, z_far = F32(1 - pair % 2), F32(1 - pair // 2)
        for j in range(m):
            weight = abs((y[j] - y_far) * (z[j] - z_far))
            left[j], right[j] = weight - weight * x[j], weight * x[j]


@_inlined
def _gathered(flat: Array, rows: Array, work: Array, j: int) -> Any:
    """Sample j of four channels, before any conjugation."""
    r0, r1, r2, r3 = rows[0, j] * LANES, rows[1, j] * LANES, rows[2, j] * LANES, rows[3, j] * LANES
    total = times(splat(work[0, j]), load(flat, r0))
    total = multiply_add(splat(work[1, j]), load(flat, r0 + LANES), total)
    total = multiply_add(splat(work[2, j]), load(flat, r1), total)
    total = multiply_add(splat(work[3, j]), load(flat, r1 + LANES), total)
    total = multiply_add(splat(work[4, j]), load(flat, r2), total)
    total = multiply_add(splat(work[5, j]), load(flat, r2 + LANES), total)
    total = multiply_add(splat(work[6, j]), load(flat, r3), total)
    return multiply_add(splat(work[7, j]), load(flat, r3 + LANES), total)


@_inlined
def _scatter(flat: Array, rows: Array, work: Array, j: int, value: Any) -> None:
    """Add a vector at sample j. All loads come before any store, or they would wait for it."""
    for pair in range(4):  # a full-size map lies outside the cache
        prefetch(flat, (rows[pair, j + _AHEAD] + 1) * LANES)
    r0, r1, r2, r3 = rows[0, j] * LANES, rows[1, j] * LANES, rows[2, j] * LANES, rows[3, j] * LANES
    v0 = multiply_add(splat(work[0, j]), value, load(flat, r0))
    v1 = multiply_add(splat(work[1, j]), value, load(flat, r0 + LANES))
    v2 = multiply_add(splat(work[2, j]), value, load(flat, r1))
    v3 = multiply_add(splat(work[3, j]), value, load(flat, r1 + LANES))
    v4 = multiply_add(splat(work[4, j]), value, load(flat, r2))
    v5 = multiply_add(splat(work[5, j]), value, load(flat, r2 + LANES))
    v6 = multiply_add(splat(work[6, j]), value, load(flat, r3))
    v7 = multiply_add(splat(work[7, j]), value, load(flat, r3 + LANES))
    store(flat, r0, v0)
    store(flat, r0 + LANES, v1)
    store(flat, r1, v2)
    store(flat, r1 + LANES, v3)
    store(flat, r2, v4)
    store(flat, r2 + LANES, v5)
    store(flat, r3, v6)
    store(flat, r3 + LANES, v7)


@_part
def _sample(volumes: Array, plane: Array, kx: Array, ky: Array, ctf: Array, out: Array) -> None:
    """Each channel's slice times the CTF, into (groups, m, 8)."""
    rows, work, pairs = _scratch()
    m = len(ctf)
    for start in range(0, m, _RUN):
        run = slice(start, start + _RUN)
        own = ctf[run]
        _locate(plane, kx[run], ky[run], volumes.shape[1], rows, work)
        for j in range(len(own)):
            pairs[2 * j], pairs[2 * j + 1] = own[j], own[j] * work[8, j]
        for group in range(len(volumes)):
            flat, at = volumes[group].reshape(-1), (group * m + start) * LANES
            for j in range(len(own)):
                value = times(load_pair(pairs, 2 * j), _gathered(flat, rows, work, j))
                store(out, at + j * LANES, value)


@_part
def _weighted(values: Array, ctf: Array, work: Array, pairs: Array) -> None:
    """Image times CTF as (2 * m,) real and imaginary parts, conjugated where the mate stands in."""
    for j in range(len(ctf)):
        pairs[2 * j] = values[j].real * ctf[j]
        pairs[2 * j + 1] = values[j].imag * ctf[j] * work[8, j]


@_inlined
def _scratch() -> tuple[Array, Array, Array]:
    rows = np.zeros((4, _RUN + _AHEAD), I32)
    return rows, np.empty((12, _RUN), F32), np.empty(2 * _RUN, F32)


@_part
def _block_products(slices: Array, first: int, second: int, m: int, out: Array) -> None:
    """The 4 x 4 inner products of two groups, their real and imaginary terms side by side."""
    s0 = s1 = s2 = s3 = splat(0)
    for j in range(0, m * LANES, LANES):
        other = load(slices, second + j)
        s0 = multiply_add(load_pair(slices, first + j), other, s0)
        s1 = multiply_add(load_pair(slices, first + j + 2), other, s1)
        s2 = multiply_add(load_pair(slices, first + j + 4), other, s2)
        s3 = multiply_add(load_pair(slices, first + j + 6), other, s3)
    store(out, 0, s0)
    store(out, LANES, s1)
    store(out, 2 * LANES, s2)
    store(out, 3 * LANES, s3)


@_kernel
def align(
    values: Array, ctf: Array, weights: Array, kx: Array, ky: Array,
    shifts_radians: Array, contrasts: Array, out_values: Array, out_ctf: Array,
) -> None:  # fmt: skip
    """Weight the first m samples; shift the images by (n, 2) radians per Fourier pixel;
    scale their CTFs by (n,) contrasts."""
    largest_k = 0
    for j in range(len(kx)):
        largest_k = max(largest_k, int(kx[j]), int(abs(ky[j])))
    along, phases = np.empty(4 * largest_k + 2, np.complex64), np.empty(len(kx), np.complex64)
    columns, lines = (kx + largest_k).astype(np.uint32), (ky + 3 * largest_k + 1).astype(np.uint32)
    for i in range(len(values)):
        for axis in range(2):
            step = complex(np.cos(shifts_radians[i, axis]), -np.sin(shifts_radians[i, axis]))
            phase, middle = 1 + 0j, largest_k + axis * (2 * largest_k + 1)
            for k in range(largest_k + 1):
                along[middle + k], along[middle - k] = phase, phase.conjugate()
                phase *= step
        image, transfer, contrast = values[i], ctf[i], contrasts[i]
        for j in range(len(kx)):
            phases[j] = along[columns[j]] * along[lines[j]]
        for j in range(len(kx)):
            value = image[j] * phases[j]
            out_values[i, j] = complex(value.real * weights[j], value.imag * weights[j])
        for j in range(len(kx)):
            out_ctf[i, j] = transfer[j] * weights[j] * contrast


@_kernel
def inner_products(
    volumes: Array, planes: Array, order: Array, kx: Array, ky: Array,
    values: Array, ctf: Array, out: Array,
) -> None:  # fmt: skip
    """Inner products among 4 + channels columns, into (n, columns, columns).

    The columns are the image, the first channel's derivatives for shifts in x and y (per radian
    per Fourier pixel), zero, and then each channel's slice times the CTF.
    """
    m = len(kx)
    slices, block = np.zeros((1 + len(volumes)) * m * LANES, F32), np.empty(4 * LANES, F32)
    own, sampled = slices[: LANES * m].reshape(m, LANES), slices[LANES * m :]
    for i in order:
        _sample(volumes, planes[i], kx, ky, ctf[i], sampled)
        image = values[i]
        for j in range(m):
            real, imaginary = sampled[np.uint64(j * LANES)], sampled[np.uint64(j * LANES + 1)]
            value, x, y = image[j], kx[j], ky[j]
            own[j, 0], own[j, 1] = value.real, value.imag
            own[j, 2], own[j, 3] = x * imaginary, -x * real
            own[j, 4], own[j, 5] = y * imaginary, -y * real
        for first in range(0, out.shape[1], 4):
            for second in range(first, out.shape[1], 4):
                _block_products(slices, 2 * first * m, 2 * second * m, m, block)
                for a in range(4):
                    for b in range(4):
                        total = block[a * LANES + 2 * b] + block[a * LANES + 2 * b + 1]
                        out[i, first + a, second + b] = out[i, second + b, first + a] = total


@_kernel
def correlate(
    volumes: Array, planes: Array, order: Array, kx: Array, ky: Array,
    values: Array, ctf: Array, out: Array,
) -> None:  # fmt: skip
    """Add each image's products with the channels' slices times the CTF to (n, groups, 8), the real
    and imaginary terms side by side."""
    rows, work, pairs = _scratch()
    for start in range(0, len(kx), _RUN):
        run = slice(start, start + _RUN)
        for i in order:
            own = ctf[i][run]
            _locate(planes[i], kx[run], ky[run], volumes.shape[1], rows, work)
            _weighted(values[i][run], own, work, pairs)
            for group in range(len(volumes)):
                flat, total = volumes[group].reshape(-1), load(out[i, group], 0)
                for j in range(len(own)):
                    sample = _gathered(flat, rows, work, j)
                    total = multiply_add(load_pair(pairs, 2 * j), sample, total)
                store(out[i, group], 0, total)


@_kernel
def subtract(
    volumes: Array, planes: Array, order: Array, kx: Array, ky: Array,
    values: Array, ctf: Array, coefficients: Array,
) -> None:  # fmt: skip
    """Subtract each channel's slice, times the CTF and (n, groups, 4) coefficients, in place."""
    m = len(kx)
    slices = np.empty(len(volumes) * m * LANES, F32)
    groups = slices.view(np.complex64).reshape(-1, m, 4)
    for i in order:
        _sample(volumes, planes[i], kx, ky, ctf[i], slices)
        for group in range(len(volumes)):
            s, (a, b, c, d) = groups[group], coefficients[i, group]
            for j in range(m):
                real = a * s[j, 0].real + b * s[j, 1].real + c * s[j, 2].real + d * s[j, 3].real
                imag = a * s[j, 0].imag + b * s[j, 1].imag + c * s[j, 2].imag + d * s[j, 3].imag
                values[i, j] -= complex(real, imag)


@_kernel
def backproject(
    volumes: Array, planes: Array, order: Array, kx: Array, ky: Array,
    values: Array, ctf: Array, mix: Array,
) -> None:  # fmt: skip
    """Insert the images as slices. (n, 2, groups, 8) `mix` says how much each lane gets of
    image * CTF (its real part in even lanes, its imaginary part in odd ones) and of CTF^2."""
    rows, work, pairs = _scratch()
    for start in range(0, len(kx), _RUN):
        run = slice(start, start + _RUN)
        for i in order:
            own = ctf[i][run]
            _locate(planes[i], kx[run], ky[run], volumes.shape[1], rows, work)
            _weighted(values[i][run], own, work, pairs)
            for group in range(len(volumes)):
                flat = volumes[group].reshape(-1)
                coefficients, weights = load(mix[i, 0, group], 0), load(mix[i, 1, group], 0)
                for j in range(len(own)):
                    value = times(weights, splat(own[j] * own[j]))
                    value = multiply_add(coefficients, load_pair(pairs, 2 * j), value)
                    _scatter(flat, rows, work, j, value)
