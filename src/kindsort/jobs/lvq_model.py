"""LVQ models of particles as .npz files: named arrays and JSON settings, with no pickle."""

from pathlib import Path
from typing import Any

import numpy as np

from kindsort.archives import ModelFormat
from kindsort.output import PathArg
from kindsort.particles.class2d.average import Sorter
from kindsort.particles.class2d.layout import Layout
from kindsort.particles.class2d.matches import References
from kindsort.particles.class2d.prepare import Preparation
from kindsort.particles.data.stack import LARGEST_BOX, SMALLEST_BOX
from kindsort.particles.lvq.supervised import Features, ParticleModel, Prototypes
from kindsort.particles.preprocess.survey import Survey

FILE_NAME = "model.npz"
_FORMAT = ModelFormat("kindsort lvq", version=1)


def save_model(path: Path, model: ParticleModel) -> None:
    preparation, sorter = model.features.preparation, model.features.sorter
    survey, prototypes = preparation.survey, model.prototypes
    settings = {
        "labels": model.labels,
        "box": preparation.box,
        "pixel_size": model.pixel_size_angstrom,
        "has_ctf": model.has_ctf,
        "needs_poses": model.needs_poses,
        "survey": [survey.radius_pixels, survey.sign, survey.noise_sigma],
        "temperature": prototypes.temperature,
        "map": sorter and [sorter.references.limit_kr, sorter.references.shift_sigma_pixels],
    }
    arrays: dict[str, Any] = {"noise": survey.noise, "transfer": survey.transfer}
    arrays |= {name: getattr(prototypes, name) for name in ("scales", "vectors", "owners")}
    if sorter:
        arrays |= {key: getattr(sorter.references, name) for key, name in _REFERENCE_ARRAYS.items()}
        arrays |= {f"map_{name}": array for name, array in sorter.layout._asdict().items()}
    _FORMAT.save(path, settings, arrays)


_REFERENCE_ARRAYS = {
    "map_means": "means",
    "map_noise": "noise_variance",
    "map_log_shares": "log_priors",
}


def model_path(source: PathArg) -> Path:
    """The model's file, given it or the folder of the run that trained it."""
    return Path(source) / FILE_NAME if Path(source).is_dir() else Path(source)


def load_model(path: Path) -> ParticleModel:
    return _FORMAT.load(path, _rebuilt)


def _rebuilt(settings: dict[str, Any], arrays: dict[str, np.ndarray]) -> ParticleModel:
    box, (radius, sign, noise_sigma) = settings["box"], settings["survey"]
    if not (SMALLEST_BOX <= box <= LARGEST_BOX and 1 < radius < box):
        raise ValueError
    preparation = Preparation(
        box, Survey(radius, sign, noise_sigma, arrays["noise"], arrays["transfer"])
    )
    sorter = None
    if settings["map"]:
        limit_kr, shift_sigma = min(settings["map"][0], preparation.limit_kr), settings["map"][1]
        means, noise, log_priors = (arrays[key] for key in _REFERENCE_ARRAYS)
        references = References(preparation.field, limit_kr, means, noise, shift_sigma, log_priors)
        references.basis.spectra(means / noise + log_priors[:, None])  # fails if they do not fit
        sorter = Sorter(
            references, Layout(*(arrays[f"map_{name}"] for name in Layout._fields)), True
        )
    features, labels = Features(preparation, sorter), tuple(map(str, settings["labels"]))
    prototypes = Prototypes(
        arrays["scales"], arrays["vectors"], arrays["owners"], settings["temperature"]
    )
    if prototypes.probabilities(np.zeros((1, len(features.basis)))).size != len(labels):
        raise ValueError
    flags = settings["has_ctf"], settings["needs_poses"]
    return ParticleModel(labels, features, prototypes, settings["pixel_size"], *flags)
