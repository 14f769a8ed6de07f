"""The default method: find components in the bootstrap's limit, refine them, and fit a mixture."""

import numpy as np

from kindsort.learn.mixture import Evidence, Mixture, Posterior
from kindsort.learn.mixture_search import MOST_FOUND_CLASSES, best_mixture
from kindsort.particles.class3d.chunks import CONTRAST, TURN, Held
from kindsort.particles.class3d.components import find_components, gaussian_of, move_freely, strong
from kindsort.particles.class3d.model import Model
from kindsort.particles.class3d.outline import Outline
from kindsort.particles.class3d.sorting import Sorting

# Bands, in waves across the particle.
_STARTING_WAVES, _WORKING_WAVES, _POLISHING_WAVES = 12, 16, 20
_MOST_POLISHES = 5
_SETTLED = 0.003  # fall in the expected error
_WIDEN_ABOVE = 0.08  # share of the components' signal in the outer fifth of the band
_SMALLEST_CLASS = 10


def sort_particles(
    data: Held,
    outline: Outline,
    *,
    radius: int,
    whole_band: bool,
    classes: int | None,
    mask: np.ndarray | None,
    seed: int,
) -> Sorting:
    """Sort particles that were prepared out to `radius` Fourier pixels.

    Less of the band is used while that loses nothing, unless `whole_band`. `mask` is a centred map.
    """
    stage = data.engine.stage
    with stage("Fitting the mean map and pose errors", 4):
        working = radius if whole_band else min(round(_WORKING_WAVES / outline.diameter), radius)
        # A narrow band is enough to find the components, and quicker.
        start = radius if whole_band else min(round(_STARTING_WAVES / outline.diameter), radius)
        model = Model(data, outline, start)
    with stage("Finding how the particles vary", 45 if mask is None else 90):
        found = find_components(model, outline.envelope, working, seed)
        if mask is not None:
            move_freely(model, found.evidence)
            model.focus(model.grid.mask_from_map(mask))
            found = find_components(model, lambda _: model.support, working, seed)
        if not classes or classes > found.separate_states:
            found = found.with_guesses_tried()
        if found.real and working < radius and _outer_share(found.model) > _WIDEN_ABOVE:
            found = found.widened(radius)
    with stage("Sorting", 4):
        model, evidence, judgement = found.model, found.evidence, found.judgement
        classes = classes or judgement.classes
        # Spread within classes would swallow a continuum that is to be cut into stretches.
        discrete = judgement.kind == "discrete"
        if polish := discrete and 1 < classes <= min(judgement.classes + 1, MOST_FOUND_CLASSES):
            mixture = judgement.candidates[classes - 1].mixture
        else:
            mixture = best_mixture(evidence, classes)
        posterior = mixture.posterior(evidence)
        if polish:
            evidence, posterior = _polish(model, evidence, posterior, radius)
    eigenvolumes, coordinates = _principal_axes(model, evidence)
    labels, probabilities = _assigned(posterior.probabilities, coordinates)
    nuisances = model.nuisances
    angle_error = float(np.degrees(np.sqrt(nuisances.variances[TURN].sum())))
    return Sorting(
        judgement=judgement,
        labels=labels,
        probabilities=probabilities,
        coordinates=coordinates,
        grid=model.grid,
        mean=model.mean,
        eigenvolumes=eigenvolumes,
        variance=(eigenvolumes**2).sum(0),
        real_components=found.real and max(strong(evidence), 1),
        eigenvalues=np.array(found.search.eigenvalues),
        noise_eigenvalues=found.search.noise,
        radius=model.band.radius,
        contrasts=1 + nuisances.values[CONTRAST],
        angle_error_degrees=None if nuisances.refined else angle_error,
    )


def _polish(
    model: Model, evidence: Evidence, posterior: Posterior, widest: int
) -> tuple[Evidence, Posterior]:
    """Refit the volumes to the classes, which place the particles better than they do alone."""
    radius = min(round(_POLISHING_WAVES / model.diameter), widest)
    for _ in range(_MOST_POLISHES):
        before = posterior.probabilities
        model.move(evidence, posterior, least_variance=0.02)
        if radius > model.band.radius and 1 - before.max(0).mean() > _SETTLED:
            model.widen(radius)
        evidence = model.round()
        mixture = Mixture.of_classes(evidence, before).fit(evidence, 4, spread_steps=5)
        posterior = mixture.posterior(evidence)
        if posterior.probabilities.max(0).mean() - before.max(0).mean() < _SETTLED:
            break
    return evidence, posterior


def _outer_share(model: Model) -> float:
    grid, radius = model.grid, model.band.radius
    power = grid.shell_sums((np.abs(grid.forward(model.components)) ** 2).sum(0))[1 : radius + 1]
    signal = power * model.band.weights[1:] ** 2 / np.arange(1, radius + 1)  # as a slice sees it
    return float(signal[round(0.8 * radius) :].sum() / signal.sum())


def _principal_axes(model: Model, evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
    """Orthogonal eigenvolumes, and the particles' expected coordinates along them."""
    gaussian = gaussian_of(evidence)
    root = np.linalg.cholesky(gaussian.spread)
    flat = model.components.reshape(len(root), -1)
    axes = np.linalg.eigh(root.T @ (flat @ flat.T) @ root)[1][:, ::-1]
    centred = gaussian.posterior(evidence).positions - gaussian.knots.T
    coordinates = np.linalg.solve(root @ axes, centred)
    # An eigenvector's sign is free; fix it, so that another seed does not flip it.
    volumes = np.tensordot((root @ axes).T.astype(np.float32), model.components, 1)
    signs = np.where((volumes * np.abs(volumes)).sum((1, 2, 3)) < 0, -1, 1).astype(np.float32)
    return volumes * signs[:, None, None, None], coordinates * signs[:, None]


def _assigned(probabilities: np.ndarray, coordinates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Labels and probabilities. More classes than states leave some empty, and each of those takes
    half of the largest, at even odds."""
    labels, probabilities = probabilities.argmax(0), probabilities.copy()
    for label in range(len(probabilities)):
        sizes = np.bincount(labels, minlength=len(probabilities))
        if sizes[label] < _SMALLEST_CLASS:
            pair = [label, int(sizes.argmax())]
            members = np.flatnonzero(np.isin(labels, pair))
            order = coordinates[coordinates[:, members].var(1).argmax(), members].argsort()
            labels[members[order]] = np.where(
                np.arange(len(order)) < len(order) // 2, label, pair[1]
            )
            probabilities[pair] = probabilities[pair].mean(0)
    return labels, probabilities
