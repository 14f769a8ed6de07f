"""Whether the particles' map has the symmetry that was given, and on which axes."""

import logging

import numpy as np

from kindsort.errors import InputError
from kindsort.particles.class3d.chunks import Band, PreparedSet
from kindsort.particles.class3d.denoise import TRILINEAR_NOISE
from kindsort.particles.class3d.direct import direct_maps
from kindsort.particles.data.symmetry import point_group, settings_of
from kindsort.particles.fourier.grid import Grid

log = logging.getLogger(__name__)

_SAMPLE = 2000
_BLOB_SHELL, _COARSE_SHELL, _FINE_SHELL = 4, 12, 20
# Shares of the signal that must survive the symmetry: coarsely, or it is the wrong group; and
# finely, or what the map has beyond the group would look like variation from view to view.
_ROUGHLY_ABOVE, _EXACTLY_ABOVE = 0.75, 0.92


def symmetry_setting(prepared: PreparedSet, symmetry: str) -> tuple[str, bool]:
    """The group's name on whichever of its usual axes the map has it, and whether it does so more
    than roughly. A group that it does not have is refused."""
    if len(point_group(symmetry)) == 1:
        return "C1", True
    sample = prepared.subset(prepared.sampled(_SAMPLE))
    plain = _signal(sample, "C1")
    shares = {setting: _signal(sample, setting) / plain for setting in settings_of(symmetry)}
    setting = max(shares, key=lambda name: shares[name].sum())
    coarse, fine = shares[setting]
    log.info("%s keeps %.2f of the map's coarse signal, and %.2f of all", setting, coarse, fine)
    if coarse < _ROUGHLY_ABOVE:
        cause = f"the particles' map does not have {symmetry} symmetry on any of the usual axes"
        raise InputError("--symmetry", cause, "Check the group, or leave the option out")
    return setting, bool(fine > _EXACTLY_ABOVE)


def _signal(prepared: PreparedSet, setting: str) -> np.ndarray:
    """How much of the images a symmetric map explains to the coarse and to the fine limit, beyond
    the first shells, which any blob explains."""
    band = Band.flat(prepared.particles.box, min(_FINE_SHELL, prepared.max_shell))
    grid = Grid.for_band(band.box, band.max_shell, 1.5, setting)
    maps = direct_maps(prepared.data, grid, band, np.ones((1, len(prepared))))
    (spectrum,), (precision,) = maps.spectra, maps.precisions
    excess = grid.shell_sums(precision * np.abs(spectrum) ** 2 - TRILINEAR_NOISE * (precision > 0))
    sums = [excess[_BLOB_SHELL + 1 : last + 1].sum() for last in (_COARSE_SHELL, _FINE_SHELL)]
    return np.maximum(sums, 1) / len(point_group(setting))
