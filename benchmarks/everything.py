"""Every figure in the docs, one benchmark after another.

    python benchmarks/everything.py WORK [--cases FOLDER] [--data FOLDER] [--only WORD]

WORK takes about 20 GB of simulated sets, which later runs reuse. See docs/benchmarks.md for what
the two other folders hold; a benchmark whose input is absent is named and left out.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import kindsort

HERE = Path(__file__).parent
ENVIRONMENTS = {"som_speed": {"OMP_NUM_THREADS": "1"}}


def large_sets(work):
    for count in (20_000, 200_000):
        if not (folder := work / f"large-{count}").exists():
            kindsort.simulate(folder, particles=count, box=128, snr=0.02, seed=3)
        yield folder


def benchmarks(work, cases, data, scratch):
    """Each script's name and arguments. An argument that is a function gives a list of paths."""

    def named(*names):
        return lambda: [path for name in names for path in sorted(cases.glob(f"{name}-[0-9]*"))]

    def real(name):
        return lambda: [data / name] * (data / name).exists()

    discrete = ("two-state", "exact-poses", "refined-poses", "four-state", "paper")
    yield "classify3d", "accuracy", named(*discrete, "one-state", "motion")
    yield "classify3d", "accuracy", "--seeds", 10, lambda: named("two-state")()[-1:]
    yield "classify3d", "accuracy", "--method", "bootstrap", named("paper")
    timed = ("two-state", "four-state", "paper")
    yield "classify3d", "speed", lambda: [path for name in timed for path in named(name)()[:1]]
    yield "hard_mixtures", "many", "--states", 56, "--seed", 41
    yield "hard_mixtures", "apart", "--states", 20, "--seed", 42
    for case, seed in (("rare", 43), ("fine", 42)):
        yield "hard_mixtures", case, "--seed", seed
    yield "hard_mixtures", "sites", "--seed", 42, "--star", real("particles/betagal/refined.star")
    yield "classify2d", "views", "--relion", named("views", "faint-views")
    yield "classify2d", "angles", "--folds", 7, named("groel-top")
    yield "classify2d", "angles", "--folds", 2, named("groel-side")
    yield "classify2d", "ligand", named("groel-ligand")
    yield "classify2d", "real", real("particles")
    yield "classify2d", "rare", real("maps")
    for spoil in ([], *(["--spoil", kind] for kind in ("hot", "beads", "phases"))):
        yield "classify2d_picks", real("particles/betagal"), *spoil
    yield "som_examples", scratch / "examples"
    yield ("som_speed",)
    yield "chromosomes_accuracy", real("chromosomes")
    for part in ("cells", "training"):
        yield "chromosomes_speed", real("chromosomes/passau"), part
    passau, truth = real("chromosomes/passau"), work / "truth"
    yield "spreads_truth", passau, truth
    for altered in ([], ["--alter"]):
        yield "spreads", "passau", passau, "--truth", truth, *altered
    yield "spreads", "taichung", real("chromosomes/taichung_cases")
    for name in ("passau", "mosaics"):
        yield "cases", name, passau
    yield "cases", "rearranged", real("chromosomes/rearranged")
    yield ("star_speed",)
    for command in ("classify3d", "classify2d"):
        for part in ("memory", "dask"):
            yield "scaling", part, "--command", command, lambda: list(large_sets(work))
    molecules = ("maps/70s_rotated_empty.mrc", "maps/groel.mrc", "particles/trpv1_volume.mrc")
    maps = [data / name for name in molecules if (data / name).exists()]
    yield "sizes", work / "sizes", "--relion", *(["--maps", *maps] if maps else [])
    yield ("chromosomes_sizes",)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--cases", type=Path, default=Path("cases"))
    parser.add_argument("--data", type=Path, default=Path("data"))
    parser.add_argument("--only", default="", help="run the scripts whose names hold this")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    failures = 0
    with tempfile.TemporaryDirectory() as scratch:
        for name, *given in benchmarks(options.work, options.cases, options.data, Path(scratch)):
            if options.only not in name:
                continue
            parts = [part() if callable(part) else [part] for part in given]
            arguments = [str(one) for part in parts for one in part]
            print(f"\n== {name}", *arguments, "" if all(parts) else ": no input", flush=True)
            if all(parts):
                line = [sys.executable, HERE / f"{name}.py", *arguments]
                environment = os.environ | ENVIRONMENTS.get(name, {})
                failures += subprocess.run(line, env=environment).returncode != 0
    sys.exit(failures)
