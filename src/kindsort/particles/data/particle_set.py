"""A set of particles, whatever file it came from."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from kindsort.engine.device_arrays import PASS_NAMESPACE, namespace
from kindsort.errors import InputError
from kindsort.particles.data.ctf import Ctf
from kindsort.particles.data.images import StackImages
from kindsort.particles.data.star import Star

DATASET = "<dataset>.cs"
"""The source of a set whose table was a cryosparc-tools `Dataset`, and no file."""
_SHAPES = {
    "angles_degrees": (3,),
    "psi_degrees": (),
    "origins_pixels": (2,),
    "image_ids": (),
    "halves": (),
    "optics_groups": (),
    "micrographs": (),
    "coordinates_pixels": (2,),
    "filaments": (),
    "magnifications": (2, 2),
}
_OPTIONAL = ("angles_degrees", "micrographs", "coordinates_pixels", "filaments", "magnifications")


@dataclass(frozen=True)
class ParticleSet:
    """n particles. Indexing selects some, without their `table`; pixels are read on demand."""

    source: str
    """The input's name, for messages."""
    images: StackImages | np.ndarray
    pixel_size_angstrom: float | None
    angles_degrees: np.ndarray | None
    """(n, 3) rot, tilt, psi, if all three are known."""
    psi_degrees: np.ndarray
    """(n,) the in-plane angle, which 2D alignment gives alone; zero if unknown."""
    origins_pixels: np.ndarray
    """(n, 2) RELION's origins in x and y: the shift that centres each particle."""
    ctf: Ctf | None
    table: Star | None
    """The input's rows with the text of every value, to write results beside."""
    image_ids: np.ndarray
    """(n,) from 0, in order of first use; equal for the copies that symmetry expansion makes."""
    halves: np.ndarray
    """(n,) 0 or 1, the independent half sets; equal for copies of one image, and in a filament."""
    optics_groups: np.ndarray
    """(n,) from 0: the table's groups, or else one for each box, pixel size and voltage."""
    optics_group_names: tuple[str, ...]
    """For messages, indexed by `optics_groups`. Selecting particles renumbers nothing."""
    micrographs: np.ndarray | None = None
    """(n,) from 0, in order of first use."""
    coordinates_pixels: np.ndarray | None = None
    """(n, 2) x and y of each box's centre on its micrograph, before the origins are applied."""
    micrograph_pixel_size_angstrom: float | None = None
    """The unit of the coordinates, if the table states one for all particles."""
    filaments: np.ndarray | None = None
    """(n,) from 0, the helical filament of each segment."""
    magnifications: np.ndarray | None = None
    """(n, 2, 2) RELION's M = [[rlnMagMat00, rlnMagMat01], [rlnMagMat10, rlnMagMat11]].

    RELION replaces each image frequency k = (kx, ky) by M @ k, both in the map's slice and in the
    CTF: the image's transform at k is the map's at A.T @ (*(M @ k), 0), times CTF(M @ k). The
    origin's phase ramp keeps the plain k. So M = 1.02 I is a particle that looks 2% larger.
    Neither `read` nor `ctf` applies M.
    """
    inverted: np.ndarray | None = None
    """(n,) whether an image's contrast is opposite to the rest's. `read` leaves it so."""
    original: Star | np.ndarray | None = None
    """The user's STAR or Xmipp table or cryoSPARC records, row for row, if there was one."""
    passthrough: tuple[Path, ...] = ()
    """The files that were joined to the input."""
    project_folder: Path | None = None
    """The folder that the table's image names were found from, unless they are full paths."""

    def __len__(self) -> int:
        return self.images.shape[0]

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        def chosen(values: Any) -> Any:
            return None if values is None else values[rows]

        return replace(
            self,
            images=self.images[rows],
            angles_degrees=chosen(self.angles_degrees),
            psi_degrees=self.psi_degrees[rows],
            origins_pixels=self.origins_pixels[rows],
            ctf=chosen(self.ctf),
            table=None,
            original=None,
            image_ids=self.image_ids[rows],
            halves=self.halves[rows],
            optics_groups=self.optics_groups[rows],
            micrographs=chosen(self.micrographs),
            coordinates_pixels=chosen(self.coordinates_pixels),
            filaments=chosen(self.filaments),
            magnifications=chosen(self.magnifications),
            inverted=chosen(self.inverted),
        )

    def checked(self) -> Self:
        """Refuse what `replace` may have put here that does not fit the images. Lists will do."""
        count = len(self)
        changes: dict[str, Any] = {}
        for name, shape in _SHAPES.items():
            if (values := getattr(self, name)) is not None or name not in _OPTIONAL:
                changes[name] = _for_each(name, values, (count, *shape))
        if self.ctf is not None:
            columns = {k: _for_each(f"ctf.{k}", v, (count,)) for k, v in vars(self.ctf).items()}
            changes["ctf"] = Ctf(**columns)
        return replace(self, **changes)

    def at_poses(self, angles_degrees: np.ndarray, origins_pixels: np.ndarray) -> Self:
        """With these (n, 3) angles and (n, 2) origins."""
        psi = angles_degrees[:, 2]
        return replace(
            self, angles_degrees=angles_degrees, psi_degrees=psi, origins_pixels=origins_pixels
        )

    def likely_micrographs(self) -> np.ndarray | None:
        """`micrographs`, or else labels by the angle of astigmatism, seldom fitted by particle."""
        if self.micrographs is not None or self.ctf is None:
            return self.micrographs
        return np.unique(self.ctf.defocus_angle_degrees, return_inverse=True)[1]

    def magnified(self, factors: np.ndarray) -> Self:
        """With each particle taken to look larger by its factor, under the CTF that it had."""
        if (factors == 1).all():
            return self
        matrices = factors[:, None, None] * np.eye(2)
        ctf = self.ctf and self.ctf.magnified(np.linalg.inv(matrices))
        given = np.eye(2) if self.magnifications is None else self.magnifications
        return replace(self, magnifications=given @ matrices, ctf=ctf)

    @property
    def box(self) -> int:
        return self.images.shape[-1]

    @property
    def files(self) -> list[Path]:
        """Every file that the set is read from."""
        stacks = self.stack_files
        table = [] if self.source == DATASET else [Path(self.source)]
        return [*table, *self.passthrough, *stacks] if stacks else []

    @property
    def stack_files(self) -> list[Path]:
        stacks = self.images.stacks if isinstance(self.images, StackImages) else ()
        return [stack.path for stack in stacks]

    def read(self) -> np.ndarray:
        """(n, box, box) finite float32 pixels, on the pass's device. Do not write to them."""
        return PASS_NAMESPACE.get().asarray(namespace(self.images).asarray(self.images, np.float32))


def as_numbers(name: str, values: Any) -> np.ndarray:
    """A Python caller's array, or lists of equal length, of real numbers."""
    try:
        array = np.asarray(values)
    except (TypeError, ValueError):
        raise InputError(name, "its items differ in size", "Give an array of numbers") from None
    if array.dtype.kind not in "biuf":
        raise InputError(name, f"it holds {array.dtype.name} values", "Give real numbers")
    return array


def _for_each(name: str, values: Any, shape: tuple[int, ...]) -> np.ndarray:
    array = as_numbers(name, values)
    if array.shape != shape:
        cause = f"its shape is {array.shape}, for {shape[0]:,} images"
        raise InputError(name, cause, f"Give an array of shape {shape}")
    if (wrong := np.argwhere(~np.isfinite(array))).size:
        cause = f"particle {wrong[0, 0] + 1} has a NaN or infinite value"
        raise InputError(name, cause, "Correct it, or leave that particle out")
    return array


def row_ranges(count: int, size: int) -> list[slice]:
    """Slices of nearly equal length, at most `size`, that cover `count` rows in order."""
    edges = np.linspace(0, count, -(-count // max(size, 1)) + 1).astype(int).tolist()
    return list(map(slice, edges[:-1], edges[1:]))
