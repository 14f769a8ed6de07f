"""These tests run on the GPU where there is one, and else on a strict stand-in for CuPy."""

import shutil
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

import kindsort

REAL = bool(find_spec("cupy") and shutil.which("nvidia-smi"))


@pytest.fixture(scope="session", autouse=True)
def cupy():
    if REAL:
        return import_module("cupy")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).with_name("standin"))
        import_module("cupyx.jit")
    return sys.modules["cupy"]


@pytest.fixture(scope="session")
def standin(cupy):
    """For tests that set the GPU's memory or count its traffic."""
    if REAL:
        pytest.skip("this needs the stand-in")
    return cupy


@pytest.fixture(scope="session")
def tiny_set(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny") / "set"
    return kindsort.simulate(folder, particles=500, box=20, snr=0.5, seed=3)
