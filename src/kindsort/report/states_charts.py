"""The charts of what a 3D classification found. Only that of the fits shows class 0."""

from typing import Any

import numpy as np

from kindsort.learn.mixture import Mixture
from kindsort.learn.mixture_paths import is_closed
from kindsort.particles.class3d.maps import FSC_THRESHOLD
from kindsort.particles.class3d.result import States
from kindsort.particles.class3d.search import threshold
from kindsort.report.figures import Chart, chart, colour

_MOST_POINTS, _MOST_BARS = 4000, 8
_FIT_COLOURS = {"": "#8fb8d8", "empty": "#666666", "misfit": "#d55e00", "contaminated": "#882255"}
LEGEND = {
    "orientation": "h",
    "y": 1.02,
    "yanchor": "bottom",
    "itemsizing": "constant",
    "traceorder": "normal",
}


def charts(states: States) -> dict[str, Chart]:
    figures = {
        "coordinates": _coordinates(states),
        "histogram": _histogram(states),
        "fit": _fit(states),
        "eigenvalues": _eigenvalues(states),
        "fsc": _fsc(states),
    }
    if states.sorting.selection.candidates:
        figures["evidence"] = _evidence(states)
    return figures


def sample(states: States) -> dict[str, Any]:
    """What states/region.js plots: some kept particles, with the values that `select` goes by."""
    rows = np.flatnonzero(states.kept)
    shown = rows[_shown(len(rows))]
    columns = {k: v for k, v in states.score_columns.items() if np.isfinite(v[rows]).all()}
    return {
        "labels": states.classes[shown],
        "columns": {name: values[shown] for name, values in columns.items()},
        "titles": {name: "Fit" if name == "fit" else _along(name) for name in columns},
        "total": len(rows),
    }


def scatter(labels: np.ndarray, x: np.ndarray, y: np.ndarray) -> list[dict]:
    """A trace for each class, of a sample of the particles."""
    shown, traces = _shown(len(x)), []
    for index in range(labels.max() + 1):
        rows = shown & (labels == index)
        traces.append(_dots(index) | {"x": _short(x[rows]), "y": _short(y[rows])})
    return traces


def _shown(count: int) -> np.ndarray:
    return np.random.default_rng(0).random(count) < _MOST_POINTS / count


def _short(values: np.ndarray, digits: int = 2) -> np.ndarray:
    return values.astype(float).round(digits)  # a rounded float32 still prints 17 digits


def _coordinates(states: States) -> Chart:
    """Empty, for the page to fill from the `sample`."""
    traces = [_dots(index) for index in range(len(states.maps))]
    # Hiding a class would not take it out of an outline.
    legend = LEGEND | {"itemclick": False, "itemdoubleclick": False}
    return chart(traces, "", "", legend=legend, dragmode="lasso", hovermode=False)


def _dots(index: int) -> dict:
    marker = {"size": 3, "opacity": 0.6, "color": colour(index)}
    return {"mode": "markers", "marker": marker, "name": f"Class {index + 1}", "hoverinfo": "name"}


def _along(column: str) -> str:
    what = column.replace("z", "component ").replace("motion", "the motion in region ")
    return f"Place along {what} ({column})"


def _stacked(values: np.ndarray, parts: list[tuple[np.ndarray, str, str]], title: str) -> Chart:
    """A histogram of parts, each with its (n,) members, name and colour."""
    shown = values[np.any([members for members, _, _ in parts], 0)]
    edges = np.histogram_bin_edges(shown, 60, tuple(np.quantile(shown, (0.0005, 0.9995))))
    middles = _short((edges[1:] + edges[:-1]) / 2, 4)
    bars = [
        {"type": "bar", "x": middles, "y": counts, "name": name, "marker": {"color": paint}}
        for members, name, paint in parts
        for counts in [np.histogram(values[members].clip(edges[0], edges[-1]), edges)[0]]
    ]
    return chart(bars, title, "Particles", barmode="stack", bargap=0, legend=LEGEND)


def _histogram(states: States) -> Chart:
    classes = states.classes
    parts = [(classes == n, f"Class {n}", colour(n - 1)) for n in range(1, len(states.maps) + 1)]
    return _stacked(states.sorting.coordinates[0], parts, _along("z1"))


def _fit(states: States) -> Chart:
    """Without blank and unaligned rows, which were never compared with the map."""
    aside = states.aside
    parts = [(aside == why, why.capitalize() or "Kept", c) for why, c in _FIT_COLOURS.items()]
    return _stacked(states.fit, [part for part in parts if part[0].any()], "Fit")


def _level(height: float) -> list[dict]:
    line = {"dash": "dot", "color": "#888", "width": 1}
    across = {"type": "line", "xref": "paper", "x0": 0, "x1": 1}
    return [across | {"y0": height, "y1": height, "line": line}]


def _eigenvalues(states: States) -> Chart:
    traces = [
        {"x": np.arange(len(y)) + 1, "y": _short(y, 3), "name": name, "mode": "lines+markers"}
        for name, y in (
            ("The particles", states.sorting.eigenvalues),
            ("Noise alone", states.sorting.noise_eigenvalues),
        )
    ]
    axes = {"xaxis": {"dtick": 1}, "yaxis": {"rangemode": "tozero"}}
    level = _level(threshold(len(states.sorted_rows)))
    title = "Variance / most from noise"
    return chart(traces, "Component", title, shapes=level, legend=LEGEND, **axes)


def _evidence(states: States) -> Chart:
    options, n = states.sorting.selection.candidates, len(states.sorted_rows)
    ranked = sorted((option.bic for option in options), reverse=True)[:_MOST_BARS]
    options, best = [one for one in options if one.continuous or one.bic in ranked], ranked[0]
    names = [_named(option.mixture) for option in options]
    bars = []
    for continuous, kind in enumerate(("Separate states", "Continuous")):
        own = [at for at, option in enumerate(options) if option.continuous == continuous]
        gaps = [(best - options[at].bic) * n for at in own]
        bars.append(
            {"type": "bar", "orientation": "h", "name": kind, "hoverinfo": "skip"}
            | {"y": [names[at] for at in own], "x": np.round(gaps)}
            | {"text": [f"{gap:,.0f}" if gap else "best" for gap in gaps]}
            | {"textposition": "outside", "cliponaxis": False}
        )
    layout = {"margin": {"l": 55, "r": 50, "t": 10, "b": 45}, "yaxis": {"autorange": "reversed"}}
    title = "Log-likelihood short of the best"
    return chart(bars, title, "", barmode="overlay", legend=LEGEND, **layout)


def _named(mixture: Mixture) -> str:
    count = len(mixture.means)
    if mixture.path is None:
        return f"{count} states" if count > 1 else "One broad cloud"
    return f"{'Loop' if is_closed(mixture) else 'Motion'} through {count} points"


def _fsc(states: States) -> Chart:
    resolutions = states.width_angstrom / np.arange(1, states.particles.box // 2 + 1)
    common = {"x": (1 / resolutions).round(5), "customdata": resolutions.round(1), "mode": "lines"}
    common["hovertemplate"] = "%{y:.2f} at %{customdata} Å"
    curves = [
        common | {"y": _short(found.fsc[1:], 3), "name": f"Class {number}"}
        for number, found in enumerate(states.maps, 1)
    ]
    ticks = np.linspace(0, 1 / resolutions[-1], 6)[1:]
    axis = {"tickvals": ticks, "ticktext": [f"{1 / tick:.1f}" for tick in ticks]}
    return chart(
        curves, "Resolution (Å)", "FSC", xaxis=axis, shapes=_level(FSC_THRESHOLD), legend=LEGEND
    )
