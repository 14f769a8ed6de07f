"""The charts of a 3D classification, and what in them should worry the reader."""

import numpy as np

from kindsort.particles.class3d.maps import FSC_THRESHOLD
from kindsort.particles.class3d.result import States
from kindsort.particles.class3d.search import threshold
from kindsort.report.figures import Chart, chart, colour

_MOST_POINTS, _BINS = 4000, 8
_WORRYING_ASSOCIATION = 0.25
_LEGEND = {"orientation": "h", "y": 1.02, "yanchor": "bottom"}


def charts(states: States) -> dict[str, Chart]:
    figures = {
        "coordinates": _coordinates(states),
        "histogram": _histogram(states),
        "eigenvalues": _eigenvalues(states),
        "fsc": _fsc(states),
    }
    if states.sorting.selection.candidates:
        figures["evidence"] = _evidence(states)
    if len(states.maps) > 1:
        figures["views"] = _view_map(states)
        for name, (values, unit) in _influences(states).items():
            figures[name] = _shares(states, values, unit)
    return figures


def warnings(states: States) -> list[str]:
    """Say so if the classes go with something that is not structure."""
    groups = {name: _bins(values) for name, (values, _) in _influences(states).items()}
    rot, tilt = _directions(states)
    groups["view"] = _bins(rot) * _BINS + _bins(tilt)
    return [
        f"The classes depend on {name} (Cramér's V = {strength:.2f}). Look at the charts below:"
        " the split may reflect the imaging or damaged particles, and not structure."
        for name in ("view", "defocus", "contrast")
        if name in groups and (strength := _cramers_v(states, groups[name])) > _WORRYING_ASSOCIATION
    ]


def _influences(states: States) -> dict[str, tuple[np.ndarray, str]]:
    found = {
        "tilt": (_directions(states)[1], "Tilt (degrees)"),
        "contrast": (states.sorting.contrasts, "Contrast, relative to the mean"),
    }
    if states.particles.ctf is not None:
        found["defocus"] = (states.particles.ctf.defocus_angstrom / 1e4, "Defocus (µm)")
    return found


def _directions(states: States) -> tuple[np.ndarray, np.ndarray]:
    assert states.particles.angles_degrees is not None
    rot, tilt, _ = states.particles.angles_degrees.T
    return (rot + 180) % 360 - 180, tilt


def _bins(values: np.ndarray) -> np.ndarray:
    """Each value's bin among ones of equal counts."""
    return np.searchsorted(np.quantile(values, np.arange(1, _BINS) / _BINS), values)


def _table(states: States, groups: np.ndarray) -> np.ndarray:
    """(occupied groups, classes) counts."""
    k = len(states.maps)
    counts = np.bincount(groups * k + states.sorting.labels, minlength=(groups.max() + 1) * k)
    return counts.reshape(-1, k)[np.unique(groups)]


def _cramers_v(states: States, groups: np.ndarray) -> float:
    table = _table(states, groups)
    expected = np.outer(table.sum(1), table.sum(0)) / table.sum() + 1e-9
    by_chance = (table.shape[0] - 1) * (table.shape[1] - 1)
    excess = max(((table - expected) ** 2 / expected).sum() - by_chance, 0)
    return float(np.sqrt(excess / table.sum() / max(min(table.shape) - 1, 1)))


def _scatter(states: States, x: np.ndarray, y: np.ndarray) -> list[dict]:
    shown = np.zeros(len(x), bool)
    shown[:: -(-len(x) // _MOST_POINTS)] = True
    traces = []
    for index in range(len(states.maps)):
        rows = shown & (states.sorting.labels == index)
        marker = {"size": 3, "opacity": 0.6, "color": colour(index)}
        points = {"x": x[rows].round(2), "y": y[rows].round(2), "mode": "markers", "marker": marker}
        traces.append(points | {"name": f"Class {index + 1}", "hoverinfo": "name"})
    return traces


def _coordinates(states: States) -> Chart:
    z = states.sorting.coordinates
    y, title = (z[1], "z2") if len(z) > 1 else (states.sorting.contrasts, "Contrast")
    return chart(_scatter(states, z[0], y), "z1", title, showlegend=False)


def _view_map(states: States) -> Chart:
    points = _scatter(states, *_directions(states))
    return chart(points, "Rot (degrees)", "Tilt (degrees)", showlegend=False)


def _histogram(states: States) -> Chart:
    first = states.sorting.coordinates[0]
    edges = np.histogram_bin_edges(first, 60, tuple(np.quantile(first, (0.0005, 0.9995))))
    middles = ((edges[1:] + edges[:-1]) / 2).round(4)
    bars = [
        {
            "type": "bar",
            "x": middles,
            "y": np.histogram(first[states.sorting.labels == index], edges)[0],
            "name": f"Class {index + 1}",
        }
        for index in range(len(states.maps))
    ]
    return chart(bars, "z1", "Particles", barmode="stack", bargap=0, legend=_LEGEND)


def _level(height: float) -> list[dict]:
    line = {"dash": "dot", "color": "#888", "width": 1}
    return [
        {
            "type": "line",
            "xref": "paper",
            "x0": 0,
            "x1": 1,
            "y0": height,
            "y1": height,
            "line": line,
        }
    ]


def _eigenvalues(states: States) -> Chart:
    traces = [
        {
            "x": np.arange(len(values)) + 1,
            "y": values.round(3),
            "name": name,
            "mode": "lines+markers",
        }
        for name, values in (
            ("The particles", states.sorting.eigenvalues),
            ("Noise alone", states.sorting.noise_eigenvalues),
        )
    ]
    axes = {"xaxis": {"dtick": 1}, "yaxis": {"rangemode": "tozero"}}
    title = "Eigenvalue / largest of noise"
    return chart(
        traces,
        "Component",
        title,
        shapes=_level(threshold(len(states.particles))),
        legend=_LEGEND,
        **axes,
    )


def _evidence(states: States) -> Chart:
    options = states.sorting.selection.candidates
    best, n = max(option.bic for option in options), len(states.particles)
    names = [
        f"Path, {count} knots" if option.mixture.path is not None else f"{count} states"
        for option in options
        for count in [len(option.mixture.means)]
    ]
    names[0] = "One cloud"
    shortfalls = [round((best - option.bic) * n) for option in options]
    bars = {
        "type": "bar",
        "x": names,
        "y": shortfalls,
        "text": [
            str(value) if option.bic < best else "best"
            for value, option in zip(shortfalls, options, strict=True)
        ],
        "textposition": "outside",
        "cliponaxis": False,
        "marker": {"color": [colour(int(option.continuous)) for option in options]},
    }
    margin = {"l": 55, "r": 10, "t": 25, "b": 45}
    return chart([bars], "", "Log-likelihood short of the best", margin=margin)


def _fsc(states: States) -> Chart:
    shells = np.arange(1, states.particles.box // 2 + 1)
    frequencies = (shells / states.width_angstrom).round(5)
    curves = [
        {"x": frequencies, "y": found.fsc[1:].round(3), "name": f"Class {number}", "mode": "lines"}
        for number, found in enumerate(states.maps, 1)
    ]
    ticks = np.linspace(0, frequencies[-1], 6)[1:]
    axis = {"tickvals": ticks, "ticktext": [f"{1 / tick:.1f}" for tick in ticks]}
    return chart(
        curves, "Resolution (Å)", "FSC", xaxis=axis, shapes=_level(FSC_THRESHOLD), legend=_LEGEND
    )


def _shares(states: States, values: np.ndarray, title: str) -> Chart:
    groups = _bins(values)
    table = _table(states, groups)
    middles = np.bincount(groups, values)[np.unique(groups)] / table.sum(1)
    lines = [
        {
            "x": middles.round(3),
            "y": shares.round(3),
            "name": f"Class {number}",
            "mode": "lines+markers",
        }
        for number, shares in enumerate(table.T / table.sum(1), 1)
    ]
    axis = {"rangemode": "tozero", "tickformat": ".0%"}
    return chart(lines, title, "Share of the particles", yaxis=axis, showlegend=False)
