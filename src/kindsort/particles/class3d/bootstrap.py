"""The published method: H. Y. Liao and J. Frank, Classification by bootstrapping in single
particle methods (2010)."""

from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse.linalg import svds

from kindsort.engine.device_arrays import namespace
from kindsort.engine.held import HeldChunks
from kindsort.engine.resources import single_threaded
from kindsort.learn.mixture import SufficientStatistics
from kindsort.particles.class3d import passes, schedule
from kindsort.particles.class3d.chunks import Band, PreparedSet
from kindsort.particles.class3d.direct import uncorrected
from kindsort.particles.class3d.limit import Covariance, sampling_weights
from kindsort.particles.class3d.search import threshold
from kindsort.particles.class3d.settings import Settings3D
from kindsort.particles.class3d.sorting import Sorting
from kindsort.particles.class3d.state import ModelState
from kindsort.particles.data.geometry import soft_edge
from kindsort.particles.fourier.grid import Grid
from kindsort.particles.fourier.slices import Slices, interleaved, projectable, separated

# The paper filters at 0.1 cycles a pixel. It reduces its images first, and so do we.
_CYCLES_PER_PIXEL, _LARGEST_BOX = 0.1, 100
_EDGE = 4  # Fourier pixels over which the filter falls, half of them beyond the cutoff
_DRAWS_AT_ONCE = 16
_WIENER_CONSTANT = 0.03


class Bootstrap:
    """Low-passed reconstructions from draws with replacement, cut to a mask.

    Each is the mean map plus the reconstruction of its particles' residuals. Gridding the images
    themselves would add the interpolation's errors to the variance.
    """

    def __init__(self, data: HeldChunks, grid: Grid, cutoff: float, mask: np.ndarray) -> None:
        self.data, self.grid, self.mask = data, grid, mask
        self.band = Band.flat(grid.box, self.max_shell(cutoff))
        self._low_pass = soft_edge(grid.frequency(), cutoff - _EDGE / 2, _EDGE)
        self._slices = self._residuals = self._without(None)
        weight = sampling_weights(self._slices, grid)
        self._floor = 1e-4 * np.median(weight[grid.frequency() < cutoff])
        self._mean, inside = np.zeros_like(mask), grid.sphere()
        for _ in range(3):
            (spectrum,), _ = self._sums(np.ones((1, len(data))))
            self._mean += (
                grid.inverse(spectrum / (weight + self._floor))
                * inside
                / grid.gridding_correction()
            )
            self._residuals = self._without(interleaved([projectable(grid, self._mean)]))
        # Dividing by the CTF in full would let the noise of the lowest frequencies lead.
        samples = sampling_weights(self._slices.derive(_without_ctf), grid)
        self._gain = self._low_pass / (weight + _WIENER_CONSTANT * samples + self._floor)
        self._filter = self._gain * weight

    @staticmethod
    def max_shell(cutoff: float) -> int:
        return int(np.ceil(cutoff + _EDGE / 2))

    def eigenvolumes(self, draws: int, count: int, seed: int) -> tuple[np.ndarray, ...]:
        """The draws' `count` leading eigenvolumes, scaled to one deviation, and their variance."""
        n, rng, inside = len(self.data), np.random.default_rng(seed), self.mask > 0
        table = np.empty((draws, inside.sum()), np.float32)
        scale = (self.mask / self.grid.gridding_correction())[inside]

        def voxels(sums: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
            spectrum, weight = sums
            volume = self.grid.inverse(spectrum * (self._filter / (weight + self._floor)))
            return volume[inside] * scale

        for start in range(0, draws, _DRAWS_AT_ONCE):
            picks = rng.integers(n, size=(min(_DRAWS_AT_ONCE, draws - start), n))
            spectra, weights = self._sums(np.stack([np.bincount(p, minlength=n) for p in picks]))
            rows = self.data.engine.map_threads(voxels, zip(spectra, weights, strict=True))
            table[start : start + len(picks)] = rows
        table -= table.mean(0, dtype=float).astype(np.float32)
        _, values, axes = svds(table, count, v0=rng.standard_normal(min(table.shape)))
        # Rounding alone can flip an axis, and with it the classes' order.
        axes[(axes * np.abs(axes)).sum(1) < 0] *= -1
        found = np.zeros((count + 1, *self.mask.shape), np.float32)
        found[:count, inside] = (axes * values[:, None] / np.sqrt(draws - 1))[::-1]
        found[count, inside] = np.einsum("dv,dv->v", table, table) / (draws - 1)
        return found[:count], found[count]

    def mean(self) -> np.ndarray:
        """The low-passed reconstruction from all particles, about which the draws scatter."""
        return self.grid.inverse(self.grid.forward(self._mean) * self._low_pass)

    def limit(self) -> Covariance:
        """What the draws' covariance tends to."""
        return Covariance(self._residuals, self.grid, self._gain, self.mask)

    def products(self, mean: np.ndarray, eigenvolumes: np.ndarray) -> np.ndarray:
        """(2 + q, 2 + q, n) inner products among each low-passed image and its projections of the
        mean and the eigenvolumes."""
        shells = np.arange(self.band.max_shell + 1)
        along_axis = np.interp(shells, self.grid.frequencies()[0], self._low_pass[0, 0])
        volumes = interleaved([projectable(self.grid, volume) for volume in (mean, *eigenvolumes)])
        products = self._slices.join(_products, grid=self.grid, volumes=volumes, gains=along_axis)
        kept = [0, *range(4, 5 + len(eigenvolumes))]
        return products[np.ix_(kept, kept)].astype(float)

    def _without(self, mean: np.ndarray | None) -> HeldChunks:
        n, model = len(self.data), {"band": self.band, "grid": self.grid, "volumes": mean}
        return self.data.derive(passes.residuals, uncorrected(n), np.ones((1, n)), **model)

    def _sums(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sums = self._residuals.sum(_backproject, counts.astype(np.float32), grid=self.grid)
        return separated(sums, len(counts), len(counts))


def sort_particles(
    prepared: PreparedSet,
    state: ModelState,
    settings: Settings3D,
    cutoff: float | None,
    mask: np.ndarray | None,
) -> Sorting:
    """Resample, take eigenvolumes, fit each particle to them, and cluster by k-means.

    The paper gives neither a number of classes nor probabilities, and its coefficients hold the
    noise that the eigenvolumes were made of. Those two come from the default method's model.
    """
    from sklearn.cluster import KMeans

    data, outline, widest = prepared.data, state.outline, prepared.max_shell
    draws, components, seed = settings.volumes, settings.eigenvolumes, settings.seed
    cutoff = cutoff or max(_CYCLES_PER_PIXEL * min(outline.grid.box, _LARGEST_BOX), _EDGE)
    cutoff = min(cutoff, widest - _EDGE / 2)
    max_shell = Bootstrap.max_shell(cutoff)
    grid = Grid.for_band(outline.grid.box, max_shell, 1.5, outline.grid.symmetry)
    region = outline.sphere(grid) if mask is None else grid.mask_from_map(mask)
    with data.engine.stage("Resampling", -(-draws // _DRAWS_AT_ONCE)):
        bootstrap = Bootstrap(data, grid, cutoff, region)
        mean = bootstrap.mean()
        eigenvolumes, variance = bootstrap.eigenvolumes(draws, components, seed)
    with data.engine.stage("Sorting", 28):
        products = bootstrap.products(mean, eigenvolumes)
        # Images and projections have no mean level, so unit length is unit variance.
        lengths = np.sqrt(np.einsum("aan->an", products)) + 1e-30
        # Scaling an eigenvolume's projection changes only its alpha's unit. One unit for all
        # particles keeps their views out of the clustering.
        lengths[2:] = lengths[1]
        products /= lengths * lengths[:, None]
        fit = SufficientStatistics(products[2:, 2:], products[2:, 0] - products[2:, 1])
        alphas = fit.least_squares(1e-9 * fit.precision.max())
        limit = bootstrap.limit()
        null = limit.scrambled(prepared.particles.image_ids, seed).eigenvectors(seed)[0]
        eigenvalues = limit.eigenvectors(seed)[0]
        real = min(int((eigenvalues > threshold(len(data)) * null[0]).sum()), components)
    del bootstrap, limit
    if settings.classes:
        with data.engine.stage("Testing the classes", 16):
            selection, probabilities = schedule.verify_coordinates(
                prepared, state, alphas, settings.classes, mask
            )
    else:
        counted = schedule.sort_particles(
            prepared, state, fixed_shell=None, classes=None, mask=mask, seed=seed
        )
        selection, probabilities = counted.selection, counted.probabilities
    with single_threaded():  # its library was loaded after the engine set its limit
        clusters = KMeans(len(probabilities), n_init=10, random_state=seed % 2**32)
        labels = clusters.fit_predict(alphas.T)
    shared = np.eye(len(probabilities))[:, labels] @ probabilities.T
    probabilities = probabilities[linear_sum_assignment(shared, maximize=True)[1]]
    deviations = alphas.std(1) + 1e-30
    scales = deviations.astype(np.float32)
    contrasts = products[0, 1] * lengths[0] / lengths[1]
    return Sorting(
        selection=selection,
        labels=labels,
        probabilities=probabilities,
        coordinates=(alphas - alphas.mean(1, keepdims=True)) / deviations[:, None],
        grid=grid,
        mean=mean,
        eigenvolumes=eigenvolumes * scales[:, None, None, None],
        variance=variance * len(data),
        real_components=real,
        eigenvalues=eigenvalues / null[0],
        noise_eigenvalues=null / null[0],
        max_shell=cutoff,
        contrasts=contrasts,
    )


def _without_ctf(slices: Slices) -> Slices:
    return replace(slices, ctf=np.ones_like(slices.ctf))


def _backproject(slices: Slices, counts: np.ndarray, *, grid: Grid) -> np.ndarray:
    return slices.backproject(grid, counts.T, counts.T)


def _products(slices: Slices, *, grid: Grid, volumes: np.ndarray, gains: np.ndarray) -> np.ndarray:
    low_pass = np.interp(np.hypot(slices.kx, slices.ky), np.arange(len(gains)), gains)
    filtered = replace(
        slices, values=slices.values * namespace(volumes).asarray(low_pass, np.float32)
    )
    return filtered.inner_products(grid, volumes).transpose(1, 2, 0)
