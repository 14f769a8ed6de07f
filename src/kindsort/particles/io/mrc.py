"""MRC stacks and maps, plain or gzipped."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BufferedIOBase
from pathlib import Path

import mrcfile
import numpy as np
from mrcfile.dtypes import HEADER_DTYPE

from kindsort.errors import InputError
from kindsort.particles.data.stack import COPY_AGAIN, LARGEST_BOX, Stack

_MODES = {0: "i1", 1: "i2", 2: "f4", 6: "u2", 12: "f2"}
_BEST_GZIP_RATIO = 1032


def mrc_stack(path: Path) -> Stack:
    """A file's sections as images, whether it calls itself a stack or a volume."""
    return _stack(path, _header(path))


@dataclass(frozen=True)
class MapFile:
    """A map whose voxels are not read yet. Triples are in the order z, y, x."""

    stack: Stack
    axes: tuple[int, ...]
    """Which of z, y and x the file's sections, rows and columns run along."""
    shape: tuple[int, ...]
    voxel_angstrom: np.ndarray | None
    origin_angstrom: np.ndarray
    """Where the first voxel lies."""

    def sections(self) -> Iterator[np.ndarray]:
        """The finite float32 sections in file order, one at a time."""
        stack = self.stack
        with _opened(stack.path) as file:
            file.seek(stack.offset)
            for _ in range(stack.count):
                if len(data := file.read(stack.step)) < stack.step:
                    stack.require_size(file.tell())
                section = np.frombuffer(data, stack.dtype).astype(np.float32)
                if not np.isfinite(section).all():
                    cause = "it has NaN or infinite voxels"
                    raise InputError(stack.path, cause, "Write the map again")
                yield section.reshape(stack.height, stack.width)
            file.read(1)  # which makes gzip verify its checksum


def open_map(path: Path) -> MapFile:
    header = _header(path)
    stack = _stack(path, header)
    counts = stack.count, stack.height, stack.width
    if not 1 < min(counts) <= max(counts) <= LARGEST_BOX:
        remedy = f"Give a map of 2 to {LARGEST_BOX} voxels a side"
        raise InputError(path, "it is {} x {} x {} voxels".format(*counts), remedy)
    axes = tuple(3 - int(header[name]) for name in ("maps", "mapr", "mapc"))
    axes = axes if sorted(axes) == [0, 1, 2] else (0, 1, 2)
    order = np.argsort(axes)
    voxel = np.array([header["cella"][k] / max(header[f"m{k}"], 1) for k in "zyx"], float)
    if not (size := stack.pixel_size_angstrom) or not np.allclose(voxel, size, rtol=0.5):
        voxel[:] = size or 0  # as in a map that is flagged as a stack
    origin = np.nan_to_num([float(header["origin"][k]) for k in "zyx"], posinf=0, neginf=0)
    if not origin.any():  # the older way to say it
        origin = np.array([header[f"n{k}start"] for k in "zyx"])[order] * voxel
    shape = tuple(counts[place] for place in order)
    return MapFile(stack, axes, shape, voxel if size else None, origin)


def read_map(path: Path, largest: int = LARGEST_BOX) -> tuple[np.ndarray, float | None]:
    """A cubic [z, y, x] float32 map, and its pixel size in Angstrom if the header has one."""
    file = open_map(path)
    if not min(file.shape) == max(file.shape) <= largest:
        cause = "it is {} x {} x {} voxels".format(*file.shape)
        raise InputError(path, f"{cause}, not a cube of at most {largest}", "Give such a map")
    volume = np.empty(file.shape, np.float32)
    for index, section in enumerate(file.sections()):
        volume[index] = section
    return volume.transpose(np.argsort(file.axes)), file.stack.pixel_size_angstrom


def write_mrc(path: Path, data: np.ndarray, pixel_size_angstrom: float | None) -> None:
    """Write an image or a map, or a stack of images if the name ends in .mrcs."""
    with mrcfile.new(path) as mrc:
        mrc.set_data(np.asarray(data, np.float32))
        if path.suffix == ".mrcs" and data.ndim == 3:
            mrc.set_image_stack()
        mrc.voxel_size = pixel_size_angstrom or 0.0


def write_stack(path: Path, batches: Iterator[np.ndarray], pixel_size: float | None) -> None:
    """Write (n, box, box) batches as one .mrcs stack, holding only one of them at a time."""
    write_mrc(path, first := next(batches), pixel_size)
    header = np.fromfile(path, HEADER_DTYPE, 1)
    with path.open("r+b") as file:
        file.seek(HEADER_DTYPE.itemsize + 4 * first.size)
        for batch in batches:
            file.write(batch.astype(np.float32).tobytes())
            header["nz"] += len(batch)
            # The format's way to say that the statistics are not known.
            header["dmin"], header["dmax"], header["dmean"], header["rms"] = 0, -1, -2, -1
        file.seek(0)
        file.write(header.tobytes())


def _header(path: Path) -> np.void:
    # mrcfile's reader allocates whatever a header claims for its extension.
    with _opened(path) as file:
        data = file.read(HEADER_DTYPE.itemsize)
    if len(data) == HEADER_DTYPE.itemsize:
        # Machine stamps are often wrong, but no width under 65,536 stays so when swapped.
        for order in "<>":
            header = np.frombuffer(data, HEADER_DTYPE.newbyteorder(order))[0]  # type: ignore[arg-type]
            if 0 < header["nx"] < 2**16 and int(header["mode"]) in _MODES:
                return header
    cause = "it is not a whole MRC file in mode 0, 1, 2, 6 or 12"
    raise InputError(path, cause, COPY_AGAIN)


def _stack(path: Path, header: np.void) -> Stack:
    dtype = header.dtype["nx"].str[0] + _MODES[int(header["mode"])]
    if header["mode"] == 0 and header["dmin"] >= 0 and header["dmax"] > 127:
        dtype = "u1"  # as programs wrote bytes before the 2014 standard
    size = round(float(header["cella"]["x"]) / max(int(header["mx"]), 1), 5)
    packed = _is_gzipped(path)
    stack = Stack(
        path,
        int(header["nz"]),
        int(header["ny"]),
        int(header["nx"]),
        dtype,
        offset=HEADER_DTYPE.itemsize + int(header["nsymbt"]) if header["nsymbt"] >= 0 else -1,
        pixel_size_angstrom=size if 0.1 < size < 100 and size != 1 else None,  # 1 means "unknown"
        unpack=_gunzip if packed else None,
    )
    stack.require_size(path.stat().st_size * (_BEST_GZIP_RATIO if packed else 1))
    return stack


def _is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


@contextmanager
def _opened(path: Path) -> Iterator[BufferedIOBase]:
    try:
        with gzip.GzipFile(path) if _is_gzipped(path) else path.open("rb") as file:
            yield file
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(path, f"it is not a whole gzip file ({error})", COPY_AGAIN) from None


def _gunzip(stack: Stack) -> Iterator[bytes]:
    with _opened(stack.path) as file:
        # Reading past the last image makes gzip verify its checksum.
        while file.tell() <= stack.end and (data := file.read(2**22)):
            yield data
