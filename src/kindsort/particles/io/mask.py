"""A user's mask or reference map, on the particles' grid."""

import logging
import os
from pathlib import Path

import numpy as np

from kindsort.errors import InputError
from kindsort.output import PathArg
from kindsort.particles.data.particle_set import ParticleSet, as_numbers
from kindsort.particles.io.mrc import MapFile, open_map

logger = logging.getLogger(__name__)

_SAME_SIZE = 0.02  # a pixel size is often calibrated by a percent after the mask is made
_MOST_OUTSIDE = 0.1


def read_mask(mask: PathArg | np.ndarray, particles: ParticleSet) -> np.ndarray:
    """(box, box, box) float32 from 0 to 1. A file on another grid is resampled by its header."""
    if isinstance(mask, str | os.PathLike):
        file = open_map(Path(mask))
        region = _resampled(file, particles.box, particles.pixel_size_angstrom or 1, "mask")
        return np.clip(region, 0, 1, out=region)
    mask = as_numbers("mask", mask)
    if mask.shape != (particles.box,) * 3:
        remedy = f"Give a cube of {particles.box} numbers a side, or a file"
        raise InputError("mask", f"its shape is {mask.shape}", remedy)
    _require_mask_values("mask", mask.min(), mask.max())
    return np.clip(mask.astype(np.float32), 0, 1)


def read_reference(reference: PathArg | np.ndarray, particles: ParticleSet) -> np.ndarray:
    """(box, box, box) float32 with positive density, on the grid as `read_mask` puts a mask."""
    box, source = particles.box, "reference"
    if isinstance(reference, str | os.PathLike):
        file, source = open_map(Path(reference)), str(reference)
        volume = _resampled(file, box, particles.pixel_size_angstrom or 1, "reference")
    elif (volume := as_numbers(source, reference)).shape != (box,) * 3:
        remedy = f"Give a cube of {box} numbers a side, or a file"
        raise InputError(source, f"its shape is {volume.shape}", remedy)
    if not (np.isfinite(volume).all() and np.ptp(volume.astype(np.float32))):
        raise InputError(source, "it is blank, or has NaN values", "Give a map of the molecule")
    volume = (volume - np.median(volume)).astype(np.float32)
    volume /= np.abs(volume).max()
    return volume if (volume**3).sum() > 0 else -volume


def _resampled(file: MapFile, box: int, pixel: float, kind: str) -> np.ndarray:
    """Section by section, so that a map of any size takes no more memory than the result."""
    from scipy.sparse import csr_array

    places = _places(file, box, pixel, kind)
    weights = [_interpolation(places[axis], box) for axis in file.axes]
    rows, columns = csr_array(weights[1]), csr_array(weights[2])
    inside = [(np.abs(places[axis] - (box - 1) / 2) <= box / 2).astype("f4") for axis in file.axes]
    region = np.zeros((box, box, box), np.float32)
    low, high, total, kept = np.inf, -np.inf, 0.0, 0.0
    for index, section in enumerate(file.sections()):
        low, high = min(low, least := section.min()), max(high, most := section.max())
        if kind == "mask" and (least < -0.05 or most > 1.05):  # no need to read on
            break
        if least or most:
            mass = section if kind == "mask" else np.square(section, dtype=float) ** 2
            total += float(mass.sum())
            kept += float(inside[0][index] * (inside[1] @ mass @ inside[2]))
            small = (columns @ (rows @ section).T).T
            for target in np.flatnonzero(weights[0][:, index]):
                region[target] += weights[0][target, index] * small
    if kind == "mask":
        _require_mask_values(file.stack.path, low, high)
    if kept < (1 - _MOST_OUTSIDE) * total:
        cause = f"by its header, {1 - kept / total:.0%} of it lies outside the particles' box"
        remedy = f"Resample it onto the particles' grid, {box} voxels of {pixel:g} Angstrom"
        raise InputError(file.stack.path, cause, remedy)
    return np.ascontiguousarray(region.transpose(np.argsort(file.axes)))


def _places(file: MapFile, box: int, pixel: float, kind: str) -> list[np.ndarray]:
    """For z, y and x, each of the mask's voxels as an index into the particles' box."""
    shape, voxel, width = np.array(file.shape), file.voxel_angstrom, box * pixel
    if (shape == box).all() and (voxel is None or np.allclose(voxel, pixel, rtol=_SAME_SIZE)):
        return [np.arange(box)] * 3
    if voxel is None:
        size = " x ".join(map(str, file.shape))
        cause = f"the {kind} is {size} voxels of no stated size, and the box is {box}"
        raise InputError(file.stack.path, cause, "Set the voxel size in its header")
    middle = file.origin_angstrom + shape // 2 * voxel
    if np.allclose(shape * voxel, width, rtol=_SAME_SIZE):  # binned, whatever its origin
        voxel, offset = width / shape, np.zeros(3)
    elif not file.origin_angstrom.any() and not np.ptp(shape):
        offset = np.zeros(3)  # boxes are cropped and padded about their centres
    else:
        # It was cut from a map, whose origin was at its corner or else at its centre.
        offset = min(middle - box // 2 * pixel, middle, key=lambda one: float(one @ one))
    logger.info(
        "The %s is resampled from %s voxels of %.4g A, with its centre at x, y, z = %s A",
        kind,
        " x ".join(map(str, shape[::-1])),
        voxel[2],
        ", ".join(f"{value:.1f}" for value in offset[::-1]),
    )
    return [
        ((np.arange(count) - count // 2) * step + shift) / pixel + box // 2
        for count, step, shift in zip(shape, voxel, offset, strict=True)
    ]


def _interpolation(places: np.ndarray, box: int) -> np.ndarray:
    """(box, places) linear weights, widened to average where the mask is the finer grid."""
    step = places[1] - places[0]
    reach = max(step, 1)
    distances = np.abs(np.arange(box)[:, None] - places)
    # The weights of voxels past the mask's edge count in the sum, since it is zero there.
    nearby = (np.arange(box)[:, None] - places[0]) % step
    nearby = nearby + step * np.arange(-np.ceil(reach / step) - 1, np.ceil(reach / step) + 1)
    sums = np.clip(1 - np.abs(nearby) / reach, 0, None).sum(1, keepdims=True)
    return (np.clip(1 - distances / reach, 0, None) / sums).astype(np.float32)


def _require_mask_values(source: str | Path, low: float, high: float) -> None:
    if not (low >= -0.05 and 0.5 < high <= 1.05):
        cause = f"it has values from {float(low):.3g} to {float(high):.3g}, unlike a mask"
        raise InputError(source, cause, "Give a map that is 1 in the region and 0 outside")
