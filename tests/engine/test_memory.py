"""The memory limit: what each stage is said to need, against what it takes."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import kindsort
from kindsort.engine import Engine
from kindsort.engine.memory import DiskArray
from kindsort.particles.class3d import tuning
from kindsort.particles.class3d.classify import classify
from kindsort.particles.class3d.maps import reconstruct
from kindsort.particles.class3d.memory import maps_need, sorting_need
from kindsort.particles.class3d.settings import Settings3D
from kindsort.particles.data.geometry import distance_from_centre
from kindsort.particles.io.mrc import write_mrc


def with_peak_bytes(function):
    tracemalloc.start()
    try:
        return function(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_maps_stay_within_their_need_and_are_the_same_on_disk():
    rng = np.random.default_rng(0)
    particles = kindsort.read_particles(rng.standard_normal((12, 200, 200), "f4"), pixel_size=1)
    particles = replace(particles, angles_degrees=rng.uniform(0, 180, (12, 3)))

    def maps_within(memory, classes):
        with Engine(2, memory=memory) as engine:
            return reconstruct(engine, [particles] * classes, symmetry="C1", diameter=0.8, sign=1)

    (roomy,) = maps_within("4GB", 1)
    tight, peak = with_peak_bytes(lambda: maps_within("1GB", 2))
    need = maps_need(particles)
    assert 0.7 < peak / (need.shared_bytes + need.call_bytes) <= 1
    assert isinstance(tight[1].volumes[0], DiskArray)
    np.testing.assert_allclose(tight[1].whole, roomy.whole, atol=1e-4 * roomy.whole.max())
    np.testing.assert_allclose(tight[1].fsc, roomy.fsc, atol=1e-4)


def test_sorting_many_states_stays_within_its_need(tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "MOST_COMPONENTS", tuning.USUAL_COMPONENTS)  # what is reserved
    rng, ball = np.random.default_rng(0), distance_from_centre(32, 3) < 13
    maps = [tmp_path / f"{state}.mrc" for state in range(10)]
    for path in maps:
        write_mrc(path, ball * (1 + 6 * gaussian_filter(rng.standard_normal(ball.shape), 2)), 10)
    made = kindsort.simulate(tmp_path / "set", maps=maps, particles=600, snr=3, pose_error=1)
    particles = kindsort.read_particles(made.star)
    with Engine(1, memory="1GB") as engine:
        run = lambda: classify(engine, particles, Settings3D(resolution_angstrom=20), None)  # noqa: E731
        run()  # compiles and imports
        states, peak = with_peak_bytes(run)
    need = sorting_need(particles, 16)
    assert any("8 components are the most" in warning for warning in states.warnings)
    assert peak <= need.shared_bytes + need.call_bytes + need.held_bytes


@pytest.mark.parametrize(
    ("job", "box", "options", "message"),
    [
        ("classify3d", 512, {}, r"making maps of 512 pixels takes 3\.\dGB"),
        ("classify3d", 256, {"resolution": 4}, "sorting .* to 4 Angstrom .* coarser --resolution"),
        ("classify2d", 512, {"classes": 400}, "averaging 400 classes of 512 pixels"),
    ],
)
def test_what_cannot_fit_is_refused_before_any_image_is_read(
    small_set, monkeypatch, job, box, options, message
):
    particles = kindsort.read_particles(small_set.star)
    images = np.broadcast_to(np.float32(0), (len(particles), box, box))
    particles = replace(particles, images=images, pixel_size_angstrom=1.0)
    monkeypatch.setattr(type(particles), "read", None)
    with pytest.raises(kindsort.InputError, match=message):
        getattr(kindsort, job)(particles, memory="2GB", **options)
