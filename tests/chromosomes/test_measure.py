import numpy as np
import pytest
from PIL import Image

from kindsort import InputError
from kindsort.chromosomes.classes import CENTROMERE_INDEX
from kindsort.chromosomes.classifying.examples import summarise
from kindsort.chromosomes.classifying.polarity import upside_down
from kindsort.chromosomes.io.images import read_grey
from kindsort.chromosomes.io.model_file import load_model
from kindsort.chromosomes.measuring.centromere import short_arm_share
from kindsort.chromosomes.measuring.measure import LANES, measure
from kindsort.chromosomes.measuring.single import are_light, measure_single
from kindsort.chromosomes.simulate import simulate_chromosome


def drawn(index, seed=0, **pose):
    image = simulate_chromosome(index, np.random.default_rng(seed), **pose)
    return measure_single(image, False, "drawn")[0]


@pytest.mark.parametrize("zoom", [1, 6])
def test_a_half_ring_has_its_arc_for_an_axis(zoom):
    y, x = (np.mgrid[: 60 * zoom, : 110 * zoom] + 0.5) / zoom
    mask = (abs(np.hypot(y - 5, x - 55) - 40) < 6) & (y > 5)
    ring = measure(3.0 * mask, mask)
    assert ring.length / zoom == pytest.approx(40 * np.pi, rel=0.03)
    assert ring.width / zoom == pytest.approx(12, rel=0.05)
    assert ring.density == pytest.approx(3, rel=0.03)
    radii = np.hypot(*((ring.axis + 0.5) / zoom - (5, 55)).T)
    assert abs(radii[2:-2] - 40).max() < 0.7


@pytest.mark.parametrize(
    "pose", [{"degrees": 37}, {"degrees": 200}, {"bend": 2.5}, {"pixels_per_megabase": 2.5}]
)
def test_the_bands_do_not_depend_on_pose_or_magnification(pose):
    plain, posed = (each.bands[:, 3:9].mean(1) for each in (drawn(6), drawn(6, **pose)))
    assert max(np.corrcoef(plain, way)[0, 1] for way in (posed, posed[::-1])) > 0.95


def test_hidden_pixels_leave_no_trace_in_the_bands():
    mask = np.zeros((100, 20), bool)
    mask[5:95, 4:16] = True
    hidden = np.zeros_like(mask)
    hidden[30:42] = True
    bands = measure(1.0 * mask + 0.8 * hidden, mask, hidden).bands
    assert bands[3:-3, LANES // 2] == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize("shape", [(1, 1), (1, 30), (2, 2), (200, 200)])
def test_any_object_can_be_measured(shape):
    block = measure(np.ones(shape), np.ones(shape, bool))
    assert np.isfinite(block.bands).all()
    assert block.length > 0


def test_the_centromere_is_found_where_it_was_drawn():
    strips = np.stack([drawn(index, degrees=50 * index).bands for index in range(24)])
    found = short_arm_share(load_model().bandings["G"].finder.locate(strips))
    assert np.median(abs(found - CENTROMERE_INDEX)) < 0.02
    assert abs(found - CENTROMERE_INDEX).max() < 0.08


def test_training_finds_the_p_arm_without_being_told():
    rng = np.random.default_rng(0)
    classes, degrees = np.arange(240) % 24, rng.choice([20, 200], 240)
    poses = enumerate(zip(classes, degrees, strict=True))
    strips, _, descent = summarise([drawn(index, seed, degrees=at) for seed, (index, at) in poses])
    truth = (descent > 0) == (degrees == 200)
    assert (upside_down(strips, classes, descent) == truth).mean() > 0.95


def test_every_kind_of_file_gives_the_same_measurements(tmp_path):
    grey = simulate_chromosome(4, np.random.default_rng(0), degrees=30)
    cut_out = np.dstack([grey * (grey < 255)] * 3 + [255 * (grey < 255)]).astype(np.uint8)
    pictures = {
        "deep.tiff": 1000 + 13 * grey.astype(np.uint16),
        "deep.png": 257 * (255 - grey).astype(np.uint16),
        "float.tif": grey.astype(np.float32) / 255,
        "purple.bmp": np.dstack([128 + grey // 2, grey, 128 + grey // 2]),
        "blue.png": np.dstack([0 * grey, 0 * grey, 255 - grey]),
        "cut_out.png": cut_out,
    }
    expected = measure_single(grey, False, "grey")[0]
    for name, pixels in pictures.items():
        Image.fromarray(pixels).save(tmp_path / name)
        image = read_grey(tmp_path / name)
        found = measure_single(image, are_light([image]), name)[0]
        assert found.bands == pytest.approx(expected.bands, abs=0.05), name


@pytest.mark.parametrize("sign", [1, -1])
def test_a_small_chromosome_on_a_wide_noisy_slope(sign):
    rng = np.random.default_rng(0)
    grey = simulate_chromosome(20, rng)
    sheet = np.pad(grey, 150, constant_values=255).astype(float)
    sheet = sign * (sheet + rng.normal(0, 5, sheet.shape) + np.linspace(0, 25, sheet.shape[1]))
    found, _ = measure_single(sheet, are_light([sheet]), "")
    expected, _ = measure_single(grey, False, "")
    assert found.area == pytest.approx(expected.area, rel=0.05)


def test_unusable_pictures_say_why(tmp_path):
    page = Image.fromarray(simulate_chromosome(0, np.random.default_rng(0)))
    page.save(tmp_path / "stack.tiff", save_all=True, append_images=[page])
    page.save(tmp_path / "cut.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "cut.png").read_bytes()[:300])
    Image.new("1", (8000, 8000)).save(tmp_path / "huge.png")
    Image.new("F", (9, 9), np.nan).save(tmp_path / "nan.tiff")
    causes = {"stack.tiff": "several", "cut.png": "cannot be read", "huge.png": "megapixels"}
    for name, cause in (causes | {"nan.tiff": "finite", "gone.png": "no such file"}).items():
        with pytest.raises(InputError, match=f"{name}.*{cause}"):
            read_grey(tmp_path / name)
