"""Chromosome models as .npz files: named arrays and JSON settings, with no pickle."""

import os
from dataclasses import is_dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from kindsort.archives import ModelFormat
from kindsort.chromosomes.classes import CLASSES
from kindsort.chromosomes.classifying.classifier import Banding, ChromosomeModel
from kindsort.chromosomes.measuring.bands import VIEWS
from kindsort.chromosomes.measuring.measure import LANES, ROWS
from kindsort.errors import InputError
from kindsort.learn.convnet import ConvNet
from kindsort.output import PathArg

SHIPPED = Path(__file__).parents[1] / "shipped_model.npz"
_FORMAT = ModelFormat("kindsort chromosomes", version=2)


def save_model(path: Path, model: ChromosomeModel) -> None:
    """Write every banding's arrays under names such as `0.denver.units.centres`.

    These are the names of the dataclasses' fields, so renaming a field changes the format.
    """
    encoders = [banding.encoder for banding in model.bandings.values()]
    arrays: dict[str, Any] = {}
    for index, banding in enumerate(model.bandings.values()):
        arrays |= _flatten(banding, str(index))
    # Bandings mostly share one encoder, which is written once.
    keys = [f"encoder.{encoders.index(each)}" if each else None for each in encoders]
    for key, encoder in zip(keys, encoders, strict=True):
        if key and encoder:
            arrays[key] = np.frombuffer(encoder.onnx, np.uint8)
    _FORMAT.save(path, {"bandings": list(model.bandings), "encoders": keys}, arrays)


def load_model(source: PathArg | ChromosomeModel | None = None) -> ChromosomeModel:
    """The model in a file; by default, or given "shipped", the shipped one."""
    if source is None or (str(source) == "shipped" and not Path("shipped").is_file()):
        return _shipped()
    if isinstance(source, ChromosomeModel):
        return source
    if not isinstance(source, str | os.PathLike):
        raise InputError("model", f"{source!r:.60} will not do", "Give a path or a trained model")
    return _FORMAT.load(Path(source), _read)


def shipped_encoder() -> ConvNet | None:
    """The band encoder that new models are built on."""
    return _shipped().bandings["G"].encoder


@cache
def _shipped() -> ChromosomeModel:
    return load_model(SHIPPED)


def _read(settings: dict[str, Any], arrays: dict[str, np.ndarray]) -> ChromosomeModel:
    if not settings["bandings"]:
        raise ValueError
    names, bandings = settings["bandings"], {}
    keys = settings["encoders"] if settings["format"] > 1 else [None] * len(names)
    for index, (name, key) in enumerate(zip(names, keys, strict=True)):
        encoder = key and ConvNet(arrays[key].tobytes())
        bandings[str(name)] = replace(_rebuild(Banding, str(index), arrays), encoder=encoder)
        _check_shapes(bandings[str(name)])
    return ChromosomeModel(bandings)


def _flatten(value: Any, name: str) -> dict[str, np.ndarray]:
    if not isinstance(value, tuple) and not is_dataclass(value):
        return {name: np.asarray(value, np.float32)}
    parts = enumerate(value) if isinstance(value, tuple) else vars(value).items()
    flat = (_flatten(inner, f"{name}.{part}") for part, inner in parts if part != "encoder")
    return {key: array for arrays in flat for key, array in arrays.items()}


def _rebuild(kind: Any, name: str, arrays: Any) -> Any:
    if get_origin(kind) is tuple:
        views = range(len(VIEWS))
        return tuple(_rebuild(get_args(kind)[0], f"{name}.{view}", arrays) for view in views)
    if is_dataclass(kind) and callable(kind):
        parts = [each for each in get_type_hints(kind).items() if each[0] != "encoder"]
        return kind(**{part: _rebuild(inner, f"{name}.{part}", arrays) for part, inner in parts})
    array = np.asarray_chkfinite(arrays[name], np.float32)
    return float(array) if kind is float else array


def _check_shapes(banding: Banding) -> None:
    """Arrays that do not fit together fail here, and not in the middle of a batch."""
    strips, sizes = np.ones((2, ROWS, LANES + 1), np.float32), np.zeros((2, 4))
    with np.errstate(all="ignore"):
        seen = banding.describe(strips, sizes)
        for scale in (None, banding.usual_sizes[CLASSES - 1]):
            scores = banding.score(seen, scale)
            np.asarray_chkfinite(scores.log_probabilities + scores.unlikeness[:, None])
