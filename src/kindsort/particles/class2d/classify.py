"""2D classification from start to finish, by either method."""

from dataclasses import dataclass, replace

import numpy as np

from kindsort.engine import Engine
from kindsort.engine.device_arrays import namespace
from kindsort.learn.som_grid import Grid
from kindsort.particles.class2d import kohonen, quality
from kindsort.particles.class2d.average import (
    QUALITY_BAND,
    Placed,
    Placer,
    Sorter,
    add_whole,
    aligned_images,
    averages_of,
)
from kindsort.particles.class2d.basis import basis_of
from kindsort.particles.class2d.eigenimages import eigenimages_of, first_classes
from kindsort.particles.class2d.layout import distances_between, lay_out
from kindsort.particles.class2d.matches import Templates, unmatched
from kindsort.particles.class2d.prepare import Preparation
from kindsort.particles.class2d.sums import Sums, both_halves, means_of, noise_of
from kindsort.particles.class2d.train import Sample, Trainer, sample_size
from kindsort.particles.data.particle_set import ParticleSet, row_ranges
from kindsort.particles.fourier.disc import half_disc
from kindsort.particles.preprocess.survey import images_per_chunk, survey_of

_MEMBERS = 10
_THUMBNAIL = 64


@dataclass(frozen=True)
class Views:
    """n particles in k classes. Class c is the grid's node c - 1, and row c - 1 of the arrays."""

    grid: Grid
    classes: np.ndarray
    """(n,) from 1."""
    probabilities: np.ndarray
    psi_degrees: np.ndarray
    origins_pixels: np.ndarray
    """(n, 2) with `psi_degrees`, the pose in RELION's convention."""
    averages: np.ndarray
    """(k, box, box) bright, centred and corrected for the CTF."""
    counts: np.ndarray
    scores: np.ndarray
    """(k,) bits per member that the average explains; near zero for noise and junk."""
    good: np.ndarray
    resolutions_pixels: np.ndarray
    """(k,) from half sets; NaN where the score does not show a particle."""
    symmetries: np.ndarray
    angular_spectra: np.ndarray
    """(k, orders) each average's power by the number of times that it goes round."""
    distances: np.ndarray
    """(k, k) between classes, in units of one particle's noise."""
    turns_degrees: np.ndarray
    """(k, k) the turn that lays the column's average on the row's."""
    eigenimages: np.ndarray
    eigenimage_shares: np.ndarray
    members: list[np.ndarray]
    """For each class, small aligned pictures of a few of its particles."""
    codes: dict[str, np.ndarray]
    """The published method's code vectors as pictures: the "first" map's, and the "last"."""
    diameter_pixels: float
    dark: bool
    pixel_size_angstrom: float | None

    @property
    def u_matrix(self) -> np.ndarray:
        """(k,) each class's mean distance to its neighbours on the grid."""
        return self.grid.u_matrix(self.distances)


def usual_class_count(particles: int) -> int:
    """More particles fill more classes, and larger ones."""
    return int(np.clip(round(np.sqrt(particles / 8)), 2, 100))


def classify(
    engine: Engine,
    particles: ParticleSet,
    grid: Grid,
    *,
    published: bool,
    aligning: bool,
    radius_pixels: float | None,
    seed: int,
) -> Views:
    """Train a map on a sample, then place and average every particle in one pass."""
    rng = np.random.default_rng(seed)
    # Random halves, by image: any given ones may follow the classes, or be one half alone.
    ids = np.unique(particles.image_ids, return_inverse=True)[1]
    particles = replace(particles, halves=(rng.permutation(ids.max() + 1) % 2)[ids])
    with engine.using("threads"):  # the sample is small, and its passes are many
        with engine.stage("Reading", 12):
            preparation = Preparation(particles.box, survey_of(engine, particles, radius_pixels))
            size = sample_size(len(particles), 0 if published else grid.nodes)
            sample = Sample(engine, particles, preparation, size, rng)
        given = np.radians(particles.psi_degrees[sample.rows])
        placer: Placer
        if published:
            radius = radius_pixels or kohonen.PAPER_RADIUS / kohonen.PAPER_BOX * particles.box
            pixels = kohonen.Pixels(preparation, radius)
            placer = kohonen.train_kohonen(engine, particles, pixels, grid, aligning, rng)
            codes, known = placer.pictures(), None
        else:
            start = None
            if not aligning:
                start = first_classes(engine, sample, unmatched(given), preparation, grid.nodes)
            trainer = Trainer(engine, sample, preparation, grid, start, rng)
            templates = trainer.train()
            placer = Sorter(templates, lay_out(templates, preparation, grid, aligning), aligning)
            codes, known = {}, Placed.of(placer.layout.applied(trainer.matches))

    with engine.stage("Averaging", 2):
        placed, images, transfer, halves = _place_and_add(
            engine, particles, preparation, grid.nodes, placer, sample.rows, known
        )
        averages, correlations = averages_of(images, transfer, preparation)
        # As in the paper, before the particles are turned: a symmetry then shows as a pair.
        poses = placed.rows(sample.rows)._replace(angles=0 * given if aligning else given)
        with engine.using("threads"):
            eigenimages, shares = eigenimages_of(engine, sample, poses.matches(), preparation)
        members = _members(engine, particles, placed, preparation, grid.nodes, rng)

    basis = basis_of(preparation.field, min(QUALITY_BAND, preparation.band))
    whole = Sums(*map(both_halves, halves))
    counts, spread = np.bincount(placed.classes, minlength=grid.nodes), float(placed.shifts.std())
    scores = quality.scores_of(halves, basis, aligning, spread)
    seen = scores >= quality.GOOD_BITS
    resolutions = quality.resolutions_pixels(correlations, particles.box, basis.field.radius)
    noise = noise_of(whole, basis)
    means = means_of(whole, noise, basis, np.eye(grid.nodes))
    found = Templates(basis.field, basis.band, means, noise, spread, np.zeros(grid.nodes))
    distances, turns = distances_between(found, aligning)
    if isinstance(placer, kohonen.KohonenSorter):  # its inner nodes often have no members
        distances = placer.last.distances()
    return Views(
        grid=grid,
        classes=placed.classes + 1,
        probabilities=placed.probabilities,
        psi_degrees=(np.degrees(placed.angles) + 180) % 360 - 180,
        origins_pixels=particles.origins_pixels + placed.shifts,
        averages=averages,
        counts=counts,
        scores=scores,
        good=quality.are_good(scores, counts),
        resolutions_pixels=np.where(seen, resolutions, np.nan),
        symmetries=np.where(seen, quality.symmetries_of(halves, basis), 1),
        angular_spectra=quality.angular_spectra(halves, basis),
        distances=distances,
        turns_degrees=np.degrees(turns),
        eigenimages=eigenimages,
        eigenimage_shares=shares,
        members=members,
        codes=codes,
        diameter_pixels=2 * (radius if published else basis.field.radius),
        dark=preparation.survey.sign < 0,
        pixel_size_angstrom=particles.pixel_size_angstrom,
    )


def _place_and_add(
    engine: Engine,
    particles: ParticleSet,
    preparation: Preparation,
    classes: int,
    placer: Placer,
    known_rows: np.ndarray,
    known: Placed | None,
) -> tuple[Placed, np.ndarray, np.ndarray, Sums]:
    """Run `add_whole` over the set. The rows that are `known` keep their places."""
    count = len(particles)
    size = int(np.clip(count // 16, max(128, 4 * classes), 2048))
    chunks: list[np.ndarray] = []
    places: list[Placed | Placer] = []
    if known is not None:
        order = np.argsort(known_rows)
        for rows in row_ranges(len(order), size):
            chunks.append(known_rows[order[rows]])
            places.append(known.rows(order[rows]))
    rest = np.arange(count) if known is None else np.setdiff1d(np.arange(count), known_rows)
    chunks += [rest[rows] for rows in row_ranges(len(rest), size)]
    places += [placer] * (len(chunks) - len(places))
    parts, images, transfer, sums = engine.sum(
        add_whole,
        [particles[rows] for rows in chunks],
        places,
        preparation=preparation,
        classes=classes,
    )
    placed = Placed(*map(np.concatenate, zip(*parts, strict=True)))
    return placed.rows(np.argsort(np.concatenate(chunks))), images, transfer, Sums(*sums)


def _members(
    engine: Engine,
    particles: ParticleSet,
    placed: Placed,
    preparation: Preparation,
    classes: int,
    rng: np.random.Generator,
) -> list[np.ndarray]:
    shuffled = rng.permutation(len(particles))
    drawn = [shuffled[placed.classes[shuffled] == node][:_MEMBERS] for node in range(classes)]
    rows = np.concatenate(drawn)
    chunks = [rows[part] for part in row_ranges(len(rows), images_per_chunk(particles.box))]
    pictures = engine.map(
        _thumbnails,
        [particles[chunk] for chunk in chunks],
        [placed.rows(chunk) for chunk in chunks],
        preparation=preparation,
    )
    return np.split(np.concatenate(pictures), np.cumsum(list(map(len, drawn)))[:-1])


def _thumbnails(particles: ParticleSet, placed: Placed, preparation: Preparation) -> np.ndarray:
    """(n, 64, 64) aligned particles, blurred enough for the eye to find them."""
    box = preparation.box
    disc = half_disc(box, (min(box, _THUMBNAIL) - 1) // 2)
    spectra, _ = preparation.read(particles, disc)
    width = 2 * box / preparation.survey.radius_pixels * 1.5
    spectra *= namespace(spectra).asarray(np.exp(-(disc.kx**2 + disc.ky**2) / (2 * width**2)))
    small = half_disc(_THUMBNAIL, disc.radius)
    return aligned_images(spectra, placed.angles, placed.shifts * _THUMBNAIL / box, small)
