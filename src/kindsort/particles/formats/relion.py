"""What RELION's columns mean: from a STAR table to a particle set."""

from functools import cached_property
from pathlib import Path

import numpy as np

from kindsort.errors import InputError
from kindsort.particles.ctf import Ctf
from kindsort.particles.formats.mrc import stack_header
from kindsort.particles.formats.star import Star
from kindsort.particles.images import StackImages
from kindsort.particles.particle_set import ParticleSet

ANGLES = ("rlnAngleRot", "rlnAngleTilt", "rlnAnglePsi")
ORIGINS = ("rlnOriginXAngst", "rlnOriginYAngst")


def particles_of(
    star: Star, pixel_size_angstrom: float | None, images: np.ndarray | None = None
) -> ParticleSet:
    """The particles that a table describes, in its stacks unless `images` are given."""
    values = _Values(star)
    if images is None:
        stacks, stack, index = _locate(star)
        counts, boxes, header_sizes = zip(*map(stack_header, stacks), strict=True)
        _require_listed_images(star, stacks, stack, index, np.array(counts))
    pixel_sizes = _pixel_sizes(values, pixel_size_angstrom or None)
    if pixel_sizes is None and images is None and all(header_sizes):
        pixel_sizes = np.array(header_sizes)[stack]
    if pixel_sizes is None and any(map(values.has, ("rlnDefocusU", *ORIGINS))):
        raise InputError(star.source, "it gives no pixel size", "Add --pixel-size")
    # The coarsest grid is the one that every image can fill.
    common = None if pixel_sizes is None else float(pixel_sizes.max())
    zoom = np.ones(values.count) if pixel_sizes is None else pixel_sizes / pixel_sizes.max()
    if values.has(ORIGINS[0]):
        origins = np.stack([values.get(label) / common for label in ORIGINS], 1)
    else:
        origins = np.stack([values.get(f"rlnOrigin{axis}", 0) * zoom for axis in "XY"], 1)
    image_ids = _by_first_use(stack << 32 | index) if images is None else np.arange(values.count)
    posed = all(map(values.has, ANGLES))
    return ParticleSet(
        source=star.source,
        images=(
            StackImages(stacks, stack, index, zoom, boxes[stack[zoom.argmax()]])
            if images is None
            else images
        ),
        pixel_size_angstrom=common,
        angles_degrees=np.stack([values.get(label) for label in ANGLES], 1) if posed else None,
        psi_degrees=values.get(ANGLES[2], 0),
        origins_pixels=origins,
        ctf=_ctf(values) if values.has("rlnDefocusU") else None,
        table=star,
        image_ids=image_ids,
        halves=_halves(values.get("rlnRandomSubset", 0) - 1, image_ids),
    )


def _by_first_use(keys: np.ndarray) -> np.ndarray:
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return first.argsort().argsort()[inverse]


def _halves(given: np.ndarray, image_ids: np.ndarray) -> np.ndarray:
    of_image = np.empty(image_ids.max() + 1)
    of_image[image_ids] = given
    usable = np.array_equal(np.unique(given), (0, 1)) and (of_image[image_ids] == given).all()
    return (given if usable else image_ids % 2).astype(np.int8)


class _Values:
    """Each particle's number under a label: its own, or else its optics group's."""

    def __init__(self, star: Star) -> None:
        self.source = star.source
        self.rows, self.optics = star.particles, star.blocks.get("optics", {})
        self.count = len(self.rows["rlnImageName"])

    def has(self, label: str) -> bool:
        return label in self.rows or label in self.optics

    def get(self, label: str, default: float | None = None) -> np.ndarray:
        if label in self.rows:
            return self._numbers(label, self.rows[label])
        if label in self.optics:
            return self._numbers(label, self.optics[label])[self._groups]
        if default is None:
            raise InputError(self.source, f"it has no {label}", "Add that column")
        return np.full(self.count, float(default))

    def within(self, label: str, low: float, high: float) -> np.ndarray:
        numbers = self.get(label)
        if (wrong := (numbers < low) | (numbers > high)).any():
            cause = f"{label} is {numbers[wrong][0]:g} for particle {wrong.argmax() + 1}"
            raise InputError(self.source, cause, f"Give a value from {low:g} to {high:g}")
        return numbers

    @cached_property
    def _groups(self) -> np.ndarray:
        label = "rlnOpticsGroup"
        known = self._numbers(label, self.optics.get(label, ["1"]))
        if label not in self.rows and len(known) == 1:
            return np.zeros(self.count, int)
        wanted = self._numbers(label, self.rows.get(label, ["0"] * self.count))
        order = known.argsort()
        groups = order[np.searchsorted(known, wanted, sorter=order) % len(known)]
        if (lost := known[groups] != wanted).any():
            cause = f"the optics table lacks the group of particle {lost.argmax() + 1}"
            raise InputError(self.source, cause, "Correct rlnOpticsGroup")
        return groups

    def _numbers(self, label: str, texts: list[str]) -> np.ndarray:
        try:
            numbers = np.array(texts, float)
            if np.isfinite(numbers).all():
                return numbers
            detail = f"row {np.isfinite(numbers).argmin() + 1}"
        except ValueError as error:
            detail = str(error).rpartition(": ")[2]
        cause = f"{label} holds a value that is not a number ({detail})"
        raise InputError(self.source, cause, "Correct or remove that row")


def _pixel_sizes(values: _Values, override: float | None) -> np.ndarray | None:
    if override:
        return np.full(values.count, override)
    if values.has("rlnImagePixelSize"):
        return values.within("rlnImagePixelSize", 0.01, 1000)
    if values.has("rlnDetectorPixelSize") and values.has("rlnMagnification"):
        detector = values.within("rlnDetectorPixelSize", 0.01, 1000)
        return 1e4 * detector / values.within("rlnMagnification", 1, 1e7)
    return None


def _ctf(values: _Values) -> Ctf:
    defocus = values.get("rlnDefocusU")
    return Ctf(
        defocus_u_angstrom=defocus,
        defocus_v_angstrom=values.get("rlnDefocusV") if values.has("rlnDefocusV") else defocus,
        defocus_angle_degrees=values.get("rlnDefocusAngle", 0),
        voltage_kv=values.within("rlnVoltage", 10, 3000),
        spherical_aberration_mm=values.get("rlnSphericalAberration"),
        amplitude_contrast=values.within("rlnAmplitudeContrast", -1, 1),
        phase_shift_degrees=values.get("rlnPhaseShift", 0),
        b_factor_angstrom2=values.get("rlnCtfBfactor", 0),
        scale=values.get("rlnCtfScalefactor", 1),
        phase_flipped=values.get("rlnCtfDataAreCtfPhaseFlipped", 0) != 0,
        premultiplied=values.get("rlnCtfDataAreCtfPremultiplied", 0) != 0,
    )


def _locate(star: Star) -> tuple[tuple[Path, ...], np.ndarray, np.ndarray]:
    """The stack files, and each particle's file and place in it."""
    names: dict[str, int] = {}
    stack, index = [], []
    for image in star.texts("rlnImageName"):
        number, at, name = image.partition("@")
        if not at:  # a file that holds one image
            number, name = "1", image
        if not number.isdecimal() or not 0 < int(number) < 2**31:
            cause = f"{image!r} does not name an image"
            raise InputError(star.source, cause, "Write NUMBER@STACK, counting from 1")
        stack.append(names.setdefault(name, len(names)))
        index.append(int(number) - 1)
    return _find_stacks(list(names), Path(star.source)), np.array(stack), np.array(index)


def _find_stacks(names: list[str], table: Path) -> tuple[Path, ...]:
    """Names are relative to a project folder, which the file does not state."""
    # The file's own ancestors go first: the working folder may be another project with like names.
    roots = list(dict.fromkeys([*table.absolute().parents, *table.resolve().parents, Path.cwd()]))
    found = []
    for name in names:
        tried = list(dict.fromkeys(root / name for root in roots))
        if not (path := next(filter(Path.is_file, tried), None)):
            cause = f"the stack {name} is missing (tried {', '.join(map(str, tried))})"
            raise InputError(table, cause, "Run from the project folder, or link the stack there")
        found.append(path)
    return tuple(found)


def _require_listed_images(
    star: Star, stacks: tuple[Path, ...], stack: np.ndarray, index: np.ndarray, counts: np.ndarray
) -> None:
    if (beyond := index >= counts[stack]).any():
        row = beyond.argmax()
        cause = f"it has {counts[stack[row]]} images, but {star.source} asks for {index[row] + 1}"
        raise InputError(stacks[stack[row]], cause, "Use the stack that the file was made for")
