"""What cryoSPARC's fields mean: from its records to a RELION table."""

import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from kindsort.errors import InputError
from kindsort.particles.data.star import Star, as_texts
from kindsort.particles.io.cryosparc import PROJECT_FIELD, as_records, numbers_in, paths_in
from kindsort.particles.io.grouping import by_first_use
from kindsort.particles.io.relion import relion_table
from kindsort.particles.io.stack_files import image_names
from kindsort.particles.io.values import (
    ANGLES,
    BEAM_TILT,
    COORDINATES,
    MAGNIFICATION_MATRIX,
    ORIGINS,
)

_MULTI = "alignments3D_multi"
_AS_THEY_ARE = {
    "blob/psize_A": "rlnImagePixelSize",
    "ctf/exp_group_id": "rlnOpticsGroup",
    "ctf/accel_kv": "rlnVoltage",
    "ctf/cs_mm": "rlnSphericalAberration",
    "ctf/amp_contrast": "rlnAmplitudeContrast",
    "ctf/df1_A": "rlnDefocusU",
    "ctf/df2_A": "rlnDefocusV",
    "ctf/bfactor": "rlnCtfBfactor",
    "uid": "cryosparcUid",
}
_IN_RADIANS = {"ctf/df_angle_rad": "rlnDefocusAngle", "ctf/phase_shift_rad": "rlnPhaseShift"}


def cryosparc_table(path: Path, records: np.ndarray) -> Star:
    fields = records.dtype.names or ()
    if "blob/path" not in fields:
        remedy = "Put the job's passthrough .cs file beside it, or name that with --passthrough"
        raise InputError(path, "it names no images (blob/path)", remedy)

    def field(name: str, *shape: int) -> np.ndarray:
        return numbers_in(records, name, path, shape)

    stacks, places = paths_in(records, "blob/path", path)
    columns = {"rlnImageName": image_names(stacks, places, field("blob/idx").astype(int))}
    columns |= {label: field(name) for name, label in _AS_THEY_ARE.items() if name in fields}
    columns |= {label: np.degrees(field(n)) for n, label in _IN_RADIANS.items() if n in fields}
    if "ctf/df1_A" in fields and not field("ctf/df1_A").any():  # imported without a CTF
        del columns["rlnDefocusU"]
    if "ctf/scale" in fields and field("ctf/scale").all():
        columns["rlnCtfScalefactor"] = field("ctf/scale")
    if "blob/shape" in fields:
        columns["rlnImageSize"] = field("blob/shape", 2)[:, 0]
    if "location/micrograph_path" in fields:
        micrographs, places = paths_in(records, "location/micrograph_path", path)
        columns["rlnMicrographName"] = as_texts(micrographs)[places]
    columns |= _places(field, fields) | _distortions(field, fields) | _poses(records, path)
    stated = (
        Path(paths_in(records[:1], PROJECT_FIELD, path)[0][0]) if PROJECT_FIELD in fields else None
    )
    return replace(relion_table(str(path), columns), project_folder=stated)


def _places(field: Callable[..., np.ndarray], fields: Sequence[str]) -> dict[str, np.ndarray]:
    columns = {}
    if "location/center_x_frac" in fields and "location/micrograph_shape" in fields:
        # Fractions of the micrograph as its file stores it; the shape is rows, then columns.
        sizes = field("location/micrograph_shape", 2).T[::-1]
        for label, axis, size in zip(COORDINATES, "xy", sizes, strict=True):
            columns[label] = (field(f"location/center_{axis}_frac") * size).round(2)
    if "location/micrograph_psize_A" in fields and field("location/micrograph_psize_A").all():
        columns["rlnMicrographPixelSize"] = field("location/micrograph_psize_A")
    if "filament/filament_uid" in fields:  # too long for RELION's integers
        columns["rlnHelicalTubeID"] = by_first_use(field("filament/filament_uid")) + 1
    return columns


def _distortions(field: Callable[..., np.ndarray], fields: Sequence[str]) -> dict[str, np.ndarray]:
    columns: dict[str, np.ndarray] = {}
    if "ctf/anisomag" in fields and (stretch := field("ctf/anisomag", 4)).any():
        columns |= zip(MAGNIFICATION_MATRIX, (stretch + np.eye(2).ravel()).T, strict=True)
    if "ctf/tilt_A" in fields and (tilt := field("ctf/tilt_A", 2).T).any():
        # The field holds Cs, in Angstrom, times the tilt's sine; RELION's is in milliradians.
        cs_angstrom = 1e7 * field("ctf/cs_mm")
        sines = np.divide(tilt, cs_angstrom, out=0 * tilt, where=np.abs(tilt) < cs_angstrom)
        columns |= zip(BEAM_TILT, 1e3 * np.arcsin(sines), strict=True)
    return columns


def _poses(records: np.ndarray, path: Path) -> dict[str, np.ndarray]:
    from scipy.spatial.transform import Rotation

    if not (chosen := _alignment(records, path)):
        return {}
    group, aligned = chosen
    names = aligned.dtype.names or ()

    def field(name: str, *shape: int) -> np.ndarray:
        return numbers_in(aligned, f"{group}/{name}", path, shape)

    if group == "alignments2D":
        columns = {ANGLES[2]: np.degrees(field("pose"))}
    else:
        with warnings.catch_warnings(action="ignore"):  # of top views, whose rot is free
            angles = Rotation.from_rotvec(field("pose", 3)).as_euler("ZYZ", degrees=True)
        columns = dict(zip(ANGLES, angles.T, strict=True))
    # Shifts are in the pixels that were aligned, which need not be the stack's.
    own = f"{group}/psize_A" in names
    pixel = field("psize_A") if own else numbers_in(records, "blob/psize_A", path)
    columns |= zip(ORIGINS, field("shift", 2).T * pixel, strict=True)
    if f"{group}/split" in names and np.ptp(split := field("split")) == 1:
        columns["rlnRandomSubset"] = split.astype(int) + 1
    return columns


def _alignment(records: np.ndarray, path: Path) -> tuple[str, np.ndarray] | None:
    """The group of fields that gives the poses, and records with one of each for every particle."""
    names = records.dtype.names or ()
    groups = [name.removesuffix("/pose") for name in names if name.endswith("/pose")]
    classes = [group for group in groups if re.fullmatch(r"alignments_class_\d+", group)]
    if "alignments3D" in groups:
        return "alignments3D", records
    if _MULTI not in groups and not classes:
        return ("alignments2D", records) if "alignments2D" in groups else None
    # A job with several classes gives a pose in each: along an axis, or in a group for each.
    group, parts = _MULTI if _MULTI in groups else classes[0], {}
    for part in ("class_posterior", "pose", "shift", "psize_A", "split"):
        if group == _MULTI and f"{group}/{part}" in names:
            parts[f"{group}/{part}"] = records[f"{group}/{part}"]
        elif group != _MULTI and all(f"{one}/{part}" in names for one in classes):
            parts[f"{group}/{part}"] = np.stack([records[f"{one}/{part}"] for one in classes], 1)
    count = parts[f"{group}/pose"][0].size // 3
    best = numbers_in(as_records(parts), f"{group}/class_posterior", path, (count,)).argmax(1)
    for name, values in parts.items():
        if values.shape[1:2] == (count,):
            parts[name] = values[np.arange(len(best)), best]
        elif values.shape[1:] == (1,):  # one value for all classes
            parts[name] = values[:, 0]
    return group, as_records(parts)
