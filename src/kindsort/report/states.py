"""The report of a 3D classification."""

from pathlib import Path

import numpy as np

from kindsort.particles.class3d.result import SERIES_QUANTILES, States
from kindsort.report import states_charts, states_checks
from kindsort.report.figures import colour, grey_url, png_url, signed_url
from kindsort.report.page import write_page
from kindsort.report.states_gallery import gallery

_LARGEST_PICTURE = 96


def write_report(folder: Path, states: States) -> None:
    sorting, box = states.sorting, min(states.particles.box, _LARGEST_PICTURE)
    grid = sorting.grid
    variance = states.variance_map(box)
    # Slices go through the place that varies most, since that is what the reader came to see.
    peak = np.unravel_index(variance.argmax(), variance.shape)
    spot = [int(index) if sorting.real_components else box // 2 for index in peak]
    maps = [grid.to_map(grid.from_map(found.whole), box) for found in states.maps]
    smooth = [grid.to_map(grid.blurred(grid.from_map(m), 0.015), box) for m in maps]
    differences = [volume - smooth[0] for volume in smooth[1:]]
    components = [states.eigenvolume(index, box) for index in range(sorting.real_components)]
    classes = [
        {
            "number": index + 1,
            "colour": colour(index),
            "count": int(size),
            "share": size / states.sizes.sum(),
            "confidence": states.confidence[sorting.labels == index].mean() if size else 0,
            "resolution": states.resolutions_angstrom[index],
            "pictures": pictures,
        }
        for index, (size, pictures) in enumerate(zip(states.sizes, _grey(maps, spot), strict=True))
    ]
    write_page(
        folder / "report.html",
        "states.html",
        name=Path(states.particles.source).name,
        states=states,
        classes=classes,
        spot=[round(index * states.particles.box / box) for index in spot],
        differences=_signed(differences, spot),
        variance=_grey([variance], spot)[0],
        components=[_signed([volume], spot)[0] for volume in components],
        series=[_series(states, index) for index in range(len(components))],
        quantiles=SERIES_QUANTILES,
        charts=states_charts.charts(states),
        checks=states_checks.summary(states),
        check_charts=states_checks.check_charts(states),
        aside_chart=states_checks.aside_by_optics_group(states),
        gallery=gallery(states),
        mask=_masked(states, box, spot),
    )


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


def _signed(volumes: list[np.ndarray], spot: list[int]) -> list[list[str]]:
    kinds = [(views, np.abs(views).max()) for views in _views(volumes, spot)]
    return [
        [signed_url(image, limit) for views, limit in kinds for image in views[index]]
        for index in range(len(volumes))
    ]


def _masked(states: States, box: int, spot: list[int]) -> list[str]:
    """Six pictures of the mean map, tinted where the mask is."""
    if states.mask is None:
        return []
    grid = states.sorting.grid
    urls: list[str] = []
    mean, mask = (grid.to_map(grid.from_map(m), box) for m in (states.mean_map, states.mask))
    covers = [mask.max(axis) for axis in range(3)], [mask.take(spot[a], a) for a in range(3)]
    for (views,), cover in zip(_views([mean], spot), covers, strict=True):
        low, high = np.quantile(views, (0.002, 0.9995))
        grey = np.clip((views - low) / (high - low), 0, 1)[..., None]
        tint = 0.5 * np.clip(cover, 0, 1)[:, ::-1, :, None]
        urls += map(png_url, (255 * grey * (1 - tint) + tint * (230, 159, 0)).astype(np.uint8))
    return urls


def _series(states: States, index: int) -> list[str]:
    """Projections of a series, along the axis that shows the most change."""
    series = states.series(index)
    axis = max((1, 2, 3), key=lambda axis: (series[-1:] - series[:1]).sum(axis).var())
    images = series.sum(axis)[:, ::-1]
    return [grey_url(image, images.min(), images.max()) for image in images]
