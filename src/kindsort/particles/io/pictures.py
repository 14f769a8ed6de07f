"""Multi-page TIFF files and single pictures, as stacks with their rows in file order."""

import io
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from kindsort.errors import InputError
from kindsort.particles.data.stack import COPY_AGAIN, LARGEST_BOX, Stack

_LARGEST_PICTURE_BYTES = 16 * LARGEST_BOX**2

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # its faults are raised below


def tiff_stack(path: Path) -> Stack:
    with _decoding(path), tifffile.TiffFile(path) as tiff:
        count, first = len(tiff.pages), tiff.pages.first
        # tifffile stops quietly where the chain of pages breaks; a whole chain ends in zero.
        tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
        if tiff.filehandle.read(tiff.tiff.offsetsize) != bytes(tiff.tiff.offsetsize):
            raise ValueError(f"it breaks off after page {count}")
        if (tiff.imagej_metadata or {}).get("images", count) != count:
            cause = "it is an ImageJ stack that does not list its pages"
            raise InputError(path, cause, "Save it as an MRC stack")
        return Stack(path, count, int(first.imagelength), int(first.imagewidth), unpack=_pages)


def picture_stack(path: Path) -> Stack:
    with _decoding(path), _opened(path) as picture:
        return Stack(path, 1, picture.height, picture.width, unpack=_picture)


def _opened(path: Path) -> Image.Image:
    # From a file, Pillow would allocate whatever length a damaged PNG chunk claims.
    small = path.stat().st_size < _LARGEST_PICTURE_BYTES
    return Image.open(io.BytesIO(path.read_bytes()) if small else path)


@contextmanager
def _decoding(path: Path) -> Iterator[None]:
    try:
        yield
    except (InputError, PermissionError):
        raise
    except Exception as error:  # decoders raise errors of every kind on damaged files
        cause = f"it is not a whole picture file ({str(error)[:100]})"
        raise InputError(path, cause, COPY_AGAIN) from None


def _pages(stack: Stack) -> Iterator[bytes]:
    with _decoding(stack.path), tifffile.TiffFile(stack.path) as tiff:
        # tifffile alone reads every number type, and Pillow alone has LZW and JPEG built in.
        if tiff.pages.first.compression not in tifffile.TIFF.DECOMPRESSORS:
            yield from _picture(stack)
            return
        size = stack.path.stat().st_size
        for number in range(stack.count):
            page = tiff.pages[number].aspage()
            shape = page.imagelength, page.imagewidth
            if shape != (stack.height, stack.width):
                cause = f"page {number + 1} is not the size of the first"
                raise InputError(stack.path, cause, "Give images of one size")
            if max(page.size, np.prod(page.chunks, dtype=float)) > 4 * LARGEST_BOX**2 or not all(
                0 < length <= size - start and start
                for start, length in zip(page.dataoffsets, page.databytecounts, strict=True)
            ):
                raise ValueError(f"page {number + 1} is cut or damaged")
            pixels = page.asarray(maxworkers=1)
            if "S" in page.axes:
                pixels = np.moveaxis(pixels, page.axes.index("S"), 0)
                pixels = pixels[:3].mean(0) if len(pixels) > 2 else pixels[0]
            yield pixels.astype(np.float32, casting="same_kind").reshape(shape).tobytes()


def _picture(stack: Stack) -> Iterator[bytes]:
    with _decoding(stack.path), _opened(stack.path) as picture:
        for number in range(stack.count):
            picture.seek(number)
            if picture.size != (stack.width, stack.height):
                raise ValueError(f"page {number + 1} is not the size of the first")
            yield picture.convert("F").tobytes()
