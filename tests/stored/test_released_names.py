"""The Python names that the manual of version 0.1.0 shows, whatever today's manual says."""

import inspect
import json
from pathlib import Path
from pkgutil import resolve_name
from typing import get_args, get_type_hints

import pytest

import kindsort

KEYWORDS = json.loads(Path(__file__).with_name("keywords.json").read_text())
RESULTS = {
    "classify3d": (
        "kind verdict classes probabilities confidence coordinates maps eigenvolume sizes"
    ),
    "classify2d": "classes psi_degrees origins_pixels averages scores good",
    "read_particles": "read angles_degrees origins_pixels ctf",
    "train_lvq": "model accuracy",
    "apply_lvq": "labels",
    "select": "rows __len__",
    "simulate": "star states error",
    "karyotype": "cells",
}


def names_of(result):
    return {*dir(result), *result.__dataclass_fields__}


def returned_by(function):
    return inspect.signature(getattr(kindsort, function)).return_annotation


@pytest.mark.parametrize("name", KEYWORDS)
def test_arguments_keep_their_names_and_places(name):
    parameters, released = inspect.signature(resolve_name(name)).parameters, KEYWORDS[name].split()
    assert set(released) <= set(parameters)
    positional = [key for key, one in parameters.items() if one.kind < one.KEYWORD_ONLY]
    assert all(now == then for now, then in zip(positional, released, strict=False))


@pytest.mark.parametrize("function", RESULTS)
def test_results_keep_their_attributes(function):
    assert set(RESULTS[function].split()) <= names_of(returned_by(function))


def test_a_cell_keeps_its_attributes():
    cell = get_args(get_type_hints(returned_by("karyotype"))["cells"])[0]
    assert {"karyotype", "needs_review", "calls"} <= names_of(cell)
