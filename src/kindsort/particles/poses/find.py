"""From bare picks to poses: the whole schedule."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kindsort.engine import Engine
from kindsort.errors import InputError
from kindsort.particles.data.particle_set import ParticleSet
from kindsort.particles.poses.calibration import on_grid
from kindsort.particles.poses.halves import HalfMaps, Refinement
from kindsort.particles.poses.images import Whitening, spread_sample
from kindsort.particles.poses.likelihood import Priors
from kindsort.particles.poses.matching import joined
from kindsort.particles.poses.sampling import unseen_share
from kindsort.particles.poses.start import Starter, last_shell
from kindsort.particles.poses.starts import Starts, best_start
from kindsort.particles.poses.validation import prediction_significance
from kindsort.particles.preprocess.survey import survey_of

log = logging.getLogger(__name__)

_SAMPLE_FOR_STARTS, _SAMPLE_FOR_MAPS = 4000, 3000
_SURVEY_MARGIN = 1.2  # the mean of uncentred picks hides the ends of a long molecule
_MOLECULE_ABOVE, _HANDED_ABOVE = 5.0, 4.0  # deviations
_SYMMETRIC_ABOVE = 0.8
_UNSEEN_WARNING, _UNSEEN_DOUBT = 0.1, 0.25
_LOOK_IN_2D = "Look at them with classify2d, keep the clear classes, and check --diameter"
_NO_HAND = "the images fit the best map's views no better than those mirrored, as ice or carbon do"


@dataclass(frozen=True)
class PoseSearch:
    """How a search went."""

    starts: int
    agreeing_starts: int
    """How many of those found the map that was kept."""
    in_reference_frame: bool
    """The map grew from a reference, and lies as that does."""
    significance: float
    """Of the poses' prediction of frequencies that they were not fitted to, in deviations."""
    error_degrees: float
    """The median that the likelihood's curvature implies."""
    warnings: tuple[str, ...]
    doubt: str | None
    """Why the poses cannot be trusted, and what to try."""

    @property
    def findings(self) -> dict[str, float]:
        names = "starts", "agreeing_starts", "in_reference_frame", "significance", "error_degrees"
        return {name: getattr(self, name) for name in names}

    @property
    def summary(self) -> str:
        return (
            f"Poses were found to about {self.error_degrees:.1f} degrees;"
            f" {self.agreeing_starts} of {self.starts} starts led to this map."
        )


def find_poses(
    engine: Engine,
    particles: ParticleSet,
    *,
    symmetry: str = "C1",
    diameter: float | None = None,
    max_shell: int = 32,
    references: Sequence[np.ndarray] = (),
    known: Sequence[np.ndarray] = (),
    sign: int | None = None,
    seed: int = 0,
) -> tuple[ParticleSet, PoseSearch]:
    """Every particle, junk too, at its best pose on the commonest molecule.

    Given angles are ignored, and shifts are sought about the given origins. `diameter` is in box
    widths, and is measured unless given. `references` are centred, bright maps that span the
    images' width, and so are the molecules that are `known` already. Beside those, any doubt of a
    further one is an error. `sign` is -1 for dark particles, and is measured unless given.
    """
    symmetry = symmetry.upper()
    max_shell = min(max_shell, (particles.box - 1) // 2)
    with engine.stage("Finding a starting map", 7):
        usual = particles if particles.inverted is None else particles[~particles.inverted]
        survey = survey_of(engine, usual, diameter and diameter * particles.box / 2)
        whitening = replace(Whitening.of(engine, particles, max_shell), sign=sign or survey.sign)
        width = diameter or min(_SURVEY_MARGIN * 2 * survey.radius_pixels / particles.box, 0.9)
        shell = min(round(last_shell(width, symmetry)) + 1, max_shell)
        images = whitening.gathered(engine, spread_sample(particles, _SAMPLE_FOR_STARTS), shell)
        starter = Starter(images, whitening, width, symmetry, shell)
        volumes = [on_grid(starter.grid, reference, width) for reference in references]
        earlier = [on_grid(starter.grid, one, 1) for one in known]
        starts = best_start(engine, starter, volumes, earlier, seed)
    if known and not starts.confirmed:
        raise InputError(particles.source, "no two starts found one new map", _LOOK_IN_2D)
    priors = Priors(starts.best.shift_sigma_pixels)
    maps = HalfMaps(starts.grid, [starts.best.volume] * 2, width, shell, priors)
    rows = _half_sets(particles)

    def refined(count: int, maps: HalfMaps, scan_cycles: float, rounds: int) -> Refinement:
        data = [whitening.held(engine, spread_sample(particles[half], count)) for half in rows]
        refinement = Refinement.searched(data, whitening, maps, scan_cycles)
        for _ in range(rounds):
            refinement = refinement.iterated(diameter)
        return refinement

    # Symmetry leaves fewer views to search, and less to see at a coarse resolution.
    cycles = last_shell(1, symmetry)
    with engine.stage("Refining the map", 30):
        refinement = refined(_SAMPLE_FOR_MAPS // 2, maps, cycles - 1, 4)
        significance = prediction_significance(refinement, cycles)
    log.info("Hidden rings show the poses by %.1f deviations, and the hand by %.1f", *significance)
    _require_molecule(particles, significance.of_poses, starts, symmetry)
    handed = significance.of_hand > _HANDED_ABOVE
    if known and not handed:
        raise InputError(particles.source, _NO_HAND, _LOOK_IN_2D)
    with engine.stage("Finding every pose", 22):
        refinement = refined(len(particles), refinement.maps, cycles, 3)
    order = np.concatenate(rows).argsort()
    matches, trust = joined(refinement.matches).rows(order), np.concatenate(refinement.trust())
    trusted = matches.rows(trust[order] >= 0.5)
    unseen = unseen_share(trusted.rotations, symmetry)
    log.info("The views leave %.0f%% of the directions unseen", 100 * unseen)
    warnings, doubt = _remarks(starts, bool(volumes) and not known, handed, unseen)
    if known and doubt:
        raise InputError(particles.source, doubt, _LOOK_IN_2D)
    return matches.applied_to(particles), PoseSearch(
        len(starts.agreements) + 1,
        starts.agreeing,
        starts.in_reference_frame,
        round(significance.of_poses, 1),
        round(float(np.median(trusted.errors_degrees)), 2),
        warnings,
        doubt,
    )


def mirrored(particles: ParticleSet) -> ParticleSet:
    """The poses of the other hand, which fit the images just as well.

    The map is inverted through its centre, which leaves every group's axes where they are.
    """
    assert particles.angles_degrees is not None
    angles = particles.angles_degrees.copy()
    angles[:, 2] = angles[:, 2] % 360 - 180
    return particles.at_poses(angles, particles.origins_pixels)


def _half_sets(particles: ParticleSet) -> list[np.ndarray]:
    """The rows of each. A table may hold only one of its half sets."""
    halves = particles.halves
    if not 0.2 < halves.mean() < 0.8:
        halves = particles.image_ids % 2
    return [np.flatnonzero(halves == half) for half in (0, 1)]


def _require_molecule(
    particles: ParticleSet, significance: float, starts: Starts, symmetry: str
) -> None:
    if starts.symmetric_share < _SYMMETRIC_ABOVE and significance > _MOLECULE_ABOVE:
        cause = f"a map without symmetry fits the particles much better than any with {symmetry}"
        raise InputError("--symmetry", cause, "Check the group, or leave the option out")
    if significance < _MOLECULE_ABOVE:
        raise InputError(
            particles.source,
            "no molecule was found: the best poses predict nothing of the images that they were"
            " not fitted to, so the images are noise, too faint, or alike from every side",
            _LOOK_IN_2D + ". Cryo images also need their CTF" * (particles.ctf is None),
        )


def _remarks(
    starts: Starts, had_references: bool, handed: bool, unseen: float
) -> tuple[tuple[str, ...], str | None]:
    """The warnings and the doubt."""
    warnings, doubt = [], None
    if had_references and not starts.from_reference:
        warnings.append(
            "The reference led to a worse map than a start from nothing did, and was not used."
        )
    if not starts.from_reference:
        warnings.append(
            "Images cannot tell a molecule from its mirror image, so the maps' hand is arbitrary."
            " --flip-hand gives the other."
        )
    if not starts.confirmed:
        doubt = (
            f"the best of {len(starts.agreements) + 1} starting maps was found by no other start"
            " from nothing, so the poses may be wrong. Keep the clear classes of classify2d"
        ) + ", or give --reference" * (not had_references)
    elif not handed:
        doubt = f"{_NO_HAND}, so they may hold no molecule. {_LOOK_IN_2D}"
    uneven = f"views are so uneven that {unseen:.0%} of the map's transform is missing"
    if unseen > _UNSEEN_DOUBT and not doubt:  # then any number of maps fit the same images
        doubt = f"their {uneven}, so the map may be wrong. Add tilted images"
    elif unseen > _UNSEEN_WARNING:
        warnings.append(f"The {uneven}; expect it to be smeared along the commonest view.")
    return tuple(warnings), doubt
