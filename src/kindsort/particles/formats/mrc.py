"""MRC stacks and maps."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import mrcfile
import numpy as np
from mrcfile.mrcmemmap import MrcMemmap

from kindsort.errors import InputError

# Permissive reading warns of header faults that do no harm; the harmful ones are checked below.
warnings.filterwarnings("ignore", category=RuntimeWarning, module="mrcfile")


def stack_header(path: Path) -> tuple[int, int, float | None]:
    """A stack's image count, box, and pixel size in Angstrom if the header has a believable one."""
    with _open(path) as mrc:
        count, height, width = _as_stack(mrc.data).shape
        if height != width:
            cause = f"its images are {width} x {height} pixels, not square"
            raise InputError(path, cause, "Give extracted particles")
        return count, width, _pixel_size(mrc)


def read_images(path: Path, index: np.ndarray) -> np.ndarray:
    """(n, box, box) float32 images at these places in a stack, from 0."""
    with _open(path) as mrc:
        return np.asarray(_as_stack(mrc.data)[index], np.float32)


def read_map(path: Path) -> tuple[np.ndarray, float | None]:
    """A cubic [z, y, x] float32 map, and its pixel size in Angstrom if the header has one."""
    with _open(path) as mrc:
        axes = [int(mrc.header[name]) for name in ("maps", "mapr", "mapc")]
        volume, pixel_size = np.array(mrc.data, np.float32), _pixel_size(mrc)
    if volume.ndim != 3 or len(set(volume.shape)) != 1:
        shape = " x ".join(map(str, volume.shape))
        raise InputError(path, f"it is {shape} voxels, not a cube", "Give a cubic map")
    if not np.isfinite(volume).all():
        raise InputError(path, "it has NaN or infinite voxels", "Write the map again")
    if sorted(axes) == [1, 2, 3]:
        volume = volume.transpose([axes.index(axis) for axis in (3, 2, 1)])
    return volume, pixel_size


def write_mrc(path: Path, data: np.ndarray, pixel_size_angstrom: float | None) -> None:
    """Write an image or a map, or a stack of images if the name ends in .mrcs."""
    with mrcfile.new(path) as mrc:
        mrc.set_data(np.asarray(data, np.float32))
        if path.suffix == ".mrcs" and data.ndim == 3:
            mrc.set_image_stack()
        mrc.voxel_size = pixel_size_angstrom or 0.0


@contextmanager
def _open(path: Path) -> Iterator[MrcMemmap]:
    remedy = "Copy or extract it again"
    try:
        mrc = mrcfile.mmap(path, permissive=True)
    except (ValueError, OverflowError) as error:
        raise InputError(path, f"it is not a whole MRC file ({error})", remedy) from None
    with mrc:
        if mrc.data is None or not mrc.data.size or mrc.data.dtype.kind == "c":
            raise InputError(path, "it is cut short, or is not an MRC file of images", remedy)
        yield mrc


def _as_stack(data: np.ndarray) -> np.ndarray:
    return data.reshape(-1, *data.shape[-2:])


def _pixel_size(mrc: MrcMemmap) -> float | None:
    size = round(float(mrc.header.cella.x) / max(int(mrc.header.mx), 1), 5)
    return size if 0.1 < size < 100 and size != 1 else None  # programs write 1 for "unknown"
