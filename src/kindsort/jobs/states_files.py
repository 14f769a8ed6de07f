"""The tables and maps in a 3D run's folder."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from kindsort.jobs.particle_tables import INPUT_FOLDER, pose_columns, write_particles
from kindsort.output import write_csv
from kindsort.particles.class3d.result import States
from kindsort.particles.io.mrc import write_mrc

AS_MAPPED = Path(INPUT_FOLDER, "as_mapped.npz")
"""The rows that the maps were made from, with the signs, CTFs and magnifications that were used."""


def writers(states: States) -> list[Callable[[Path, States], None]]:
    """Each writes some of the files into a folder, and they may run at once."""
    classes = [partial(_write_class, index=index) for index in range(len(states.maps))]
    return [_write_maps, _write_tables, *classes]


def region_records(states: States) -> list[dict[str, Any]]:
    """The rows of regions.csv, which run.json has too."""
    return [
        {
            "region": number,
            "kind": region.kind,
            "size_kda": round(region.size_kda),
            "occupancy": region.occupancy and round(region.occupancy, 4),
            "shares": region.shares.round(4).tolist(),
            "motion": motion and ("closed" if motion.closed else "open"),
            "points": motion.points.round(3).tolist() if motion else [],
        }
        for number, region in enumerate(states.regions, 1)
        for motion in [region.motion]
    ]


def _write_tables(folder: Path, states: States) -> None:
    assert states.report
    output, count = states.report.parent, len(states.particles)
    in_star = {"rlnRandomSubset": states.halves} if states.copies.any() or states.sites > 1 else {}
    if states.new_poses:
        in_star |= pose_columns(states.particles) | {"rlnRandomSubset": states.halves}
    columns = states.score_columns | {"aside": states.aside}
    for number, region in enumerate(states.regions, 1):
        if region.kind == "discrete":
            columns[f"region{number}"] = region.states
    if states.sites > 1:
        columns["site"] = np.arange(count) % states.sites + 1
    if states.occupied_sites is not None:
        columns["occupied_sites"] = states.occupied_sites
    in_csv = {name: values.tolist() for name, values in columns.items()}
    write_particles(
        folder, output, states.particles, states.classes, states.confidence, in_star, in_csv
    )
    mapped = states.mapped
    imaging = {"inverted": mapped.inverted, "magnifications": mapped.magnifications}
    imaging |= vars(mapped.ctf) if mapped.ctf else {}
    used = {name: values for name, values in imaging.items() if values is not None}
    np.savez(folder / AS_MAPPED, allow_pickle=False, rows=states.mapped_rows, **used)
    curves = {f"class_{n:03d}": m.fsc[1:].round(4).tolist() for n, m in enumerate(states.maps, 1)}
    shells = np.arange(1, states.particles.box // 2 + 1)
    resolutions = (states.width_angstrom / shells).round(3).tolist()
    write_csv(folder / "fsc.csv", {"resolution_angstrom": resolutions} | curves)
    if records := region_records(states):
        table = {name: [_cell(record[name]) for record in records] for name in records[0]}
        write_csv(folder / "regions.csv", table)


def _cell(value: Any) -> Any:
    return " ".join(map(str, value)) if isinstance(value, list) else value


def _write_maps(folder: Path, states: States) -> None:
    """The maps that are not a class's."""
    _write_map(folder, states, "mean", states.mean_map)
    _write_map(folder, states, "variance", states.variance_map())
    for index in range(states.coordinates.shape[1]):
        _write_map(folder, states, f"eigenvolume_{index + 1:03d}", states.eigenvolume(index))
    for index in range(states.shown_components):
        for step, volume in enumerate(states.series(index), 1):
            _write_map(folder, states, f"series_z{index + 1}_{step}", volume)
    for number, region in enumerate(states.regions, 1):
        _write_map(folder, states, f"region{number}_mask", region.mask.on(states.particles.box))
    for number in states.motions:
        for step, volume in enumerate(states.motion_maps(number), 1):
            _write_map(folder, states, f"motion{number}_{step:03d}", volume)


def _write_class(folder: Path, states: States, index: int) -> None:
    found, name = states.maps[index], f"class_{index + 1:03d}"
    _write_map(folder, states, name, found.whole)
    for half, volume in enumerate(found.halves, 1):
        _write_map(folder, states, f"half{half}_{name}", volume)


def _write_map(folder: Path, states: States, name: str, volume: np.ndarray) -> None:
    write_mrc(folder / f"{name}.mrc", volume, states.width_angstrom / len(volume))
