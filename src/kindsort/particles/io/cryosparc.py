"""cryoSPARC's .cs files: records joined with their passthrough, and as a RELION table."""

import json
import re
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from kindsort.errors import InputError
from kindsort.particles.data.geometry import euler_angles, rotated
from kindsort.particles.data.star import Star, as_texts, decoded
from kindsort.particles.io.grouping import by_first_use
from kindsort.particles.io.raw_stacks import mapped_array
from kindsort.particles.io.relion import relion_table
from kindsort.particles.io.stack_files import image_names
from kindsort.particles.io.star_parser import MOST_PARTICLES
from kindsort.particles.io.values import (
    ANGLES,
    BEAM_TILT,
    COORDINATES,
    MAGNIFICATION_MATRIX,
    ORIGINS,
)

_COMPRESSED = b"\x95CSDAT"
_BEST_LZ4_RATIO = 255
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


def read_records(path: Path) -> np.ndarray:
    """A .cs file's structured array."""
    with path.open("rb") as file:
        compressed = file.read(len(_COMPRESSED)) == _COMPRESSED
    records = _decompressed(path) if compressed else mapped_array(path)
    if records.ndim != 1 or "uid" not in (records.dtype.names or ()):
        raise InputError(
            path, "it is not a cryoSPARC table with a uid", "Give a particles .cs file"
        )
    if not 0 < len(records) <= MOST_PARTICLES:
        cause = f"it lists {len(records):,} particles"
        raise InputError(path, cause, f"Export 1 to {MOST_PARTICLES:,}")
    _field(records, "uid", path)
    return records


def write_records(path: Path, records: np.ndarray) -> None:
    with path.open("wb") as file, warnings.catch_warnings(action="ignore"):  # of long headers
        np.save(file, records, allow_pickle=False)


def read_joined(path: Path, given: Sequence[Path]) -> tuple[np.ndarray, tuple[Path, ...]]:
    """The records with their passthrough's fields, and the passthrough files that were used.

    Unless some are `given`, those beside the file that hold all of its particles are taken.
    """
    records, used = read_records(path), []
    for other in given or _passthroughs_beside(path):
        extra = read_records(other)
        order = extra["uid"].argsort()
        rows = order[np.searchsorted(extra["uid"], records["uid"], sorter=order) % len(extra)]
        if (lost := extra["uid"][rows] != records["uid"]).any():
            if not given:
                continue
            cause = f"it lacks {lost.sum():,} of the particles in {path}"
            raise InputError(other, cause, "Give the passthrough file of the same output")
        own = records.dtype.names or ()
        if added := [name for name in extra.dtype.names or () if name not in own]:
            columns = {name: records[name] for name in own} | {n: extra[n][rows] for n in added}
            fields = [(name, one.dtype, one.shape[1:]) for name, one in columns.items()]
            records = np.empty(len(records), fields)
            for name, values in columns.items():
                records[name] = values
            used.append(other)
    return records, tuple(used)


def cryosparc_table(path: Path, records: np.ndarray) -> Star:
    fields = records.dtype.names or ()
    if "blob/path" not in fields:
        remedy = "Put the job's passthrough .cs file beside it, or name that with --passthrough"
        raise InputError(path, "it names no images (blob/path)", remedy)

    def field(name: str, *shape: int) -> np.ndarray:
        return _field(records, name, path, shape)

    def names(name: str) -> tuple[list[str], np.ndarray]:
        if records.dtype[name].kind not in "SU":
            raise InputError(path, f"its {name} is not text", "Export it again")
        unique, places = np.unique(records[name], return_inverse=True)
        texts = decoded(unique, str(path)) if unique.dtype.kind == "S" else unique.tolist()
        return [text.removeprefix(">") for text in texts], places

    columns = {"rlnImageName": image_names(*names("blob/path"), field("blob/idx").astype(int))}
    columns |= {label: field(name) for name, label in _AS_THEY_ARE.items() if name in fields}
    columns |= {label: np.degrees(field(n)) for n, label in _IN_RADIANS.items() if n in fields}
    if "ctf/df1_A" in fields and not field("ctf/df1_A").any():  # imported without a CTF
        del columns["rlnDefocusU"]
    if "ctf/scale" in fields and field("ctf/scale").all():
        columns["rlnCtfScalefactor"] = field("ctf/scale")
    if "blob/shape" in fields:
        columns["rlnImageSize"] = field("blob/shape", 2)[:, 0]
    if "location/micrograph_path" in fields:
        micrographs, places = names("location/micrograph_path")
        columns["rlnMicrographName"] = as_texts(micrographs)[places]
    if "location/center_x_frac" in fields and "location/micrograph_shape" in fields:
        # Fractions of the micrograph as its file stores it; the shape is rows, then columns.
        sizes = field("location/micrograph_shape", 2).T[::-1]
        for label, axis, size in zip(COORDINATES, "xy", sizes, strict=True):
            columns[label] = (field(f"location/center_{axis}_frac") * size).round(2)
    if "location/micrograph_psize_A" in fields and field("location/micrograph_psize_A").all():
        columns["rlnMicrographPixelSize"] = field("location/micrograph_psize_A")
    if "filament/filament_uid" in fields:  # too long for RELION's integers
        columns["rlnHelicalTubeID"] = by_first_use(field("filament/filament_uid")) + 1
    if "ctf/anisomag" in fields and (stretch := field("ctf/anisomag", 4)).any():
        columns |= zip(MAGNIFICATION_MATRIX, (stretch + np.eye(2).ravel()).T, strict=True)
    if "ctf/tilt_A" in fields and (tilt := field("ctf/tilt_A", 2).T).any():
        # The field holds Cs, in Angstrom, times the tilt's sine; RELION's is in milliradians.
        cs_angstrom = 1e7 * field("ctf/cs_mm")
        sines = np.divide(tilt, cs_angstrom, out=0 * tilt, where=np.abs(tilt) < cs_angstrom)
        columns |= zip(BEAM_TILT, 1e3 * np.arcsin(sines), strict=True)
    for rows, group in _alignments(records, path):
        if group == "alignments2D":
            found = {ANGLES[2]: np.degrees(field(f"{group}/pose"))}
        else:
            with warnings.catch_warnings(action="ignore"):  # of top views, whose rot is free
                identity = np.broadcast_to(np.eye(3), (len(records), 3, 3))
                angles = euler_angles(rotated(identity, field(f"{group}/pose", 3)))
            found = dict(zip(ANGLES, angles.T, strict=True))
        # Shifts are in the pixels that were aligned, which need not be the stack's.
        pixel = field(f"{group}/psize_A" if f"{group}/psize_A" in fields else "blob/psize_A")
        found |= zip(ORIGINS, field(f"{group}/shift", 2).T * pixel, strict=True)
        if f"{group}/split" in fields and np.ptp(split := field(f"{group}/split")) == 1:
            found["rlnRandomSubset"] = split.astype(int) + 1
        columns |= {k: np.where(rows, v, columns.get(k, v)) for k, v in found.items()}
    return relion_table(str(path), columns)


def _alignments(records: np.ndarray, path: Path) -> list[tuple[np.ndarray, str]]:
    """Which rows take their pose from which group of fields."""
    groups = [name[:-5] for name in records.dtype.names or () if name.endswith("/pose")]
    classes = [group for group in groups if re.fullmatch(r"alignments_class_\d+", group)]
    everyone = np.ones(len(records), bool)
    if "alignments3D" in groups:
        return [(everyone, "alignments3D")]
    if classes:  # ab-initio reconstruction gives a pose for each class
        best = np.argmax([_field(records, f"{one}/class_posterior", path) for one in classes], 0)
        return [(best == place, group) for place, group in enumerate(classes)]
    return [(everyone, "alignments2D")] * ("alignments2D" in groups)


def _field(records: np.ndarray, name: str, path: Path, shape: tuple[int, ...] = ()) -> np.ndarray:
    if name not in (records.dtype.names or ()):
        raise InputError(path, f"it has no {name}", "Name its passthrough with --passthrough")
    values = np.asarray(records[name])
    if values.shape[1:] != shape or values.dtype.kind not in "iuf" or not np.isfinite(values).all():
        raise InputError(path, f"its {name} holds values that are not numbers", "Export it again")
    return values.astype(float) if values.dtype.kind == "f" else values


def _passthroughs_beside(path: Path) -> list[Path]:
    """Those of the same job, if the names tell it, with the likest name first."""

    def words(file: Path) -> set[str]:
        return set(re.split(r"[\W_]+", file.stem))

    def job(file: Path) -> set[str]:
        return {word for word in words(file) if re.fullmatch(r"J\d+", word)}

    found = [
        other
        for other in sorted(path.parent.glob("*passthrough*.cs"))
        if other != path and not other.name.startswith(".")
        if not (job(other) and job(path)) or job(other) == job(path)
        # An output with no particles, such as an empty class, has nothing to add.
        if _has_rows(other)
    ]
    return sorted(found, key=lambda other: len(words(other) ^ words(path)))


def _has_rows(path: Path) -> bool:
    with path.open("rb") as file:
        return not re.search(rb"'shape': \(0,\)|\"length\": ?0\b", file.read(2**16))


def _decompressed(path: Path) -> np.ndarray:
    try:
        from cryosparc.dataset import Dataset
    except ImportError:
        remedy = "Install the reader with: pip install 'kindsort[cryosparc]'"
        raise InputError(path, "it is a compressed .cs file", remedy) from None
    try:
        _check_sizes(path)
        return np.asarray(Dataset.load(path).to_records(fixed=True))
    except Exception as error:  # the library wraps some faults and lets others through
        cause = f"it is not a whole compressed .cs file ({str(error)[:100]})"
        raise InputError(path, cause, "Copy or export it again") from None


def _check_sizes(path: Path) -> None:
    """The library allocates whatever the header and each column claim."""
    size = path.stat().st_size
    with path.open("rb") as file:

        def next_length() -> int:
            length = int.from_bytes(file.read(4), "little")
            if not 0 < length <= size - file.tell():
                raise ValueError("it is cut short")
            return length

        file.seek(len(_COMPRESSED))
        header = json.loads(file.read(next_length()))
        for _, kind, *shape in header["dtype"] if header["length"] else ():
            length = next_length()
            needed = header["length"] * np.dtype(kind).itemsize * np.prod(shape, dtype=float)
            if not 0 < needed <= _BEST_LZ4_RATIO * length:
                raise ValueError("its header claims more than it holds")
            file.seek(length, 1)
