"""Training the map in mini-batches, on a sample whose size does not grow with the set.

Each batch keeps its own sums. A batch is matched to templates made from the batches before it and
never from itself, so that no particle is drawn to its own noise.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np

from kindsort.engine import Engine
from kindsort.learn.som_grid import Grid
from kindsort.particles.class2d import moves, search
from kindsort.particles.class2d.basis import basis_of, power_of
from kindsort.particles.class2d.matches import Matches, Templates, joined, unmatched
from kindsort.particles.class2d.prepare import Preparation, Prepared, prepare
from kindsort.particles.class2d.search import ROUGH_BAND, SCAN_BAND
from kindsort.particles.class2d.sums import Sums, add_up, means_of, noise_of, total_of
from kindsort.particles.data.particle_set import ParticleSet, row_ranges

_SMALLEST_SAMPLE, _SAMPLE_PER_CLASS = 6000, 250
_BATCHES = 10
_CHUNK = 128
_FINE_BANDS = (28.0, 42.0, 56.0, 64.0)


@dataclass(frozen=True)
class Epoch:
    """How one visit to every batch is made."""

    band: float
    reach: str = "near"
    """Search "near" each particle's last shift, "all" shifts, "full" (all, then refine), or only
    "refine" its last few matches."""
    memory: float = 0.3
    """The share of the sample behind the templates. Less is noisier, but moves faster; at 1
    the map is being polished, and scores are plain likelihoods."""
    radius: float = 0.0
    """Of the neighbourhood. While there is one, the nodes are held to equal shares."""


_ORDER = [Epoch(ROUGH_BAND, memory=0.2, radius=0.5)] + [
    Epoch(ROUGH_BAND, radius=radius) for radius in (0.42, 0.38, 0.34)
]
_SETTLE = [
    Epoch(ROUGH_BAND, "all"),
    Epoch(ROUGH_BAND),
    Epoch(ROUGH_BAND),
    Epoch(36.0, memory=0.6),
]
_SHARPEN = [Epoch(ROUGH_BAND, "all"), Epoch(SCAN_BAND, memory=0.4), Epoch(SCAN_BAND, memory=0.6)]
_IN_PLACE = [Epoch(ROUGH_BAND, memory=0.9), Epoch(SCAN_BAND, memory=0.9)]


def sample_size(count: int, classes: int) -> int:
    """How many of `count` particles the map is trained on."""
    return min(count, max(_SMALLEST_SAMPLE, _SAMPLE_PER_CLASS * classes))


class Sample:
    """Particles drawn at random and held by the engine, as batches of chunks."""

    def __init__(
        self,
        engine: Engine,
        particles: ParticleSet,
        preparation: Preparation,
        size: int,
        rng: np.random.Generator,
    ) -> None:
        drawn = rng.permutation(len(particles))[:size]
        batches = map(np.sort, np.array_split(drawn, min(_BATCHES, size)))
        chunks = [[batch[rows] for rows in row_ranges(len(batch), _CHUNK)] for batch in batches]
        self.rows = np.concatenate([rows for batch in chunks for rows in batch])
        """(size,) the particles' places in their set."""
        self.batches: list[Sequence[Prepared]] = [
            engine.hold(prepare, [particles[rows] for rows in batch], preparation=preparation)
            for batch in chunks
        ]
        self._sizes = [list(map(len, batch)) for batch in chunks]

    def split(self, matches: Matches) -> list[list[Matches]]:
        """Matches in the order of `rows`, by batch and chunk."""
        edges = np.cumsum([0, *(size for batch in self._sizes for size in batch)])
        parts = map(matches.rows, map(slice, edges[:-1], edges[1:]))
        return [[next(parts) for _ in batch] for batch in self._sizes]


class Trainer:
    """The map's state: each sampled particle's matches, and each batch's sums."""

    def __init__(
        self,
        engine: Engine,
        sample: Sample,
        preparation: Preparation,
        grid: Grid,
        start: Matches | None,
        rng: np.random.Generator,
    ) -> None:
        """Given the `start` of an aligned sample, its poses are kept and none is searched."""
        self.engine, self.sample, self.grid, self.rng = engine, sample, grid, rng
        self.field, self.widest = preparation.field, preparation.band
        self.aligning = start is None
        if start is None:
            angles = rng.uniform(-np.pi, np.pi, len(sample.rows))
            start = unmatched(angles, rng.permutation(len(angles)) % grid.nodes)
        self._start_from(start)
        self.spread = 0.1 * self.field.radius

    @property
    def matches(self) -> Matches:
        return joined([part for batch in self._matches for part in batch])

    def train(self) -> Templates:
        """Order the map, let it settle while nodes are regrown where needed, then polish it."""
        # A small sample is cheap, and its batches move the map less surely.
        repeats = 2 if len(self.sample.rows) < 2000 or not self.aligning else 1
        rounds = [_ORDER + _SETTLE, _SETTLE, _SHARPEN] if self.aligning else [_IN_PLACE] * 2
        with self.engine.stage("Training", 2 * _BATCHES * (repeats * sum(map(len, rounds)) + 2)):
            for epochs in rounds:
                for epoch in epochs:
                    for _ in range(repeats):
                        self._run(epoch)
                self._regrow(prune=epochs is _SHARPEN)
        with self.engine.stage("Polishing", 2 * _BATCHES * 4):
            self._run(Epoch(SCAN_BAND, memory=1))
            band = self._useful_band()
            for reach in ("full", "refine") if self.aligning else ("near",) * 4:
                self._run(Epoch(band, reach, memory=1))
        return self._templates(total_of(self._sums), Epoch(band, "refine", memory=1))

    def _run(self, epoch: Epoch) -> None:
        self._use_band(epoch.band)
        batches = len(self._sums)
        fewest = ceil(40 * self.grid.nodes / len(self.sample.rows) * batches)
        recent = min(max(round(epoch.memory * batches), fewest), batches - 1)
        for batch, chunks in enumerate(self.sample.batches):
            sums = total_of(self._sums[batch - back] for back in range(1, recent + 1))
            seeds = self.rng.integers(2**31, size=len(self._matches[batch])).tolist()
            templates = self._templates(sums, epoch)
            found = self.engine.map(
                _visit,
                chunks,
                self._matches[batch],
                seeds,
                templates=templates,
                reach=epoch.reach if self.aligning else "none",
            )
            if epoch.memory < 1:  # still learning
                found = _steered(found, templates, balance=epoch.radius > 0)
            self._matches[batch] = [part.best(search.CANDIDATES) for part in found]
            self._sums[batch] = self._add_up(batch)
        total = total_of(self._sums)
        # The prior narrows the shifts that are found, so their own spread is too small.
        spread = 1.2 * np.sqrt(total.squared_shifts.sum() / total.counts.sum() / 2)
        self.spread = max(float(spread), (0.05 if epoch.radius else 0.02) * self.field.radius)

    def _templates(self, sums: Sums, epoch: Epoch) -> Templates:
        basis = basis_of(self.field, self.band)
        noise = noise_of(sums, basis)
        means = means_of(sums, noise, basis, self.grid.influence(epoch.radius or 0.01))
        if self.aligning and epoch.reach != "refine":
            # Else a class may slide to one side, to take in a neighbour or more of its halo.
            offsets = sums.offsets / (sums.counts[:, None] + 1)
            means = basis.expand(basis.shifted(basis.spectra(means), -offsets))
        if epoch.radius:  # overconfidence hurries the first, weak templates apart
            noise = noise / 1.5
        # Classes count by their size, so that a faint view gathers in one; but not while views are
        # polished, when the largest of a view's classes would empty the others.
        by_size = not epoch.radius and (epoch.memory < 1 or not self.aligning)
        shares = sums.counts + 1 if by_size else np.ones_like(sums.counts)
        return Templates(
            self.field, self.band, means, noise, self.spread, np.log(shares / shares.sum())
        )

    def _regrow(self, prune: bool) -> None:
        if self.grid.nodes > 1:
            sums = total_of(self._sums)
            templates = self._templates(sums, Epoch(self.band))
            matches, splits = moves.regrown(self.matches, sums, templates, self.rng, prune)
            if splits:
                self._start_from(matches)

    def _useful_band(self) -> float:
        """The narrowest band that holds nearly all that tells poses and classes apart."""
        self._use_band(_FINE_BANDS[-1])
        sums = total_of(self._sums)
        templates = self._templates(sums, Epoch(self.band))
        basis, means = templates.basis, templates.means
        telling = means - np.average(means, 0, sums.counts) * (basis.orders == 0)
        power = sums.counts @ power_of(telling) / templates.noise
        enough = 0.97 * power.sum()
        return next(band for band in _FINE_BANDS if power[basis.roots <= band].sum() >= enough)

    def _start_from(self, matches: Matches) -> None:
        self._matches = self.sample.split(matches)
        self.band = 0.0  # the sums are out of date

    def _use_band(self, band: float) -> None:
        old, self.band = self.band, min(band, self.widest)
        if self.band > old:
            self._sums = [self._add_up(batch) for batch in range(len(self._matches))]
        elif self.band < old:
            kept = basis_of(self.field, self.band).within(basis_of(self.field, old))
            self._sums = [(*(part[:, kept] for part in sums[:3]), *sums[3:]) for sums in self._sums]

    def _add_up(self, batch: int) -> tuple:
        return self.engine.sum(
            add_up,
            self.sample.batches[batch],
            self._matches[batch],
            field=self.field,
            band=self.band,
            classes=self.grid.nodes,
        )


def _steered(parts: list[Matches], templates: Templates, balance: bool) -> list[Matches]:
    """A batch's matches to every class, with scores that keep the nodes apart and in work."""
    scores = joined(parts).scores - templates.log_shares
    scores *= moves.sharpening(scores)
    scores += moves.balancing_bonus(scores) if balance else templates.log_shares
    edges = np.cumsum([len(part.scores) for part in parts])
    return [p._replace(scores=s) for p, s in zip(parts, np.split(scores, edges), strict=False)]


def _visit(chunk: Prepared, last: Matches, seed: int, templates: Templates, reach: str) -> Matches:
    """Match one chunk anew."""
    if reach == "none":
        return search.match_in_place(chunk, last.angles[:, 0], templates)
    if reach == "all":
        return search.scan_all_shifts(chunk, seed, templates)
    if reach == "full":
        return search.match_fully(chunk, templates)
    if reach == "refine":
        return search.refine(chunk, last, templates)
    return search.scan(chunk, last.centres(), seed, templates, templates.pattern(0, seed % 360))
