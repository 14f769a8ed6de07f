"""What a 3D run needs of the memory limit, known before it starts."""

from kindsort.engine import Engine
from kindsort.engine.memory import ROW_BYTES, MemoryNeed
from kindsort.particles.class3d.maps import full_grid, inversion_bytes, sums_bytes
from kindsort.particles.data.particle_set import ParticleSet
from kindsort.particles.fourier.disc import half_disc
from kindsort.particles.fourier.grid import Grid

# The number of components is not known yet, so these allow for the most, with a mask.
_MODEL_VOLUMES, _CALL_VOLUMES = 105, 18
# The padding grows with the particle, to 1.8 if it fills the box. Up to this shell, the excess over
# a usual particle's is too small to refuse a run for.
_SMALL_SHELL, _USUAL_PADDING, _MOST_PADDING = 32, 1.6, 1.8


def reserve_memory(engine: Engine, particles: ParticleSet, max_shell: int) -> None:
    """Refuse a run whose sorting or maps would pass the limit, and fit the rest to what is left.

    `max_shell` is the finest resolution of the sorting, in Fourier pixels.
    """
    needs = sorting_need(particles, max_shell), maps_need(particles)
    engine.require(max(needs, key=lambda need: need.least_bytes))
    engine.reserve(needs[0])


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
