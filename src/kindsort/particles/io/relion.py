"""What RELION's columns mean: from a STAR table to a particle set."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from kindsort.errors import InputError
from kindsort.particles.data.ctf import Ctf
from kindsort.particles.data.images import StackImages
from kindsort.particles.data.particle_set import ParticleSet
from kindsort.particles.data.stack import Stack
from kindsort.particles.data.star import Star, as_texts
from kindsort.particles.io import grouping
from kindsort.particles.io.provenance import has_stale_views, without_views
from kindsort.particles.io.search import find_files
from kindsort.particles.io.stack_files import open_stack, split_names
from kindsort.particles.io.star import read_blocks
from kindsort.particles.io.values import (
    ANGLES,
    BEAM_TILT,
    COORDINATES,
    MAGNIFICATION_MATRIX,
    ORIGINS,
    PHASE_FLIPPED,
    PIXEL_ORIGINS,
    PLACEHOLDER_PIXEL,
    UNKNOWN,
    Values,
)

_MISSPELT_FLIPPED = "rlnCtfDataAreCtfPhaseFlipped"  # as version 0.1.0 wrote it
USUAL_OPTICS = {"rlnVoltage": 300.0, "rlnSphericalAberration": 2.7, "rlnAmplitudeContrast": 0.1}
_OPTICS = (
    *USUAL_OPTICS, "rlnImagePixelSize", "rlnImageSize", "rlnMicrographPixelSize", *BEAM_TILT,
    *MAGNIFICATION_MATRIX,
)  # fmt: skip
_TOMOGRAPHY = ("rlnTomoName", "rlnTomoParticleName", "rlnTomoVisibleFrames")
_LABELS = (
    *ANGLES, *ORIGINS, *PIXEL_ORIGINS, *_OPTICS, *_TOMOGRAPHY, PHASE_FLIPPED, "rlnImageName",
    "rlnOpticsGroup", "rlnOpticsGroupName", "rlnImageDimensionality", "rlnDetectorPixelSize",
    "rlnMagnification", "rlnDefocusU", "rlnDefocusV", "rlnDefocusAngle", "rlnPhaseShift",
    "rlnCtfBfactor", "rlnCtfScalefactor", "rlnCtfDataAreCtfPremultiplied", "rlnRandomSubset",
    "rlnClassNumber", "rlnMaxValueProbDistribution", "rlnGroupName", "rlnMicrographName",
    "rlnMicrographId", "rlnHelicalTubeID", *COORDINATES,
)  # fmt: skip


def read_star(path: Path) -> Star:
    """Read a STAR file in which one block has an image name for each particle."""
    star = read_blocks(path, _LABELS)
    for columns in star.blocks.values():
        if _MISSPELT_FLIPPED in columns:
            columns.setdefault(PHASE_FLIPPED, columns.pop(_MISSPELT_FLIPPED))
    names = [name for name, columns in star.blocks.items() if len(columns.get("rlnImageName", ()))]
    if len(names) == 1:
        star = replace(star, particle_block=names[0])
        return without_views(star) if has_stale_views(path) else star
    if any("rlnTomoName" in columns for columns in star.blocks.values()):
        raise _tomography(path)
    if not star.blocks:
        remedy = "Give a STAR, .cs or Xmipp file, a stack of images or a folder of them"
        raise InputError(path, "it is not a STAR file: no line starts a data_ block", remedy)
    cause = f"{len(names) or 'no'} tables in it list particles (rlnImageName)"
    raise InputError(path, cause, "Give a particle file, such as run_data.star")


def relion_table(source: str, columns: Mapping[str, np.ndarray]) -> Star:
    """A table of these (n,) columns, with an optics group for each different set of optics."""
    labels = [label for label in (*_OPTICS, "rlnOpticsGroup") if label in columns]
    alike = np.zeros(len(columns["rlnImageName"]), int)
    groups = grouping.by_first_use(alike, *(columns[label] for label in labels))
    first = np.unique(groups, return_index=True)[1]
    optics = {label: columns[label][first] for label in labels} | {
        "rlnOpticsGroup": groups[first] + 1,
        "rlnOpticsGroupName": as_texts([f"opticsGroup{n + 1}" for n in range(len(first))]),
        "rlnImageDimensionality": np.full(len(first), 2),
    }
    rows = {label: values for label, values in columns.items() if label not in labels}
    blocks = {"optics": {label: as_texts(values) for label, values in optics.items()}}
    return Star(source, blocks | {"particles": {}}).with_columns(
        rows | {"rlnOpticsGroup": groups + 1}
    )


def particles_of(
    star: Star,
    pixel_size_angstrom: float | None,
    images: np.ndarray | None = None,
    missing: list[InputError] | None = None,
) -> ParticleSet:
    """The particles that a table describes, in its stacks unless `images` are given.

    Given a `missing` list, lost stacks and a lost pixel size are noted there instead of raised.
    """
    values = Values(star)
    _refuse_tomography(values)
    pixel_sizes = _pixel_sizes(values, pixel_size_angstrom)
    marked = not pixel_size_angstrom and values.get(PLACEHOLDER_PIXEL, 0).all()
    if placeholder := marked and pixel_sizes is not None and (pixel_sizes == 1).all():
        pixel_sizes = None
    project = None
    if images is None:
        stacks, stack, index, project = _locate(values, missing)
        if pixel_sizes is None and all(one.pixel_size_angstrom for one in stacks):
            pixel_sizes = np.array([one.pixel_size_angstrom for one in stacks])[stack]
        if not pixel_size_angstrom:
            _require_stated_box(values, stacks, stack)
    in_angstrom = ("rlnDefocusU",) if placeholder else ("rlnDefocusU", *ORIGINS)
    if pixel_sizes is None and any(map(values.has, in_angstrom)):
        cause = "it gives no pixel size"
        cause += ", only that of the micrographs" * values.has("rlnMicrographPixelSize")
        _note(InputError(star.source, cause, "Add --pixel-size"), missing)
    # The coarsest pixel and the narrowest field are what every image can fill.
    common = None if pixel_sizes is None else float(pixel_sizes.max())
    zoom = np.ones(values.count) if pixel_sizes is None else pixel_sizes / pixel_sizes.max()
    if values.has(ORIGINS[0]) and not values.origins_lack_scale:
        origins = np.stack([values.known(label) / (common or 1) for label in ORIGINS], 1)
    else:
        origins = np.stack([values.known(label) * zoom for label in PIXEL_ORIGINS], 1)
    if images is None:
        image_ids = grouping.by_first_use(stack << 32 | index)
        boxes = np.array([one.width for one in stacks])[stack]
    else:
        image_ids, stack = np.arange(values.count), np.zeros(values.count, int)
        boxes = np.full(values.count, images.shape[-1])
    groups, group_names = grouping.optics_groups(values, boxes, pixel_sizes)
    micrographs = grouping.micrographs(values)
    # Extraction writes a stack for each micrograph.
    filaments = grouping.filaments(values, stack if micrographs is None else micrographs)
    return ParticleSet(
        source=star.source,
        images=(
            StackImages(stacks, stack, index, zoom, int((boxes * zoom).min() + 0.5))
            if images is None
            else images
        ),
        pixel_size_angstrom=common,
        angles_degrees=_angles(values),
        psi_degrees=values.known(ANGLES[2]),
        origins_pixels=origins,
        ctf=_ctf(values) if values.has("rlnDefocusU") else None,
        table=star,
        image_ids=image_ids,
        halves=grouping.half_sets(values, image_ids, filaments),
        optics_groups=groups,
        optics_group_names=group_names,
        micrographs=micrographs,
        coordinates_pixels=_coordinates(values),
        micrograph_pixel_size_angstrom=_micrograph_pixel_size(values),
        filaments=filaments,
        magnifications=_magnifications(values),
        project_folder=project,
    )


def _angles(values: Values) -> np.ndarray | None:
    if not all(map(values.has, ANGLES)):
        return None
    angles = np.stack([values.get(label) for label in ANGLES], 1)
    # 2D classification leaves rot and tilt at zero.
    return angles if angles[:, :2].any() and (angles != UNKNOWN).all() else None


def _coordinates(values: Values) -> np.ndarray | None:
    if not all(map(values.has, COORDINATES)):
        return None
    try:
        coordinates = np.stack([values.get(label) for label in COORDINATES], 1)
    except InputError:  # sorting can do without them
        return None
    # Converters fill these columns with one placeholder.
    return coordinates if values.count == 1 or np.ptp(coordinates, axis=0).any() else None


def _micrograph_pixel_size(values: Values) -> float | None:
    sizes = values.get("rlnMicrographPixelSize", 0)
    return float(sizes[0]) if 0 < sizes.max() < 1.01 * sizes.min() else None


def _magnifications(values: Values) -> np.ndarray | None:
    if not any(map(values.has, MAGNIFICATION_MATRIX)):
        return None
    entries = map(values.get, MAGNIFICATION_MATRIX, np.eye(2).ravel())
    matrices = np.stack(list(entries), 1).reshape(-1, 2, 2)
    # Some converters copy cryoSPARC's difference from the identity, which is all but zero.
    return matrices + np.eye(2) * (np.abs(matrices).max((1, 2), keepdims=True) < 0.2)


def _pixel_sizes(values: Values, override: float | None) -> np.ndarray | None:
    if override:
        stated = values.get("rlnImagePixelSize", 1)
        if stated.max() > 1.05 * stated.min() > 0:
            cause = f"its groups have pixel sizes from {stated.min():g} to {stated.max():g}"
            raise InputError(values.source, cause, "Drop --pixel-size, and correct each group's")
        return np.full(values.count, override)
    if values.has("rlnImagePixelSize"):
        return values.within("rlnImagePixelSize", 0.01, 1000)
    if values.has("rlnDetectorPixelSize") and values.has("rlnMagnification"):
        detector = values.within("rlnDetectorPixelSize", 0.01, 1000)
        return 1e4 * detector / values.within("rlnMagnification", 1, 1e7)
    return None


def _ctf(values: Values) -> Ctf:
    defocus = values.within("rlnDefocusU", -1e7, 1e7)
    return Ctf(
        defocus_u_angstrom=defocus,
        defocus_v_angstrom=values.get("rlnDefocusV") if values.has("rlnDefocusV") else defocus,
        defocus_angle_degrees=values.get("rlnDefocusAngle", 0),
        voltage_kv=values.within("rlnVoltage", 10, 3000),
        spherical_aberration_mm=values.get("rlnSphericalAberration"),
        amplitude_contrast=values.within(
            "rlnAmplitudeContrast", -1, 1, USUAL_OPTICS["rlnAmplitudeContrast"]
        ),
        phase_shift_degrees=values.known("rlnPhaseShift"),
        b_factor_angstrom2=values.get("rlnCtfBfactor", 0),
        scale=values.get("rlnCtfScalefactor", 1),
        phase_flipped=values.get(PHASE_FLIPPED, 0) != 0,
        premultiplied=values.get("rlnCtfDataAreCtfPremultiplied", 0) != 0,
    )


def _tomography(source: str | Path) -> InputError:
    cause = "it holds tilt series or subtomograms, whose images are not separate particles"
    return InputError(source, cause, "Give single-particle images")


def _refuse_tomography(values: Values) -> None:
    if any(map(values.has, _TOMOGRAPHY)) or (values.get("rlnImageDimensionality", 2) > 2).any():
        raise _tomography(values.source)
    if values.has("rlnCtfImage") and values.has("rlnCoordinateZ"):
        raise _tomography(values.source)
    # Warp gives each particle a group, in which each tilt has its own micrograph and dose weight.
    if all(
        label in values.rows for label in ("rlnGroupName", "rlnCtfBfactor", "rlnCtfScalefactor")
    ):
        rows = values.rows
        tilts = np.flatnonzero(rows["rlnGroupName"] == rows["rlnGroupName"][0])
        micrographs = rows.get("rlnMicrographName", rows["rlnImageName"])[tilts]
        weights = (set(rows[label][tilts]) for label in ("rlnCtfBfactor", "rlnCtfScalefactor"))
        if len(set(micrographs)) == len(tilts) < 500 and min(map(len, weights)) > 1:
            raise _tomography(values.source)


def _note(error: InputError, missing: list[InputError] | None) -> None:
    if missing is None:
        raise error
    missing.append(error)


def _locate(
    values: Values, missing: list[InputError] | None
) -> tuple[tuple[Stack, ...], np.ndarray, np.ndarray, Path | None]:
    """The stacks, each particle's stack and place in it, and the project folder.

    A lost stack has no images.
    """
    names, stack, index = split_names(values.star)
    stacks: dict[Path, Stack] = {}
    paths = []
    files, project = find_files(names, Path(values.source), values.star.project_folder)
    for name, path in zip(names, files, strict=True):
        if isinstance(path, InputError):
            _note(path, missing)
            path = Path(name)
            stacks[path] = Stack(path, 0, 0, 0)
        elif path not in stacks:
            stacks[path] = open_stack(path)
        paths.append(path)
    places = {path: place for place, path in enumerate(stacks)}  # two names may mean one file
    found, stack = tuple(stacks.values()), np.array([places[path] for path in paths])[stack]
    counts = np.array([one.count for one in found])[stack]
    if (beyond := (index >= counts) & (counts > 0)).any():
        row = beyond.argmax()
        cause = f"it has {counts[row]} images, but {values.source} asks for {index[row] + 1}"
        raise InputError(found[stack[row]].path, cause, "Use the stack that the file was made for")
    return found, stack, index, project


def _require_stated_box(values: Values, stacks: tuple[Stack, ...], stack: np.ndarray) -> None:
    """A stack that was binned after its table was written has another pixel size, too."""
    stated, boxes = values.get("rlnImageSize", 0), np.array([one.width for one in stacks])[stack]
    if (wrong := (stated != boxes) & (stated > 0) & (boxes > 0)).any():
        row = wrong.argmax()
        cause = f"its box is {boxes[row]} pixels, but {values.source} says {stated[row]:g}"
        remedy = "Use the stack that the file was made for, or give this one's --pixel-size"
        raise InputError(stacks[stack[row]].path, cause, remedy)
