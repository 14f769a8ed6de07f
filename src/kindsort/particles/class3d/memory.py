"""What a 3D run needs of the memory limit, known before it starts."""

from dataclasses import replace

import numpy as np

from kindsort.engine import Engine
from kindsort.engine.memory import ROW_BYTES, MemoryNeed
from kindsort.particles.class3d import tuning
from kindsort.particles.class3d.chunks import PreparedSet
from kindsort.particles.class3d.maps import full_grid, inversion_bytes, sums_bytes
from kindsort.particles.data.particle_set import ParticleSet
from kindsort.particles.fourier.disc import half_disc
from kindsort.particles.fourier.grid import Grid
from kindsort.particles.poses.calibration import PADDING

# The number of components is not known yet, so these allow for the usual most, with a mask.
_MODEL_VOLUMES, _CALL_VOLUMES = 105, 18
_DETAIL_VOLUMES = 20
_STATISTICS_BYTES = 64  # for each element of a particle's precision, in all its copies
# The padding grows with the particle, to 1.8 if it fills the box. Up to this shell, the excess over
# a usual particle's is too small to refuse a run for.
_SMALL_SHELL, _USUAL_PADDING, _MOST_PADDING = 32, 1.6, 1.8
_SEARCH_VOLUMES, _SEARCH_CALL_VOLUMES = 35, 5
# The starts' images and a scan's tables depend on neither the box nor the resolution.
_SAMPLE_BYTES, _SCAN_BYTES = 4 * 10**7, 10**8


def reserve_memory(engine: Engine, particles: ParticleSet, max_shell: int, search: bool) -> None:
    """Refuse a run whose sorting or maps would pass the limit, and fit the rest to what is left.

    `max_shell` is the finest resolution of the sorting, in Fourier pixels. A `search` for poses
    may precede it.
    """
    need = sorting_need(particles, max_shell)
    if search:  # it comes first, and the sorting has its room afterwards
        other = search_need(particles, max_shell)
        need = replace(
            max(need, other, key=lambda one: one.least_bytes),
            shared_bytes=max(need.shared_bytes, other.shared_bytes),
            call_bytes=max(need.call_bytes, other.call_bytes),
            held_bytes=need.held_bytes,
        )
    engine.require(max(need, maps_need(particles), key=lambda one: one.least_bytes))
    engine.reserve(need)


def search_need(particles: ParticleSet, max_shell: int) -> MemoryNeed:
    """For the half maps, and for one start or the search of one chunk."""
    volume_bytes = 4 * Grid.for_band(particles.box, max_shell, PADDING).size ** 3
    return MemoryNeed(
        f"finding the poses of {len(particles):,} particles",
        shared_bytes=_SEARCH_VOLUMES * volume_bytes + _SAMPLE_BYTES + ROW_BYTES * len(particles),
        call_bytes=_SEARCH_CALL_VOLUMES * volume_bytes + _SCAN_BYTES,
        remedy="a coarser --resolution",
        held_bytes=12 * len(half_disc(particles.box, max_shell)) * len(particles),
    )


def sorting_need(particles: ParticleSet, max_shell: int) -> MemoryNeed:
    """For the model's volumes, and the sums of a pass."""
    padding = _USUAL_PADDING if max_shell <= _SMALL_SHELL else _MOST_PADDING
    volume_bytes = 4 * Grid.for_band(particles.box, max_shell, padding).size ** 3
    resolution = particles.box * (particles.pixel_size_angstrom or 1) / max_shell
    return MemoryNeed(
        f"sorting {len(particles):,} particles to {resolution:.3g} Angstrom",
        shared_bytes=_MODEL_VOLUMES * volume_bytes + ROW_BYTES * len(particles),
        call_bytes=_CALL_VOLUMES * volume_bytes,
        remedy="a coarser --resolution",
        held_bytes=3 * 12 * len(half_disc(particles.box, max_shell)) * len(particles),
    )


def most_components(prepared: PreparedSet, grid: Grid) -> int:
    """As many as half of the free memory holds beyond the usual ones, which are reserved."""
    counts = np.arange(tuning.USUAL_COMPONENTS, tuning.MOST_COMPONENTS + 1)
    volumes = (_MODEL_VOLUMES + _CALL_VOLUMES) * counts / tuning.USUAL_COMPONENTS
    needs = volumes * 4 * grid.size**3 + _STATISTICS_BYTES * len(prepared) * counts**2
    return int(counts[needs - needs[0] <= max(prepared.data.engine.free_bytes / 2, 0)][-1])


def detail_bytes(grid: Grid) -> tuple[int, int]:
    """For a mean and its derivatives on a fine grid: in all, and for each call of a pass."""
    volume_bytes = 4 * grid.size**3
    return _DETAIL_VOLUMES * volume_bytes, 8 * volume_bytes + 2 * 10**8


def maps_need(particles: ParticleSet) -> MemoryNeed:
    """For one class's maps at a time, once the prepared particles have been let go."""
    grid = full_grid(particles.box)
    return MemoryNeed(
        f"making maps of {particles.box} pixels",
        shared_bytes=sums_bytes(grid) + ROW_BYTES * len(particles),
        call_bytes=inversion_bytes(grid),
        remedy="extract the particles in fewer pixels",
    )


def writing_bytes(box: int) -> int:
    """For each thread that draws or writes full-size maps."""
    return 5 * 4 * box**3
