"""A small U-shaped convolutional network that marks chromosomes' axes, tips and crossings."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import expit

from kindsort.chromosomes.spreads.scene import Scene

Weights = Mapping[str, np.ndarray]
"""A trained network's arrays by name."""
INPUT_WIDTH, MAP_WIDTH = 12, 6
"""A chromosome's width in pixels, in the network's input and in its maps."""
ORIENTATIONS = 8
TIP_INSET_IN_WIDTHS = 0.3
MOST_STAIN = 2.5
_PIXELS_AT_ONCE = 4096


class Layer(NamedTuple):
    """A convolution. One that `doubles` spreads its outputs over two by two pixels."""

    inputs: int
    outputs: int
    size: int = 3
    stride: int = 1
    dilation: int = 1
    doubles: bool = False


LAYERS = {
    "fine_in": Layer(1, 16, size=5, stride=2),
    "fine": Layer(16, 16),
    "middle_in": Layer(16, 32, stride=2),
    "middle": Layer(32, 32),
    "coarse_in": Layer(32, 64, stride=2),
    "coarse": Layer(64, 64),
    "wide": Layer(64, 64, dilation=2),
    "coarse_out": Layer(64, 4 * 32, size=1, doubles=True),
    "joined": Layer(32, 32),
    "rejoined": Layer(32, 32),
    "middle_out": Layer(32, 4 * 16, size=1, doubles=True),
    "last": Layer(16, 24),
    "maps": Layer(24, ORIENTATIONS + 5, size=1),
}
"""All but `maps` are rectified."""


@dataclass(frozen=True)
class Maps:
    """Probabilities (height, width), at the magnification where a chromosome is MAP_WIDTH wide."""

    axes: np.ndarray
    """(height, width, ORIENTATIONS): an axis runs here, k * pi / ORIENTATIONS radians from y."""
    tips: np.ndarray
    body: np.ndarray
    """The pixel is a chromosome's, and not debris."""
    crossing: np.ndarray
    outward: np.ndarray
    """(height, width, 2): the direction (y, x) in which a tip here points."""


def connect(layer: Callable[[str, Any], Any], stain: Any) -> Any:
    """The forward pass; `layer(name, array)` applies one layer, in NumPy or PyTorch."""
    fine = layer("fine", layer("fine_in", stain))
    middle = layer("middle", layer("middle_in", fine))
    coarse = layer("coarse_in", middle)
    coarse = coarse + layer("coarse", coarse)
    coarse = coarse + layer("wide", coarse)
    middle = layer("joined", middle + layer("coarse_out", coarse))
    middle = middle + layer("rejoined", middle)
    return layer("maps", layer("last", fine + layer("middle_out", middle)))


def maps_of(scene: Scene, weights: Weights) -> Maps:
    """The network's maps of a scene."""
    stain = scene.at_width(INPUT_WIDTH).stain.clip(0, MOST_STAIN)
    padded = np.pad(stain, [(0, -side % 8) for side in stain.shape])
    outputs = connect(partial(_convolve, weights), padded[..., None])
    probabilities = expit(outputs[..., :-2])
    tips, body, crossing = np.moveaxis(probabilities[..., ORIENTATIONS:], 2, 0)
    return Maps(probabilities[..., :ORIENTATIONS], tips, body, crossing, outputs[..., -2:])


def _convolve(weights: Weights, name: str, image: np.ndarray) -> np.ndarray:
    """(height, width, channels) through one layer, as matrix products on a few rows at a time."""
    _, outputs, size, stride, dilation, doubles = LAYERS[name]
    reach = size // 2 * dilation
    padded = np.pad(image, ((reach, reach), (reach, reach), (0, 0)))
    windows = sliding_window_view(padded, (2 * reach + 1,) * 2, axis=(0, 1))
    windows = np.moveaxis(windows[::stride, ::stride, :, ::dilation, ::dilation], 2, 4)
    height, width = windows.shape[:2]
    kernel, step = weights[name].reshape(-1, outputs), max(1, _PIXELS_AT_ONCE // width)
    parts = [
        windows[at : at + step].reshape(-1, len(kernel)) @ kernel for at in range(0, height, step)
    ]
    result = np.concatenate(parts).reshape(height, width, outputs)
    result += weights[f"{name}.bias"]
    if name != "maps":
        np.maximum(result, 0, out=result)
    if doubles:
        result = result.reshape(height, width, -1, 2, 2).transpose(0, 3, 1, 4, 2)
        return result.reshape(2 * height, 2 * width, -1)
    return result
