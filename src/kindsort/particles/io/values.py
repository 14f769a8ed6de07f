"""Looking up each particle's numbers in a RELION table."""

from functools import cached_property

import numpy as np

from kindsort.errors import InputError
from kindsort.particles.data.star import Star

ANGLES = ("rlnAngleRot", "rlnAngleTilt", "rlnAnglePsi")
ORIGINS = ("rlnOriginXAngst", "rlnOriginYAngst")
PIXEL_ORIGINS = ("rlnOriginX", "rlnOriginY")
COORDINATES = ("rlnCoordinateX", "rlnCoordinateY")
MAGNIFICATION_MATRIX = ("rlnMagMat00", "rlnMagMat01", "rlnMagMat10", "rlnMagMat11")
BEAM_TILT = ("rlnBeamTiltX", "rlnBeamTiltY")
PHASE_FLIPPED = "rlnCtfDataArePhaseFlipped"
MIRRORED = "rlnIsFlip"
PLACEHOLDER_PIXEL = "kindsortPixelSizeUnknown"
"""Marks a pixel size of 1 that we wrote because RELION has no way to say "unknown"."""
UNKNOWN = -999  # RELION's placeholder


class Values:
    """Each particle's number under a label: its own, or else its optics group's."""

    def __init__(self, star: Star) -> None:
        self.star, self.source, self.count = star, star.source, len(star)
        self.rows, self.optics = star.particles, star.blocks.get("optics", {})

    def has(self, label: str) -> bool:
        return label in self.rows or label in self.optics

    def get(self, label: str, default: float | None = None) -> np.ndarray:
        if label in self.rows:
            return self.star.numbers(label)
        if label in self.optics:
            return self.star.numbers(label, "optics")[self.groups]
        if default is None:
            raise InputError(self.source, f"it has no {label}", "Add that column")
        return np.full(self.count, float(default))

    def known(self, label: str) -> np.ndarray:
        """Zero where the value is absent or a placeholder."""
        numbers = self.get(label, 0)
        return np.where(numbers == UNKNOWN, 0, numbers)

    def within(
        self, label: str, low: float, high: float, default: float | None = None
    ) -> np.ndarray:
        numbers = self.get(label, default)
        if (wrong := (numbers < low) | (numbers > high)).any():
            cause = f"{label} is {numbers[wrong][0]:g} for particle {wrong.argmax() + 1}"
            raise InputError(self.source, cause, f"Give a value from {low:g} to {high:g}")
        return numbers

    @cached_property
    def origins_lack_scale(self) -> bool:
        """Whether the Angstroms only repeat the pixels, as when the pixel size was unknown."""
        if not (self.has(ORIGINS[0]) and self.has(PIXEL_ORIGINS[0])):
            return False
        pixels = self.known(PIXEL_ORIGINS[0])
        return bool(pixels.any()) and np.array_equal(pixels, self.known(ORIGINS[0]))

    @cached_property
    def groups(self) -> np.ndarray:
        """(n,) each particle's row in the optics table."""
        label, size = "rlnOpticsGroup", len(next(iter(self.optics.values())))
        if size == 1 and not (label in self.rows and label in self.optics):
            return np.zeros(self.count, int)
        known = self.star.numbers(label, "optics") if label in self.optics else np.zeros(0)
        if label not in self.rows or not 0 < len(set(known.tolist())) == size:
            cause = "its particles cannot be matched to its optics groups"
            raise InputError(self.source, cause, "Give each group its own rlnOpticsGroup")
        wanted, order = self.star.numbers(label), known.argsort()
        groups = order[np.searchsorted(known, wanted, sorter=order) % size]
        if (lost := known[groups] != wanted).any():
            cause = f"the optics table lacks the group of particle {lost.argmax() + 1}"
            raise InputError(self.source, cause, "Correct rlnOpticsGroup")
        return groups
