"""The names of stacks in a table, and opening each by its format."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from kindsort.errors import InputError
from kindsort.particles.data.stack import Stack, require_box
from kindsort.particles.data.star import Star, as_texts, decoded, unquoted
from kindsort.particles.io.mrc import mrc_stack
from kindsort.particles.io.raw_stacks import imagic_stack, numpy_stack, spider_stack

MRC = (".mrcs", ".mrc", ".map", ".st", ".gz")
SPIDER, IMAGIC = (".stk", ".spi", ".xmp", ".vol"), (".hed", ".img")
TIFF, PICTURES = (".tif", ".tiff"), (".png", ".jpg", ".jpeg", ".bmp", ".pgm")
STACK_SUFFIXES = (*MRC, *SPIDER, *IMAGIC, *TIFF, *PICTURES, ".npy")


def open_stack(path: Path) -> Stack:
    """A file of square images within the limits. Its pixels are not read yet."""
    suffix = path.suffix.lower()
    opener: Callable[[Path], Stack] = mrc_stack
    if suffix in TIFF + PICTURES:
        from kindsort.particles.io.pictures import picture_stack, tiff_stack

        opener = tiff_stack if suffix in TIFF else picture_stack
    elif suffix in SPIDER + IMAGIC:
        opener = spider_stack if suffix in SPIDER else imagic_stack
    elif suffix == ".npy":
        opener = numpy_stack
    stack = opener(path)
    require_box(path, stack.height, stack.width)
    return stack


def stacks_in(folder: Path) -> list[Stack]:
    """A folder's image files, with img2 before img10."""
    paths = [
        path
        for path in folder.iterdir()
        if path.suffix.lower() in STACK_SUFFIXES and path.suffix.lower() != ".hed"
        if not path.name.startswith(".") and not path.is_dir()
    ]
    paths.sort(key=lambda path: (re.sub(r"\d+", lambda n: n[0].zfill(30), path.name), path.name))
    if not (stacks := list(map(open_stack, paths))):
        raise InputError(folder, "it holds no images", "Give a particle file, or their own folder")
    for stack in stacks:
        if stack.width != stacks[0].width:
            cause = f"its box is {stack.width} pixels, and {paths[0].name}'s is {stacks[0].width}"
            raise InputError(stack.path, cause, "Keep only particles of one size in the folder")
    return stacks


def image_names(names: Sequence[str], stack: np.ndarray, index: np.ndarray) -> np.ndarray:
    """STAR values NUMBER@STACK, from each particle's place in `names` and in its stack."""
    before, _, after = np.strings.partition(as_texts([f"@{name}" for name in names]), b"@")
    numbers = np.strings.zfill(as_texts(index + 1), 6)
    return before[stack] + numbers + (b"@" + after)[stack]


def split_names(star: Star) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The stacks' names, and each particle's place among them and in its stack, from 0."""
    images = unquoted(star.particles["rlnImageName"])
    numbers, at, files = np.strings.partition(images, b"@")
    if (alone := at == b"").any():  # files that hold one image
        numbers, files = np.where(alone, b"1", numbers), np.where(alone, images, files)
    right = np.strings.isdigit(numbers) & (np.strings.str_len(numbers) < 16) & (files != b"")
    index = np.where(right, numbers, b"0").astype(np.int64) - 1
    if (wrong := (index < 0) | (index >= 2**31)).any():
        cause = f"{images[wrong][0].decode(errors='replace')[:200]!r} does not name an image"
        raise InputError(star.source, cause, "Write NUMBER@STACK, counting from 1")
    runs = np.flatnonzero(np.r_[True, files[1:] != files[:-1]])
    places: dict[bytes, int] = {}
    stack = [places.setdefault(name, len(places)) for name in files[runs].tolist()]
    names = decoded(np.array(list(places)))
    return names, np.repeat(stack, np.diff(runs, append=len(files))), index
