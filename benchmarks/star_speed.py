"""Time reading a large STAR file and writing half of its rows, beside gemmi and starfile.

    python benchmarks/star_speed.py [--rows 1000000]

Each program runs in a new process, so start-up counts. Times are CPU seconds.
The file is made up, in RELION's layout.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

STARFILE = """
import starfile
blocks = starfile.read("all.star")
blocks["particles"] = blocks["particles"].query("rlnClassNumber <= 2")
starfile.write(blocks, "starfile.star")
"""
GEMMI = """
import gemmi, numpy as np
document = gemmi.cif.read_file("all.star")
loop = document["particles"].find_loop("_rlnClassNumber").get_loop()
table = document["particles"].find(loop.tags)
rows = np.flatnonzero(np.array(list(table.find_column("_rlnClassNumber")), int) <= 2).tolist()
columns = map(table.column, range(loop.width()))
loop.set_all_values([[column[row] for row in rows] for column in columns])
document.write_file("gemmi.star")
"""
GEMMI_READ = "import gemmi; gemmi.cif.read_file('all.star')"
READ_TABLE = "from kindsort.particles.io.relion import *; read_star(Path('all.star'))"
READ_SET = "from kindsort.particles.io.read import *; read_particles('all.star', missing=[])"
OPTICS = """
# version 30001

data_optics

loop_
_rlnOpticsGroup #1
_rlnVoltage #2
_rlnSphericalAberration #3
_rlnAmplitudeContrast #4
_rlnImagePixelSize #5
_rlnImageSize #6
1 300.000000 2.700000 0.100000 1.060000 256

# version 30001

data_particles

loop_
"""
FLOATS = """CoordinateX CoordinateY AutopickFigureOfMerit CtfMaxResolution CtfFigureOfMerit DefocusU
DefocusV DefocusAngle CtfBfactor CtfScalefactor PhaseShift AngleRot AngleTilt AnglePsi OriginXAngst
OriginYAngst NormCorrection LogLikeliContribution MaxValueProbDistribution"""
OTHERS = "ImageName MicrographName ClassNumber OpticsGroup GroupNumber RandomSubset"


def write_input(path: Path, rows: int) -> None:
    rng, floats = np.random.default_rng(0), FLOATS.split()
    pattern = "%12.6f " * len(floats)
    numbers = [pattern % tuple(row) for row in rng.uniform(-180, 900, (9973, len(floats)))]
    with path.open("w") as file:
        file.write(OPTICS)
        file.writelines(f"_rln{name} #{n}\n" for n, name in enumerate(floats + OTHERS.split(), 1))
        for row, number in enumerate(rng.integers(1, 5, rows).tolist()):
            group, place = divmod(row, 200)
            movie = f"Movies/FoilHole_{group:08d}_fractions"
            names = f"{place + 1:06d}@Extract/job012/{movie}.mrcs MotionCorr/job002/{movie}.mrc"
            integers = f"{number:12} {1:12} {group + 1:12} {row % 2 + 1:12}"
            file.write(f"{numbers[row % len(numbers)]}{names} {integers}\n")


def measure(name: str, arguments: list[str], folder: str) -> float:
    process = subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = usage.ru_utime + usage.ru_stime
    assert status == 0, name
    print(f"{name:28}{seconds:6.1f} s {usage.ru_maxrss / 1e3:6.0f} MB", flush=True)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    with tempfile.TemporaryDirectory() as folder:
        write_input(path := Path(folder, "all.star"), rows := parser.parse_args().rows)
        print(f"{rows:,} rows, {path.stat().st_size / 1e6:.0f} MB")
        select = ["-m", "kindsort", "select", "all.star", "--classes", "1,2", "-o", "kindsort.star"]
        ours = measure("kindsort select", select, folder)
        measure("kindsort read_particles", ["-c", READ_SET], folder)
        measure("kindsort parse only", ["-c", READ_TABLE], folder)
        measure("gemmi parse only", ["-c", GEMMI_READ], folder)
        for name, script in (("gemmi", GEMMI), ("starfile", STARFILE)):
            theirs = measure(f"{name} read and write", ["-c", script], folder)
            print(f"kindsort select takes {ours / theirs:.2f} of {name}'s time")


if __name__ == "__main__":
    main()
