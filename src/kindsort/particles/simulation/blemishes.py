"""The blemishes of real sets: their names, and which picks get how much of each."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from kindsort.errors import require_choice
from kindsort.particles.data.geometry import euler_angles, rotation_matrices
from kindsort.particles.simulation.experiment import Experiment
from kindsort.particles.simulation.junk import JUNK_KINDS

BLEMISHES = ("neighbours", "ice", "optics", "merged", "views", "junk", "strays", "twice", "hot")


def blemish_names(given: str | Iterable[str]) -> tuple[str, ...]:
    """From names, or one text with commas between them, or "all" or "none"."""
    parts = given.split(",") if isinstance(given, str) else given
    names = [part.strip().lower() for part in parts if part.strip()]
    for name in names:
        require_choice("--blemishes", name, (*BLEMISHES, "all", "none"))
    return tuple(name for name in BLEMISHES if name in names or "all" in names)


def blemished(
    truth: Experiment,
    names: tuple[str, ...],
    box: int,
    seed: int,
    alter: Callable[[Experiment], Experiment] = lambda truth: truth,
) -> Experiment:
    """The experiment with these blemishes. `alter` may change it before any pick is copied.

    Each blemish has random numbers of its own, so it strikes the same picks alone as in company.
    Neighbours and ice are only in the images.
    """

    def generator(name: str) -> np.random.Generator:
        return np.random.default_rng([seed, 2, BLEMISHES.index(name)])

    def struck(name: str, share: float) -> np.ndarray:
        return generator(name).random(len(truth)) < share * (name in names)

    if "optics" in names:
        truth = _uneven_optics(truth, generator("optics"))
    if "merged" in names:
        truth = _merged(truth)
    if "views" in names:
        truth = _preferred_view(truth, generator("views"))
    if "junk" in names:
        kinds = generator("junk").integers(1, len(JUNK_KINDS) + 1, (2, len(truth)))[1]
        truth = replace(truth, junk=kinds * struck("junk", 0.15))
    strays = struck("strays", 0.05) & (truth.junk == 0)
    truth = alter(replace(truth, strays=strays, hot=struck("hot", 0.05)))
    return _picked_twice(truth, generator("twice"), box) if "twice" in names else truth


def _uneven_optics(truth: Experiment, rng: np.random.Generator) -> Experiment:
    """Thick ice takes contrast and detail from a whole micrograph, and motion blurs each pick."""
    n, count = len(truth), truth.micrographs.max() + 1
    by_micrograph = rng.uniform((-0.3, 0, -0.03), (0.3, 200, 0.05), (count, 3))
    log_contrast, b_factor, amplitude = by_micrograph[truth.micrographs].T
    errors = np.stack([rng.normal(0, 250, n), b_factor + rng.gamma(2, 25, n), amplitude], 1)
    contrasts = truth.contrasts * np.exp(log_contrast)
    return replace(truth, contrasts=contrasts, ctf_errors=truth.ctf_errors + errors)


def _merged(truth: Experiment) -> Experiment:
    """Every second micrograph is from a poorer microscope, whose pixel size is a little off."""
    second = truth.micrographs % 2
    return replace(
        truth,
        optics_groups=second,
        ctf=replace(truth.ctf, voltage_kv=np.where(second, 200.0, truth.ctf.voltage_kv)),
        magnifications=1 + 0.015 * second,
        ctf_errors=truth.ctf_errors + np.outer(second, (0, 150, 0)),
    )


def _preferred_view(truth: Experiment, rng: np.random.Generator) -> Experiment:
    """Many molecules stick to the ice's surface by one face, some states more than others."""
    stuck = rng.random(len(truth)) < np.where(truth.states % 2, 0.35, 0.6)
    angles = truth.angles_degrees.copy()
    angles[stuck, :2] = rng.normal((-60, 80), (20, 10), (stuck.sum(), 2))
    old, given = map(rotation_matrices, (truth.angles_degrees, truth.given_angles_degrees))
    given = euler_angles(given @ old.transpose(0, 2, 1) @ rotation_matrices(angles))
    return replace(truth, angles_degrees=angles, given_angles_degrees=given)


def _picked_twice(truth: Experiment, rng: np.random.Generator, box: int) -> Experiment:
    """The last rows become second picks of earlier ones, as when two pickers' tables are joined."""
    n, count = len(truth), len(truth) // 20
    truth = truth[np.r_[: n - count, np.sort(rng.choice(n - count, count, replace=False))]]
    copies = (np.arange(n) >= n - count)[:, None]
    moves = copies * rng.integers(-(box // 12), box // 12 + 1, (n, 2))
    # Each pick has its own fit of the defocus and the pose.
    defocus = copies[:, 0] * rng.normal(0, 30, n)
    u, v = truth.ctf.defocus_u_angstrom + defocus, truth.ctf.defocus_v_angstrom + defocus
    return replace(
        truth,
        moves_pixels=moves,
        origins_pixels=truth.origins_pixels + moves,
        given_origins_pixels=truth.given_origins_pixels + moves,
        given_angles_degrees=truth.given_angles_degrees + copies * rng.normal(0, 0.5, (n, 3)),
        ctf=replace(truth.ctf, defocus_u_angstrom=u, defocus_v_angstrom=v),
        ctf_errors=truth.ctf_errors - np.outer(defocus, (1, 0, 0)),
    )
