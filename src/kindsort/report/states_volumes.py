"""A 3D run's maps as its report shows them: smoothed alike, and with their noise levels."""

import base64
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from kindsort.particles.class3d.result import States
from kindsort.report.figures import colour

NOISE_LEVELS = 4
"""Deviations. A map has some thousands of independent values, so noise seldom reaches this."""
_ALL_VOXELS, _SMALLEST, _LARGEST = 1_600_000, 28, 56
_STEPS = np.linspace(0.02, 0.98, 13)


@dataclass(frozen=True)
class Smoothed:
    """The k classes' maps, in a box that is small enough for pictures."""

    states: States
    sharp: list[np.ndarray]
    maps: list[np.ndarray]
    sigma_widths: float
    noise: np.ndarray
    """(k,) the deviation of each smoothed map's noise, from its half maps."""

    @classmethod
    def of(cls, states: States, box: int) -> Self:
        grid = states.sorting.grid
        resolved = np.median([found.resolved_shell for found in states.maps])
        sigma = 0.3 / max(min(states.sorting.max_shell, float(resolved)), 8)
        inside = grid.distance() < states.diameter_angstrom / states.width_angstrom / 2
        sharp, maps, noise = [], [], []
        for found in states.maps:
            first, second, whole = (grid.from_map(np.asarray(one)) for one in found.volumes)
            sharp.append(grid.to_map(whole, box))
            maps.append(grid.to_map(grid.blurred(whole, sigma), box))
            noise.append(grid.blurred(first - second, sigma)[inside].std() * grid.density / 2)
        return cls(states, sharp, maps, sigma, np.array(noise, float))

    @cached_property
    def shares(self) -> np.ndarray:
        return (self.states.sizes / self.states.sizes.sum()).astype(np.float32)

    @cached_property
    def mean(self) -> np.ndarray:
        return np.asarray(sum(map(np.multiply, self.shares, self.maps)))

    def difference(self, index: int) -> np.ndarray:
        """A class less the mean of the others, and zero wherever noise could give as much."""
        weights = (np.arange(len(self.maps)) == index) - self.shares
        change, noise = self.maps[index] - self.mean, np.linalg.norm(weights * self.noise)
        return change * (np.abs(change) > NOISE_LEVELS * noise) / max(float(weights[index]), 1e-6)

    @cached_property
    def level(self) -> float:
        """A threshold for the mean map: midway between the molecule's density and the solvent's."""
        level = self.mean.max() / 2
        for _ in range(10):
            level = self.mean[self.mean >= level].mean() / 2
        return float(level)


def viewer_data(smoothed: Smoothed, spot: list[int]) -> dict[str, Any]:
    """What states/viewer.js draws: cubes around the molecule, smaller if there are many.

    The view starts by facing the smoothed maps' voxel `spot`.
    """
    states, grid = smoothed.states, smoothed.states.sorting.grid
    axes = range(states.shown_components)
    count = len(smoothed.maps) + len(axes) + (states.mask is not None)
    size = int(np.clip(np.cbrt(_ALL_VOXELS / count), _SMALLEST, _LARGEST))
    box = round(size / min(1.1 * states.diameter_angstrom / states.width_angstrom, 1))
    crop = (slice(box // 2 - size // 2, box // 2 - size // 2 + size),) * 3

    def packed(volume: np.ndarray) -> dict[str, Any]:
        cube = grid.to_map(volume, box)[crop]
        low, step = float(cube.min()), float(np.ptp(cube)) / 255 or 1.0
        codes = np.rint((cube - low) / step).astype(np.uint8)
        return {"low": low, "step": step, "bytes": base64.b64encode(codes.tobytes()).decode()}

    owners = [number for number, one in enumerate(states.molecules or [states]) for _ in one.maps]
    classes = [
        packed(grid.from_map(volume))
        | {"count": int(n), "noise": noise, "colour": colour(index), "molecule": owners[index]}
        for index, (volume, n, noise) in enumerate(
            zip(smoothed.maps, states.sizes, smoothed.noise.tolist(), strict=True)
        )
    ]
    components = [
        packed(grid.blurred(grid.from_map(states.eigenvolume(i, box)), smoothed.sigma_widths))
        | {"places": np.quantile(states.sorting.coordinates[i, states.kept], _STEPS)}
        for i in axes
    ]
    return {
        "size": size,
        "voxel": states.width_angstrom / box,
        "level": smoothed.level,
        "facing": np.flip(spot) - len(smoothed.mean) // 2,
        "noiseLevels": NOISE_LEVELS,
        "percentiles": np.rint(100 * _STEPS),
        "classes": classes,
        "components": components,
        "mask": None if states.mask is None else packed(grid.from_map(states.mask)),
    }


def chimerax_script(smoothed: Smoothed) -> str:
    """Commands for a new session. ChimeraX runs a script in the script's own folder."""
    states, k = smoothed.states, len(smoothed.maps)
    sigma, level = smoothed.sigma_widths * states.width_angstrom, f"{smoothed.level:.4g}"
    lines = [f"# The class maps are #1 to #{k}, and smoothed copies follow, of which one is shown."]
    lines += [f"open class_{number:03d}.mrc" for number in range(1, k + 1)]
    for number in range(1, k + 1):
        lines.append(f"volume gaussian #{number} sDev {sigma:.2f} modelId {k + number}")
        lines.append(f"volume #{k + number} level {level} color {colour(number - 1)} step 1")
    series = [f"series_z{number + 1}" for number in range(states.shown_components)]
    series += [f"motion{number}" for number in states.motions]
    for number, name in enumerate(series, 1):
        lines.append(f"open {name}_*.mrc vseries true")
        lines.append(f"volume #{2 * k + number} level {level}")
        lines.append(f"hide #!{2 * k + number} models")
    lines += [f"volume #{k + number} hide" for number in range(2, k + 1)]
    return "\n".join([*lines, "set bgColor white", "lighting soft", "view", ""])
