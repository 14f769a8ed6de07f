"""The medial axis of a chromosome, and sampling across it. Points are (y, x) in pixels."""

import numpy as np

from kindsort.compiled import kernel

_POINTS = 40
_ROUNDS = 5
_STIFFNESS_IN_WIDTHS = 0.45
_STRAY_IN_WIDTHS = 0.42


def medial_axis(mask: np.ndarray, guide: np.ndarray | None = None) -> tuple[np.ndarray, float]:
    """A smooth, evenly spaced line (points, 2) from tip to tip, and the typical width.

    `mask` is one connected object with an empty border. A rough line through the object is moved
    again and again to the middles of its own cross-sections. Unlike a skeleton, this neither
    forks at separate chromatids nor stops short of the tips. Where it strays from a `guide`
    (points, 2), as between the touching legs of a hairpin, the guide is extended to the tips.
    """
    cover = mask.astype(np.float32)
    inside = np.flatnonzero(mask)
    points, weights, span = _rough_line(mask, inside[len(inside) // 2])
    width = float(weights.sum()) / span
    for _ in range(_ROUNDS):
        line = _smooth(points, weights, (_STIFFNESS_IN_WIDTHS * width * _POINTS / span) ** 4)
        line, span = _tip_to_tip(cover, line, width)
        points, weights, width = _middles(cover, line, width, span)
    if guide is None:
        return line, width
    guide = resampled(guide, _POINTS)
    span = float(np.hypot(*np.diff(guide, axis=0).T).sum())
    # The width of a ribbon of this area that reaches half a width past the guide.
    guided_width = float(np.sqrt(span**2 + 2 * len(inside))) - span
    apart = np.hypot(*(guide[:, None] - line).T).min(0).max()
    if apart < _STRAY_IN_WIDTHS * guided_width:
        return line, width
    return _tip_to_tip(cover, guide, guided_width)[0], guided_width


def resampled(line: np.ndarray, count: int) -> np.ndarray:
    """(count, 2) evenly spaced points along any line, from its first point to its last."""
    arc = np.r_[0, np.hypot(*np.diff(line, axis=0).T).cumsum()]
    return np.column_stack(
        [np.interp(np.linspace(0, arc[-1], count), arc, side) for side in line.T]
    )


@kernel()
def straighten(
    image: np.ndarray, line: np.ndarray, reach: float, rows: int, lanes: int
) -> np.ndarray:
    """(rows, lanes) along an evenly spaced line, each the mean of two by two samples."""
    samples = across(image, evenly(line, 2 * rows), reach, 2 * lanes)
    strip = np.zeros((rows, lanes), np.float32)
    for row in range(2 * rows):
        for lane in range(2 * lanes):
            strip[row // 2, lane // 2] += samples[row, lane] / 4
    return strip


@kernel()
def evenly(line: np.ndarray, count: int) -> np.ndarray:
    """The middles (count, 2) of equally long stretches of an evenly spaced line."""
    middles = np.empty((count, 2))
    for row in range(count):
        place = (row + 0.5) * (len(line) - 1) / count
        i = int(place)
        for side in range(2):
            middles[row, side] = line[i, side] + (place - i) * (line[i + 1, side] - line[i, side])
    return middles


@kernel()
def across(image: np.ndarray, line: np.ndarray, reach: float, count: int) -> np.ndarray:
    """(points, count) samples of `image` on the line's normals, out to `reach` either side."""
    samples = np.empty((len(line), count), np.float32)
    step = 2 * reach / count
    for row in range(len(line)):
        (y, x), (dy, dx) = (line[row, 0], line[row, 1]), _heading(line, row)
        for column in range(count):
            offset = (column + 0.5) * step - reach
            samples[row, column] = _at(image, y - offset * dx, x + offset * dy)
    return samples


@kernel()
def _at(image: np.ndarray, y: float, x: float) -> float:
    if not (0 <= y < image.shape[0] - 1 and 0 <= x < image.shape[1] - 1):
        return 0.0
    row, column = int(y), int(x)
    down, right = y - row, x - column
    upper = image[row, column] * (1 - right) + image[row, column + 1] * right
    lower = image[row + 1, column] * (1 - right) + image[row + 1, column + 1] * right
    return upper * (1 - down) + lower * down


@kernel()
def _heading(line: np.ndarray, index: int) -> tuple[float, float]:
    before, after = max(index - 1, 0), min(index + 1, len(line) - 1)
    dy, dx = line[after, 0] - line[before, 0], line[after, 1] - line[before, 1]
    norm = (dy * dy + dx * dx) ** 0.5
    return (dy / norm, dx / norm) if norm > 1e-9 else (1.0, 0.0)


@kernel()
def _walk(mask: np.ndarray, start: int) -> tuple[np.ndarray, int]:
    """Each pixel's distance inside the mask from the flat index `start`, and the farthest."""
    inside, stride = mask.ravel(), mask.shape[1]
    distance = np.full(len(inside), 1e9)
    distance[start] = 0
    changed = True
    while changed:
        changed = False
        for sign in (1, -1):
            for step in range(len(inside)):
                at = step if sign > 0 else len(inside) - 1 - step
                if inside[at]:
                    back = at - sign * stride
                    best = min(distance[at - sign], distance[back]) + 1
                    best = min(best, min(distance[back - 1], distance[back + 1]) + 1.414)
                    if best < distance[at] - 1e-6:
                        distance[at], changed = best, True
    farthest = start
    for at in range(len(inside)):
        if distance[farthest] < distance[at] < 1e9:
            farthest = at
    return distance, farthest


@kernel()
def _rough_line(mask: np.ndarray, start: int) -> tuple[np.ndarray, np.ndarray, float]:
    """Centroids and areas of slices between the two pixels farthest apart, and that distance."""
    from_one, other = _walk(mask, _walk(mask, start)[1])
    from_other, span = _walk(mask, other)[0], from_one[other] + 1
    points, areas = np.zeros((_POINTS, 2)), np.full(_POINTS, 1e-6)
    for at in range(len(from_one)):
        if from_one[at] < 1e9:
            part = int(((from_one[at] - from_other[at]) / span + 1) * (_POINTS / 2))
            areas[part] += 1
            points[part, 0] += at // mask.shape[1]
            points[part, 1] += at % mask.shape[1]
    for part in range(_POINTS):
        for side in range(2):
            points[part, side] /= areas[part]
    return points, areas, span


@kernel()
def _smooth(points: np.ndarray, weights: np.ndarray, stiffness: float) -> np.ndarray:
    """Whittaker's smoother: weighted least squares with a penalty on second differences."""
    count = len(points)
    system, line = np.zeros((count, count)), np.empty((count, 2))
    mean = weights.mean()
    for i in range(count):
        system[i, i] = weights[i] / mean
        for side in range(2):
            line[i, side] = points[i, side] * system[i, i]
    second = (1.0, -2.0, 1.0)
    for i in range(count - 2):
        for j in range(3):
            for k in range(3):
                system[i + j, i + k] += stiffness * second[j] * second[k]
    for i in range(count):  # five diagonals, positive definite: eliminate without pivoting
        for j in range(i + 1, min(i + 3, count)):
            factor = system[j, i] / system[i, i]
            for k in range(i, min(i + 3, count)):
                system[j, k] -= factor * system[i, k]
            for side in range(2):
                line[j, side] -= factor * line[i, side]
    for i in range(count - 1, -1, -1):
        for side in range(2):
            for k in range(i + 1, min(i + 3, count)):
                line[i, side] -= system[i, k] * line[k, side]
            line[i, side] /= system[i, i]
    return line


@kernel()
def _tip_to_tip(cover: np.ndarray, line: np.ndarray, width: float) -> tuple[np.ndarray, float]:
    """The line cut or extended to where the object ends, evenly spaced, and its length."""
    count = len(line)
    arc = np.zeros(count)
    for i in range(1, count):
        dy, dx = line[i, 0] - line[i - 1, 0], line[i, 1] - line[i - 1, 1]
        arc[i] = arc[i - 1] + (dy * dy + dx * dx) ** 0.5 + 1e-6
    tips = np.empty(2)
    for end in range(2):
        outward = 0.25 if end else -0.25
        inset = min(width, arc[-1] / 2)
        place = arc[-1] - inset if end else inset
        for _ in range(int(12 * width)):
            y, x, dy, dx = _on_line(line, arc, place + outward)
            covered = 0.0
            for lane in range(-3, 4):  # the axis itself may run out between two chromatids
                offset = lane * width / 9
                covered += _at(cover, y - offset * dx, x + offset * dy)
            if covered < 1:
                break
            place += outward
        tips[end] = place
    length = max(tips[1] - tips[0], 1.0)
    even = np.empty((count, 2))
    for i in range(count):
        even[i, 0], even[i, 1], _, _ = _on_line(line, arc, tips[0] + length * i / (count - 1))
    return even, length


@kernel()
def _on_line(line: np.ndarray, arc: np.ndarray, place: float) -> tuple[float, float, float, float]:
    """The point and heading at this arc length, straight on beyond the ends."""
    i = 0
    while i < len(line) - 2 and arc[i + 1] < place:
        i += 1
    step = arc[i + 1] - arc[i]
    dy, dx = (line[i + 1, 0] - line[i, 0]) / step, (line[i + 1, 1] - line[i, 1]) / step
    return line[i, 0] + (place - arc[i]) * dy, line[i, 1] + (place - arc[i]) * dx, dy, dx


@kernel()
def _middles(
    cover: np.ndarray, line: np.ndarray, width: float, length: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """Each cross-section's middle, how far to trust it, and the typical width."""
    count, lanes = len(line), 32
    samples = across(cover, line, width, lanes)
    middles, weights = line.copy(), np.empty(count)
    step = 2 * width / lanes
    widths = squares = 1e-6
    for i in range(count):
        mass = moment = 0.0
        for sign in (1, -1):
            entered = False
            for lane in range(lanes // 2):
                value = samples[i, lanes // 2 + lane if sign > 0 else lanes // 2 - 1 - lane]
                if entered and value < 0.1:  # what lies beyond is the other leg of a hairpin
                    break
                entered |= value > 0.5
                mass += value * step
                moment += value * step * sign * (lane + 0.5) * step
        dy, dx = _heading(line, i)
        offset = moment / (mass + 1e-6)
        middles[i, 0] -= offset * dx
        middles[i, 1] += offset * dy
        from_tip = min(i, count - 1 - i) * length / (count - 1)
        weights[i] = min(1.0, from_tip / (0.5 * width)) ** 2 * min(mass, width) + 1e-3
        widths += mass
        squares += mass * mass
    return middles, weights, max(squares / widths, 1.0)
