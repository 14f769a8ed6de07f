"""Makes any input's table one that RELION reads, changing no more than that needs."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from kindsort.particles.data.images import StackImages
from kindsort.particles.data.particle_set import ParticleSet, row_ranges
from kindsort.particles.data.stack import Stack
from kindsort.particles.data.star import Star, as_texts
from kindsort.particles.io.mrc import write_stack
from kindsort.particles.io.relion import USUAL_OPTICS
from kindsort.particles.io.stack_files import IMAGIC, SPIDER, image_names, split_names
from kindsort.particles.io.values import ORIGINS, PIXEL_ORIGINS, PLACEHOLDER_PIXEL, Values

COPY_NAME = re.compile(r"images_\d+px\.mrcs")
_MISREAD = re.compile(r"[#%:]").search  # RELION takes these for formats, not parts of a name


def completed(table: Star, particles: ParticleSet) -> Star:
    """The table with the columns that RELION insists on, and the pixel size that was used."""
    values, images = Values(table), particles.images
    boxes, zoom = np.full(len(table), particles.box), np.ones(len(table))
    if isinstance(images, StackImages):
        boxes, zoom = np.array([one.width for one in images.stacks])[images.stack], images.zoom
    pixels = zoom * (particles.pixel_size_angstrom or 1)
    unknown = np.full(len(table), int(not particles.pixel_size_angstrom))
    marks = {PLACEHOLDER_PIXEL: unknown} if unknown[0] or values.has(PLACEHOLDER_PIXEL) else {}
    usual = {label: np.full(len(table), value) for label, value in USUAL_OPTICS.items()}
    if not values.optics:
        magnification = values.get("rlnMagnification", 1e4)
        magnification[magnification <= 0] = 1e4
        sizes = {"rlnMagnification": magnification}
        sizes["rlnDetectorPixelSize"] = pixels * magnification / 1e4
        added = {label: usual[label] for label in usual if not values.has(label)}
        return table.with_columns(added | _unlike(values, sizes) | marks)
    members = np.zeros(len(next(iter(values.optics.values()))), int)
    members[values.groups] = np.arange(len(table))
    added = {k: values.get(k, USUAL_OPTICS[k]) for k in usual if k not in values.optics}
    sizes = {"rlnImagePixelSize": pixels, "rlnImageSize": boxes}
    added |= {k: v for k, v in sizes.items() if k not in values.optics} | _unlike(values, sizes)
    optics = values.optics | {k: as_texts(one[members]) for k, one in (added | marks).items()}
    optics.setdefault("rlnOpticsGroup", values.rows.get("rlnOpticsGroup", as_texts([1]))[:1])
    rows = dict(values.rows)
    rows.setdefault("rlnOpticsGroup", optics["rlnOpticsGroup"][values.groups])
    rescaled = values.origins_lack_scale and (pixels != 1).any()
    for angstrom, pixel in zip(ORIGINS, PIXEL_ORIGINS, strict=True):
        # Beside an optics table RELION ignores pixels.
        if pixel in rows and (rescaled or angstrom not in rows):
            rows[angstrom] = as_texts(values.known(pixel) * pixels)
    blocks = table.blocks | {"optics": optics, table.particle_block: rows}
    blocks = {"particles" if k == table.particle_block else k: v for k, v in blocks.items()}
    return replace(table, blocks=blocks, particle_block="particles")


def with_readable_images(table: Star, particles: ParticleSet, draft: Path, folder: Path) -> Star:
    """The table with new names for the images that RELION cannot open as they are named.

    Where no name would do, the images are copied into `draft`, which will become `folder`.
    """
    images = particles.images
    if not isinstance(images, StackImages):
        batches = (images[rows] for rows in _batches(len(images), particles.box))
        name = _copy(batches, particles.box, particles.pixel_size_angstrom, draft, folder)
        rows = np.arange(len(images))
        return table.with_columns({"rlnImageName": image_names([name], 0 * rows, rows)})
    old, named, index = split_names(table)
    stacks = np.zeros(len(old), int)
    stacks[named] = images.stack
    bare = Path(particles.source).absolute() == images.stacks[0].path
    new = [_readable(n, images.stacks[s], bare) for n, s in zip(old, stacks, strict=True)]
    if not np.strings.count(table.particles["rlnImageName"][:1], b"@").any():
        # A file of one image that is named with no number is no stack to RELION.
        new = [was if now == f"{was}:mrcs" else now for was, now in zip(old, new, strict=True)]
    if new == old:
        return table
    changed = np.not_equal(new, old)[named]
    copied = np.array([not name for name in new])[named]
    boxes = np.array([one.width for one in images.stacks])[images.stack]
    for box in set(boxes[copied].tolist()):
        rows = np.flatnonzero(copied & (boxes == box))
        _, first, index[rows] = np.unique(particles.image_ids[rows], True, True)
        stored = replace(images[rows[first]], zoom=np.ones(len(first)), box=box)
        batches = (np.asarray(stored[part]) for part in _batches(len(first), box))
        pixel = (particles.pixel_size_angstrom or 0) * images.zoom[rows[0]]
        named[rows] = len(new)
        new.append(_copy(batches, box, pixel, draft, folder))
    given = table.particles["rlnImageName"]
    columns = {"rlnImageName": np.where(changed, image_names(new, named, index), given)}
    spare = "kindsortImageName" if "rlnImageOriginalName" in table.particles else None
    return table.with_columns(columns | {spare or "rlnImageOriginalName": given})


def name_for_relion(path: Path) -> str:
    """The full path, unless only the one from the working folder is fit for RELION."""
    full = os.fspath(path.absolute())
    with suppress(ValueError):  # no relative path leads to another of Windows's drives
        if _MISREAD(full) and not _MISREAD(relative := os.path.relpath(full)):
            return relative
    return full


def _unlike(values: Values, columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {k: v for k, v in columns.items() if not np.allclose(values.get(k, 0), v, rtol=1e-5)}


def _readable(name: str, stack: Stack, bare: bool) -> str:
    """The name under which RELION opens a stack, or "" if there is none."""
    suffix, plain = stack.path.suffix.lower(), name.removesuffix(":mrcs")
    if not stack.path.as_posix().endswith(Path(plain).as_posix()):  # it was found by another name
        name = plain = name_for_relion(stack.path)
    if (
        (_MISREAD(plain) and os.name != "nt")
        or stack.unpack
        or suffix == ".npy"
        or stack.dtype == "u1"
    ):
        return ""
    # RELION reads float16 from version 4 on, so whoever has a table of such stacks can read them.
    if bare and stack.dtype.endswith("f2"):
        return ""
    if suffix in (".mrcs", *SPIDER, *IMAGIC):
        return name
    return f"{plain}:mrcs"  # to RELION any other MRC file is a map


def _batches(count: int, box: int) -> list[slice]:
    return row_ranges(count, 2**22 // box**2)


def _copy(
    batches: Iterator[np.ndarray], box: int, pixel: float | None, draft: Path, folder: Path
) -> str:
    write_stack(draft / (name := f"images_{box}px.mrcs"), batches, pixel)
    return name_for_relion(folder / name)
