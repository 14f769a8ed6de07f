"""The report of a 3D classification."""

from pathlib import Path

import numpy as np

from kindsort.particles.class3d.result import SERIES_QUANTILES, States
from kindsort.report import states_charts, states_checks
from kindsort.report.figures import colour, grey_url, png_url
from kindsort.report.page import write_page
from kindsort.report.states_gallery import gallery
from kindsort.report.states_volumes import NOISE_LEVELS, Smoothed, chimerax_script, viewer_data

_LARGEST_PICTURE = 96
_RED, _BLUE, _ORANGE = (214, 30, 40), (20, 110, 220), (230, 159, 0)


def write_report(folder: Path, states: States) -> None:
    """report.html, and maps.cxc for ChimeraX."""
    sorting, box = states.sorting, min(states.particles.box, _LARGEST_PICTURE)
    smoothed = Smoothed.of(states, box)
    # Only the classes of one molecule share a frame, and so can be compared.
    first = Smoothed.of(states.molecules[0], box) if states.molecules else smoothed
    variance, mean, k = states.variance_map(box), first.mean, len(first.maps)
    # Slices go through the place that varies most, since that is what the reader came to see.
    peak = np.unravel_index(variance.argmax(), variance.shape)
    masks = [region.mask.on(box) for region in states.regions]
    if masks and not sorting.real_components:
        peak = tuple(np.argwhere(masks[0] > masks[0].max() / 2).mean(0))
    spot = [int(index) if masks or sorting.real_components else box // 2 for index in peak]
    maps = _grey(smoothed.sharp, spot)
    compared = range(k) if k > 2 else range(1, k)
    differences = _painted([first.difference(index) for index in compared], mean, spot)
    components = [states.eigenvolume(index, box) for index in range(states.shown_components)]
    confidence, resolutions = states.confidence, states.resolutions_angstrom
    classes = [
        {
            "number": index + 1,
            "colour": colour(index),
            "count": int(size),
            "share": size / states.sizes.sum(),
            "confidence": confidence[sorting.labels == index].mean() if size else 0,
            "resolution": resolutions[index],
            "pictures": maps[index],
        }
        for index, size in enumerate(states.sizes)
    ]
    write_page(
        folder / "report.html",
        "states.html",
        name=Path(states.particles.source).name,
        states=states,
        classes=classes,
        viewer=viewer_data(smoothed, spot),
        noise_levels=NOISE_LEVELS,
        spot=[round(index * states.particles.box / box) for index in spot],
        differences={index + 1: urls for index, urls in zip(compared, differences, strict=True)},
        variance=_grey([variance], spot)[0],
        components=[_painted([volume], mean, spot)[0] for volume in components],
        series=[_projected(states.series(index)) for index in range(len(components))],
        quantiles=SERIES_QUANTILES,
        charts=states_charts.charts(states),
        sample=states_charts.sample(states),
        checks=states_checks.summary(states),
        check_charts=states_checks.check_charts(states),
        aside_chart=states_checks.aside_by_optics_group(states),
        gallery=gallery(states),
        mask=_masked(states, mean, spot),
        regions=[_covered(mask, mean, spot) for mask in masks],
        motions={number: _projected(states.motion_maps(number)) for number in states.motions},
    )
    (folder / "maps.cxc").write_text(chimerax_script(smoothed), encoding="utf-8")


def _views(volumes: list[np.ndarray], spot: list[int]) -> list[np.ndarray]:
    """(volumes, 3, box, box) projections along z, y and x, and likewise slices through a voxel."""
    projections = [[volume.sum(axis) for axis in range(3)] for volume in volumes]
    slices = [[volume.take(spot[axis], axis) for axis in range(3)] for volume in volumes]
    return [np.array(views)[..., ::-1, :] for views in (projections, slices) if volumes]


def _grey(volumes: list[np.ndarray], spot: list[int]) -> list[list[str]]:
    """Six pictures of each volume, on scales that all share."""
    kinds = [(views, np.quantile(views, (0.002, 0.9995))) for views in _views(volumes, spot)]
    return [
        [grey_url(image, *limits) for views, limits in kinds for image in views[index]]
        for index in range(len(volumes))
    ]


def _painted(changes: list[np.ndarray], mean: np.ndarray, spot: list[int]) -> list[list[str]]:
    """Six pictures of each signed map over the molecule, on scales that all share."""
    if not changes:
        return []
    tints = np.hstack([views / (np.abs(views).max() or 1) for views in _views(changes, spot)])
    return [
        _tinted(mean, spot, np.minimum(1.5 * abs(tint), 1), np.where(red, _RED, _BLUE))
        for tint in tints
        for red in [tint[..., None] > 0]
    ]


def _masked(states: States, mean: np.ndarray, spot: list[int]) -> list[str]:
    if states.mask is None:
        return []
    grid = states.sorting.grid
    return _covered(grid.to_map(grid.from_map(states.mask), len(mean)).clip(0, 1), mean, spot)


def _covered(mask: np.ndarray, mean: np.ndarray, spot: list[int]) -> list[str]:
    covers = [mask.max(axis) for axis in range(3)] + [mask.take(spot[a], a) for a in range(3)]
    return _tinted(mean, spot, 0.6 * np.array(covers)[:, ::-1], np.array(_ORANGE))


def _tinted(mean: np.ndarray, spot: list[int], opacity: np.ndarray, paint: np.ndarray) -> list[str]:
    """The molecule's six views in grey on white, under paint of this (6, box, box) opacity."""
    views = np.concatenate([one[0] / (one.max() or 1) for one in _views([mean], spot)])
    grey, opacity = 255 - 110 * views.clip(0, 1)[..., None], opacity[..., None]
    return list(map(png_url, (grey * (1 - opacity) + paint * opacity).astype(np.uint8)))


def _projected(series: np.ndarray) -> list[str]:
    """Projections of a series of maps, along the axis that shows the most change."""
    axis = max((1, 2, 3), key=lambda axis: series.sum(axis).var(0).sum())
    images = series.sum(axis)[:, ::-1]
    return [grey_url(image, images.min(), images.max()) for image in images]
