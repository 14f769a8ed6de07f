"""What every particle run shares: its engine, and the common parts of its run.json."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from kindsort.engine import Engine, Progress
from kindsort.options import ComputeOptions, ReadOptions
from kindsort.output import PathArg
from kindsort.particles.data.particle_set import ParticleSet

logger = logging.getLogger(__name__)


def engine_for(
    particles: ParticleSet,
    compute: ComputeOptions,
    progress: Progress,
    output: PathArg | None = None,
) -> Engine:
    engine = Engine(progress=progress, inputs=particles.files, output=output, **vars(compute))
    if stacks := particles.stack_files:
        logger.info("Stacks: %d, the first at %s", len(stacks), stacks[0].absolute())
    logger.info(
        "%d particles in a box of %d pixels; threads: %d; device: %s",
        len(particles),
        particles.box,
        engine.threads,
        compute.device,
    )
    return engine


def particle_record(
    command: str,
    particles: ParticleSet,
    reading: ReadOptions,
    compute: ComputeOptions,
    engine: Engine,
    *,
    settings: Mapping[str, Any],
    found: Mapping[str, Any],
    others: Sequence[PathArg] = (),
) -> dict[str, Any]:
    """run.json, around the command's own `settings` and what it `found`.

    `others` are the input files beside the particles.
    """
    return {
        "command": command,
        "inputs": [Path(path).absolute() for path in (*particles.files[:1], *others)],
        "settings": {
            **settings,
            **vars(reading),
            "passthrough": particles.passthrough,  # with those that were found beside the input
            "threads": engine.threads,
            "memory": compute.memory,
            "device": compute.device,
        },
        "found": {
            "particles": len(particles),
            "box": particles.box,
            "pixel_size": particles.pixel_size_angstrom,
            "ctf": particles.ctf is not None,
            **found,
        },
        "seconds": engine.seconds,  # not a copy: the stage that writes the folder still counts
        "reused_passes": engine.reused_passes,
        "project_folder": particles.project_folder,
        "stacks": [path.absolute() for path in particles.stack_files],
    }
