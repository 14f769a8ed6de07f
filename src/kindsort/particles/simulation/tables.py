"""An experiment as the table that a user would have, and as the table of its answers."""

import numpy as np

from kindsort.particles.data.star import Star
from kindsort.particles.io.relion import relion_table
from kindsort.particles.io.stack_files import image_names
from kindsort.particles.io.values import ANGLES, ORIGINS
from kindsort.particles.simulation.experiment import Experiment
from kindsort.particles.simulation.junk import JUNK_KINDS

STACK = "particles.mrcs"


def given_table(
    truth: Experiment, box: int, pixel_size_angstrom: float, *, posed: bool = True
) -> Star:
    n, ctf = len(truth), truth.ctf
    given = np.hstack(
        [truth.given_angles_degrees, truth.given_origins_pixels * pixel_size_angstrom]
    )
    table = relion_table(
        "simulation",
        {
            "rlnImageName": image_names([STACK], np.zeros(n, int), np.arange(n)),
            "rlnVoltage": ctf.voltage_kv,
            "rlnSphericalAberration": ctf.spherical_aberration_mm,
            "rlnAmplitudeContrast": ctf.amplitude_contrast,
            "rlnImageSize": np.full(n, box),
            "rlnImagePixelSize": np.full(n, pixel_size_angstrom),
            "rlnOpticsGroup": truth.optics_groups,
        },
    )
    columns = dict(zip((*ANGLES, *ORIGINS), given.T, strict=True)) if posed else {}
    columns |= {
        "rlnDefocusU": ctf.defocus_u_angstrom,
        "rlnDefocusV": ctf.defocus_v_angstrom,
        "rlnDefocusAngle": ctf.defocus_angle_degrees,
        "rlnMicrographName": np.array([f"{m + 1:05d}.mrc" for m in truth.micrographs.tolist()]),
    }
    return table.with_columns(columns)


def truth_columns(
    truth: Experiment, names: list[str], pixel_size_angstrom: float, *, blemished: bool
) -> dict[str, list]:
    """For the images of these names: the state, 0 for junk, the pose, and any blemishes."""
    columns = {"image": names, "state": truth.classes.tolist()}
    poses = np.hstack([truth.angles_degrees, truth.origins_pixels * pixel_size_angstrom])
    columns |= zip((*ANGLES, *ORIGINS), poses.T.round(4).tolist(), strict=True)
    if not blemished:
        return columns
    return columns | {
        "junk": np.array(["", *JUNK_KINDS])[truth.junk].tolist(),
        "stray": truth.strays.astype(int).tolist(),
        "hot": truth.hot.astype(int).tolist(),
        "copy_of": ["" if i == first else names[first] for i, first in enumerate(truth.originals)],
    }
