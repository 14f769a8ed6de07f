"""SPIDER, IMAGIC and NumPy stacks: a header, then plain pixels."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from kindsort.errors import InputError
from kindsort.particles.data.stack import COPY_AGAIN, Stack

_IMAGIC_TYPES = {b"REAL": "f4", b"INTG": "i2", b"PACK": "u1", b"LONG": "i4"}


def spider_stack(path: Path) -> Stack:
    """One image, or a stack, which has an overall header and another before each image."""
    for order in "<>":
        words = np.fromfile(path, f"{order}f4", 26)
        fields = words[[0, 1, 4, 11, 12, 21, 22, 23, 25]] if len(words) == 26 else np.ones(1) / 2
        if not (np.isfinite(fields).all() and (fields == fields.round()).all()):
            continue
        depth, height, form, width, records, header, record, is_stack, count = map(int, fields)
        if header <= 0 or header != records * record:
            continue
        if form != 1 or depth != 1 or is_stack < 0:
            cause = "it holds a volume, a Fourier transform or an indexed stack"
            raise InputError(path, cause, "Give a plain stack of 2D particles")
        offset, gap = (2 * header, header) if is_stack else (header, 0)
        stack = Stack(path, count if is_stack else 1, height, width, f"{order}f4", offset, gap)
        stack.require_size(path.stat().st_size)
        return stack
    raise InputError(path, "it is not a whole SPIDER file", COPY_AGAIN)


def imagic_stack(path: Path) -> Stack:
    """Either of the pair: headers in .hed, pixels in .img."""
    suffixes = (".HED", ".IMG") if path.suffix.isupper() else (".hed", ".img")
    headers, pixels = map(path.with_suffix, suffixes)
    for part in (headers, pixels):
        if not part.is_file():
            raise InputError(path, f"{part.name} is missing", "Keep the .hed and .img together")
    for order in "<>":
        words = np.fromfile(headers, f"{order}i4", 15)
        kind = _IMAGIC_TYPES.get(words[14:].tobytes())
        if kind and 0 < words[13] < 2**16:
            stack = Stack(pixels, int(words[1]) + 1, int(words[12]), int(words[13]), order + kind)
            stack.require_size(pixels.stat().st_size)
            return stack
    raise InputError(headers, "it is not a whole IMAGIC header of real images", COPY_AGAIN)


def mapped_array(path: Path) -> np.memmap:
    """A .npy file, unread. Nothing pickled is loaded."""
    try:
        return np.lib.format.open_memmap(path, "r", max_header_size=2**20)
    except (PermissionError, FileNotFoundError):
        raise
    except Exception as error:  # the header is Python source, so any error may come of it
        cause = f"it is not a whole NumPy array of plain values ({str(error)[:100]})"
        raise InputError(path, cause, "Copy or export it again") from None


def numpy_stack(path: Path) -> Stack:
    array = mapped_array(path)
    if array.ndim not in (2, 3) or array.dtype.kind not in "biuf" or not array.size:
        cause = f"it holds {array.dtype.name} values of shape {array.shape}"
        raise InputError(path, cause, "Give real numbers of shape (particles, box, box)")
    count, height, width = (1, *array.shape)[-3:]
    if array.flags.c_contiguous:
        return Stack(path, count, height, width, array.dtype.str, array.offset)
    return Stack(path, count, height, width, array.dtype.str, unpack=_in_row_order)


def _in_row_order(stack: Stack) -> Iterator[bytes]:
    array = mapped_array(stack.path)
    return (image.tobytes() for image in (array if array.ndim == 3 else [array]))
