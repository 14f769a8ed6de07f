"""The innermost loops: trilinear sampling and spreading of many Fourier volumes at once.

Volumes are (size, size, size // 2 + 1, lanes) float32 in FFT order. The lanes hold the real and
imaginary parts of each channel in turn, padded to a multiple of eight, so that one set of
interpolation weights and one cache line serve all channels. Images are (n, m) lists of samples at
(kx, ky); `planes` (n, 2, 3) holds each image's two axes in the volume's index units. `order` is the
order to visit the images in: like views in a row keep their slab of the volume in cache.
"""

import numpy as np
from numba import njit

from kindsort.particles.slices.simd import LANES, load, load_pair, multiply_add, splat, store, times

Array = np.ndarray
F32 = np.float32
_kernel = njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
_part = njit(fastmath=True, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)


@_part
def _locate(plane: Array, kx: Array, ky: Array, size: int, rows: Array, place: Array) -> None:
    """Each sample's four voxel rows (4, m), and (4, m) its x, y, z fractions and Friedel sign."""
    n, half = np.int32(size), np.int32(size // 2)
    ax, ay, az = plane[0, 0], plane[0, 1], plane[0, 2]
    bx, by, bz = plane[1, 0], plane[1, 1], plane[1, 2]
    for j in range(len(kx)):
        x = kx[j] * ax + ky[j] * bx
        sign = F32(-1) if x < 0 else F32(1)
        place[0, j] = x * sign
        place[1, j] = (kx[j] * ay + ky[j] * by) * sign
        place[2, j] = (kx[j] * az + ky[j] * bz) * sign
        place[3, j] = sign
    for j in range(len(kx)):
        x0 = min(np.floor(place[0, j]), F32(half - 1))
        y0, z0 = np.floor(place[1, j]), np.floor(place[2, j])
        place[0, j] -= x0
        place[1, j] -= y0
        place[2, j] -= z0
        rows[0, j], rows[1, j], rows[2, j] = np.int32(x0), np.int32(y0), np.int32(z0)
    for j in range(len(kx)):
        x, y, z = rows[0, j], rows[1, j], rows[2, j]
        y_low, y_high = np.int32(y + n if y < 0 else y), np.int32(y + n + 1 if y < -1 else y + 1)
        z_low, z_high = np.int32(z + n if z < 0 else z), np.int32(z + n + 1 if z < -1 else z + 1)
        rows[0, j] = (z_low * n + y_low) * (half + 1) + x
        rows[1, j] = (z_low * n + y_high) * (half + 1) + x
        rows[2, j] = (z_high * n + y_low) * (half + 1) + x
        rows[3, j] = (z_high * n + y_high) * (half + 1) + x


@_part
def _sample(flat: Array, lanes: int, rows: Array, place: Array, ctf: Array, out: Array) -> None:
    """Each channel's slice times the CTF, into (lanes / 8, m, 8)."""
    m = len(ctf)
    signs = np.ones(2 * LANES, F32)
    signs[LANES + 1 :: 2] = -1
    for j in range(m):
        fx, fy, fz = place[0, j], place[1, j], place[2, j]
        gy, gz = F32(1) - fy, F32(1) - fz
        w0, w1, w2, w3 = splat(gz * gy), splat(gz * fy), splat(fz * gy), splat(fz * fy)
        scale = times(splat(ctf[j]), load(signs, LANES * (place[3, j] < 0)))
        left, right = times(scale, splat(F32(1) - fx)), times(scale, splat(fx))
        r0, r1, r2, r3 = (
            rows[0, j] * lanes,
            rows[1, j] * lanes,
            rows[2, j] * lanes,
            rows[3, j] * lanes,
        )
        for lane in range(0, lanes, LANES):
            a = multiply_add(w1, load(flat, r1 + lane), times(w0, load(flat, r0 + lane)))
            a = multiply_add(w3, load(flat, r3 + lane), multiply_add(w2, load(flat, r2 + lane), a))
            far = lane + lanes
            b = multiply_add(w1, load(flat, r1 + far), times(w0, load(flat, r0 + far)))
            b = multiply_add(w3, load(flat, r3 + far), multiply_add(w2, load(flat, r2 + far), b))
            store(out, lane * m + j * LANES, multiply_add(left, a, times(right, b)))


@_part
def _block_products(slices: Array, first: int, second: int, m: int, out: Array) -> None:
    """The 4 x 4 inner products of two groups of channels, real and imaginary shares side by side."""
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
    values: Array, ctf: Array, samples: Array, weights: Array, kx: Array, ky: Array,
    turns: Array, contrasts: Array, out_values: Array, out_ctf: Array,
) -> None:  # fmt: skip
    """Pick (m,) samples and weight them; shift the images by (n, 2) radians per Fourier pixel;
    scale their CTFs by (n,) contrasts."""
    reach = 0
    for j in range(len(kx)):
        reach = max(reach, int(kx[j]), int(abs(ky[j])))
    along = np.empty((2, 2 * reach + 1), np.complex64)
    for i in range(len(values)):
        for axis in range(2):
            step = complex(np.cos(turns[i, axis]), -np.sin(turns[i, axis]))
            phase = 1 + 0j
            for k in range(reach + 1):
                along[axis, reach + k], along[axis, reach - k] = phase, phase.conjugate()
                phase *= step
        for j in range(len(samples)):
            factor = along[0, np.uint32(kx[j] + reach)] * along[1, np.uint32(ky[j] + reach)]
            out_values[i, j] = values[i, samples[j]] * factor * weights[j]
            out_ctf[i, j] = ctf[i, samples[j]] * weights[j] * contrasts[i]


@_kernel
def inner_products(
    volumes: Array, planes: Array, order: Array, kx: Array, ky: Array,
    values: Array, ctf: Array, out: Array,
) -> None:  # fmt: skip
    """Inner products among 4 + channels columns, into (n, 4 or all rows, columns).

    The columns are the image, the first channel's derivatives for shifts in x and y (per radian
    per Fourier pixel), zero, and then each channel's slice times the CTF.
    """
    m, lanes, flat = len(kx), volumes.shape[3], volumes.reshape(-1)
    rows, place = np.empty((4, m), np.int32), np.empty((4, m), F32)
    slices, block = np.zeros((LANES + lanes) * m, F32), np.empty(4 * LANES, F32)
    own, sampled = slices[: LANES * m].reshape(m, LANES), slices[LANES * m :]
    for i in order:
        _locate(planes[i], kx, ky, len(volumes), rows, place)
        _sample(flat, lanes, rows, place, ctf[i], sampled)
        for j in range(m):
            real, imaginary = sampled[np.uint64(j * LANES)], sampled[np.uint64(j * LANES + 1)]
            own[j, 0], own[j, 1] = values[i, j].real, values[i, j].imag
            own[j, 2], own[j, 3] = kx[j] * imaginary, -kx[j] * real
            own[j, 4], own[j, 5] = ky[j] * imaginary, -ky[j] * real
        for first in range(0, out.shape[1], 4):
            for second in range(first, out.shape[2], 4):
                _block_products(slices, 2 * first * m, 2 * second * m, m, block)
                for a in range(4):
                    for b in range(4):
                        total = block[a * LANES + 2 * b] + block[a * LANES + 2 * b + 1]
                        out[i, first + a, second + b] = total
                        if second < out.shape[1]:
                            out[i, second + b, first + a] = total


@_kernel
def subtract(
    volumes: Array, planes: Array, order: Array, kx: Array, ky: Array,
    values: Array, ctf: Array, amounts: Array,
) -> None:  # fmt: skip
    """Take (n, lanes / 2) amounts of each channel's slice, times the CTF, off the images."""
    m, lanes, flat = len(kx), volumes.shape[3], volumes.reshape(-1)
    rows, place = np.empty((4, m), np.int32), np.empty((4, m), F32)
    slices = np.empty(lanes * m, F32)
    groups = slices.view(np.complex64).reshape(-1, m, 4)
    for i in order:
        _locate(planes[i], kx, ky, len(volumes), rows, place)
        _sample(flat, lanes, rows, place, ctf[i], slices)
        for g in range(len(groups)):
            s = groups[g]
            a, b, c, d = (
                amounts[i, 4 * g], amounts[i, 4 * g + 1], amounts[i, 4 * g + 2], amounts[i, 4 * g + 3]
            )  # fmt: skip
            for j in range(m):
                real = a * s[j, 0].real + b * s[j, 1].real + c * s[j, 2].real + d * s[j, 3].real
                imag = a * s[j, 0].imag + b * s[j, 1].imag + c * s[j, 2].imag + d * s[j, 3].imag
                values[i, j] -= complex(real, imag)


@_kernel
def spread(
    volumes: Array, planes: Array, order: Array, kx: Array, ky: Array,
    values: Array, ctf: Array, mix: Array,
) -> None:  # fmt: skip
    """Add the images to the volumes. (n, 3, lanes) `mix` says how much each lane gets of the real
    part of image * CTF, of its imaginary part, and of the squared CTF."""
    m, lanes, flat, shares = len(kx), volumes.shape[3], volumes.reshape(-1), mix.reshape(-1)
    rows, place = np.empty((4, m), np.int32), np.empty((4, m), F32)
    for i in order:
        _locate(planes[i], kx, ky, len(volumes), rows, place)
        for lane in range(0, lanes, LANES):
            at = 3 * lanes * i + lane
            real, imaginary = load(shares, at), load(shares, at + lanes)
            power = load(shares, at + 2 * lanes)
            for j in range(m):
                c, fx, fy, fz = ctf[i, j], place[0, j], place[1, j], place[2, j]
                value = times(power, splat(c * c))
                value = multiply_add(real, splat(c * values[i, j].real), value)
                value = multiply_add(imaginary, splat(c * place[3, j] * values[i, j].imag), value)
                left, right = times(value, splat(F32(1) - fx)), times(value, splat(fx))
                gy, gz = F32(1) - fy, F32(1) - fz
                r0, r1, r2, r3 = rows[0, j], rows[1, j], rows[2, j], rows[3, j]
                _add(flat, r0 * lanes + lane, lanes, gz * gy, left, right)
                _add(flat, r1 * lanes + lane, lanes, gz * fy, left, right)
                _add(flat, r2 * lanes + lane, lanes, fz * gy, left, right)
                _add(flat, r3 * lanes + lane, lanes, fz * fy, left, right)


@njit(inline="always")
def _add(flat: Array, at: int, lanes: int, weight: float, left: object, right: object) -> None:
    store(flat, at, multiply_add(splat(weight), left, load(flat, at)))
    store(flat, at + lanes, multiply_add(splat(weight), right, load(flat, at + lanes)))
