"""Xmipp's .xmd and .sel tables, which Scipion exports, as RELION tables."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from kindsort.errors import InputError
from kindsort.particles.data.star import Star, decoded, unquoted
from kindsort.particles.io.relion import relion_table
from kindsort.particles.io.search import find_files
from kindsort.particles.io.star import read_blocks
from kindsort.particles.io.values import ANGLES, MIRRORED, PHASE_FLIPPED, PIXEL_ORIGINS

_CTF = {
    "ctfDefocusU": "rlnDefocusU",
    "ctfDefocusV": "rlnDefocusV",
    "ctfDefocusAngle": "rlnDefocusAngle",
    "ctfVoltage": "rlnVoltage",
    "ctfSphericalAberration": "rlnSphericalAberration",
    "ctfQ0": "rlnAmplitudeContrast",
    "ctfVPPphaseshift": "rlnPhaseShift",
    "ctfPhaseFlipped": PHASE_FLIPPED,
}
_NUMBERS = _CTF | {
    "ctfSamplingRate": "rlnMicrographPixelSize",  # the particles may have been binned since
    "samplingRate": "rlnImagePixelSize",
    "xcoor": "rlnCoordinateX",
    "ycoor": "rlnCoordinateY",
}
_POSE = ("angleRot", "angleTilt", "anglePsi", "shiftX", "shiftY", "flip")
_LABELS = (*_NUMBERS, *_POSE, "image", "enabled", "micrograph", "micrographId", "ctfModel")


def read_xmipp(path: Path) -> Star:
    """The table as it stands, less the rows that are disabled."""
    star = read_blocks(path, _LABELS)
    if not star.blocks:  # Xmipp 2 lists only names and flags
        star = read_blocks(path, preamble=b"data_noname\nloop_\n_image\n_enabled\n")
    names = [name for name, columns in star.blocks.items() if len(columns.get("image", ()))]
    if len(names) != 1:
        cause = f"{len(names) or 'no'} tables in it list particles (_image)"
        raise InputError(path, cause, "Give a file with one set of particles")
    star = replace(star, particle_block=names[0])
    if "enabled" in star.particles:
        star = star[star.numbers("enabled") > 0]
    if not len(star):
        raise InputError(path, "all of its particles are disabled", "Enable some")
    return star


def xmipp_table(star: Star) -> Star:
    rows = star.particles
    columns = {"rlnImageName": rows["image"]}
    if "micrograph" in rows:
        columns["rlnMicrographName"] = rows["micrograph"]
    elif "micrographId" in rows:
        columns["rlnMicrographId"] = rows["micrographId"]
    if "ctfModel" in rows and "ctfDefocusU" not in rows:
        columns |= _from_ctf_files(star)
    columns |= {label: star.numbers(name) for name, label in _NUMBERS.items() if name in rows}
    if "rlnAmplitudeContrast" in columns:  # Xmipp 2 gave it a minus sign
        columns["rlnAmplitudeContrast"] = np.abs(columns["rlnAmplitudeContrast"])
    if PHASE_FLIPPED in columns:
        columns[PHASE_FLIPPED] = (columns[PHASE_FLIPPED] != 0).astype(int)
    if any(name in rows for name in _POSE):
        columns |= _poses(star)
    return replace(relion_table(star.source, columns), project_folder=star.project_folder)


def _poses(star: Star) -> dict[str, np.ndarray]:
    rot, tilt, psi, x, y, flip = (
        star.numbers(name) if name in star.particles else np.zeros(len(star)) for name in _POSE
    )
    mirror = np.where(flip != 0, -1, 1)
    if tilt.any():  # a mirrored projection is the view from the other side
        values = (rot, tilt + 180 * (flip != 0), psi * mirror, x * mirror, y)
        return dict(zip(ANGLES + PIXEL_ORIGINS, values, strict=True))
    # A 2D alignment turns the image and then shifts it; RELION shifts first, and turns the average.
    origins = (x * mirror + 1j * y) * np.exp(1j * np.radians(rot + psi))
    labels = (ANGLES[2], *PIXEL_ORIGINS)
    poses = dict(zip(labels, (-(rot + psi), origins.real, origins.imag), strict=True))
    return poses | ({MIRRORED: (flip != 0).astype(int)} if flip.any() else {})


def _from_ctf_files(star: Star) -> dict[str, np.ndarray]:
    names, places = np.unique(unquoted(star.particles["ctfModel"]), return_inverse=True)
    models = []
    for path in find_files(decoded(names), Path(star.source), star.project_folder).files:
        if isinstance(path, InputError):
            raise path
        model = read_blocks(path, _CTF)
        if not model.blocks or not len(model.particles.get("ctfDefocusU", ())):
            raise InputError(path, "it has no ctfDefocusU", "Give Xmipp 3 .ctfparam files")
        models.append({_CTF[k]: model.numbers(k)[0] for k in _CTF if k in model.particles})
    labels = [label for label in _CTF.values() if any(label in model for model in models)]
    return {label: np.array([model.get(label, 0) for model in models])[places] for label in labels}
