"""The checks for artefacts in a 3D report: a sentence, and a chart for each influence."""

import numpy as np

from kindsort.particles.class3d.influences import Influence, equal_bins, folded_views
from kindsort.particles.class3d.result import States
from kindsort.report.figures import Chart, chart
from kindsort.report.states_charts import LEGEND, scatter

_MOST_BARS = 40
_AXES = {"defocus": "Defocus (µm)", "contrast": "Contrast, relative to the mean"}


def summary(states: States) -> str:
    """What the classes were checked against, and with what outcome."""
    tested = [influence.name for influence in states.associations.influences]
    if not tested:
        return "There is no split to check against view, defocus or the other imaging conditions."
    tied = {tie.influence for tie in states.associations.ties}
    clear = [name for name in tested if name not in tied]
    subject = "split" if len(states.maps) > 1 else "variation"
    subject = "motion" if states.kind == "continuous" else subject
    if not tied:
        return f"Checked for artefacts: the {subject} does not go with {_listed(clear, 'or')}."
    others = f", but not with {_listed(clear, 'or')}" if clear else ""
    found = _listed([name for name in tested if name in tied], "and")
    return f"Checked for artefacts: the {subject} goes with {found}{others}."


def check_charts(states: States) -> list[tuple[Chart, str]]:
    """Each with its caption."""
    rows, symmetry = states.sorted_rows, states.sorting.grid.symmetry
    labels, figures = states.sorting.labels[rows], []

    def views(advice: str) -> tuple[Chart, str]:
        points = scatter(labels, *folded_views(states.particles[rows], symmetry))
        folded = f", folded by {symmetry}" * (symmetry != "C1")
        figure = chart(points, "Rot (degrees)", "Tilt (degrees)", legend=LEGEND)
        return figure, f"Viewing directions{folded}. {advice}"

    if not labels.any():  # there is no split to check
        return [views("Wide gaps smear the map.")] if states.pose_search else []
    for influence in states.associations.influences:
        if influence.name == "view":
            figures.append(views("The colours should be mixed."))
        elif influence.values is not None:
            caption = f"By {influence.name}, in bins of equal count. The lines should be flat."
            figures.append((_lines(labels, influence.values, _AXES[influence.name]), caption))
        else:
            caption = f"By {influence.name}, in the input's order. The bars should be alike."
            figures.append((_bars(states, labels, influence), caption))
    return figures


def aside_by_optics_group(states: States) -> Chart | None:
    groups, names = states.particles.optics_groups, states.particles.optics_group_names
    if states.kept.all() or not np.ptp(groups):
        return None
    shares = _shares(groups, (~states.kept).astype(int))[1]
    bars = {"type": "bar", "x": _ticks(names, groups), "y": shares, "marker": {"color": "#666"}}
    axes = {"xaxis": {"type": "category"}, "yaxis": {"tickformat": ".1~%"}}
    return chart([bars], "Optics group", "Set aside", **axes)


def _listed(names: list[str], word: str) -> str:
    return f" {word} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _shares(groups: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(classes, occupied groups) each class's share of each group."""
    groups = np.unique(groups, return_inverse=True)[1]
    counts = np.zeros((labels.max() + 1, groups.max() + 1))
    np.add.at(counts, (labels, groups), 1)
    return (counts / counts.sum(0)).round(4)


def _ticks(names: tuple[str, ...], groups: np.ndarray) -> list[str]:
    # Plotly reads tags and entities in any text.
    return [names[group].replace("&", "&amp;").replace("<", "&lt;") for group in np.unique(groups)]


def _lines(labels: np.ndarray, values: np.ndarray, title: str) -> Chart:
    groups = equal_bins(values)
    middles = [round(float(values[groups == group].mean()), 3) for group in np.unique(groups)]
    return _share_chart(_shares(groups, labels), {"x": middles, "mode": "lines+markers"}, title)


def _bars(states: States, labels: np.ndarray, influence: Influence) -> Chart:
    groups, title = influence.groups, influence.name.capitalize()
    if influence.name == "optics group":
        ticks = _ticks(states.particles.optics_group_names, groups)
    else:
        step = -(-(int(groups.max()) + 1) // _MOST_BARS)
        groups = groups // step * step + 1
        ticks = np.unique(groups).astype(str).tolist()
        title += f", {step:,} to a bar" * (step > 1)
    layout = {"barmode": "stack", "bargap": 0.1, "xaxis": {"type": "category", "nticks": 10}}
    return _share_chart(_shares(groups, labels), {"x": ticks, "type": "bar"}, title, **layout)


def _share_chart(shares: np.ndarray, trace: dict, title: str, **layout: object) -> Chart:
    traces = [trace | {"y": own, "name": f"Class {n}"} for n, own in enumerate(shares, 1)]
    axis = {"rangemode": "tozero", "tickformat": ".0%"}
    return chart(traces, title, "Share of the particles", yaxis=axis, legend=LEGEND, **layout)
