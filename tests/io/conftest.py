"""One small particle set, and writers of it that share no code with the readers."""

import shutil

import gemmi
import mrcfile
import numpy as np
import pytest
import starfile
from scipy.spatial.transform import Rotation

import kindsort
from kindsort.jobs.particle_tables import write_particles
from kindsort.output import new_folder
from kindsort.particles.io.read import read_particles

ANGLES = ["rlnAngleRot", "rlnAngleTilt", "rlnAnglePsi"]
ORIGINS = ["rlnOriginXAngst", "rlnOriginYAngst"]


class Project:
    """A folder with particles.star and particles.mrcs, to which other formats can be added."""

    def __init__(self, folder, simulation):
        self.folder, self.simulation = folder, simulation
        self.star, self.stack = folder / "particles.star", folder / "particles.mrcs"
        for path in (self.star, self.stack):
            shutil.copyfile(simulation.star.with_name(path.name), path)
        blocks = starfile.read(self.star)
        self.optics, self.rows = blocks["optics"], blocks["particles"]
        self.images, self.pixel = mrcfile.read(self.stack), self.optics.rlnImagePixelSize[0]

    def write_star(self, name="new.star", rows=None, optics=None):
        blocks = {"optics": self.optics if optics is None else optics}
        blocks["particles"] = self.rows if rows is None else rows
        starfile.write(blocks, self.folder / name)
        return self.folder / name

    def write_stack(self, name, images):
        """Returns the images' names."""
        mrcfile.write(self.folder / name, images, overwrite=True)
        return [f"{n}@{name}" for n in range(1, len(images) + 1)]

    def write_star30(self):
        rows = self.rows.drop(columns=[*ORIGINS, "rlnOpticsGroup"]).assign(
            rlnOriginX=self.rows.rlnOriginXAngst / self.pixel,
            rlnOriginY=self.rows.rlnOriginYAngst / self.pixel,
            rlnMagnification=5000.0,
            rlnDetectorPixelSize=self.pixel / 2,
            rlnVoltage=300.0,
            rlnSphericalAberration=2.7,
            rlnAmplitudeContrast=0.1,
        )
        starfile.write({"images": rows}, self.folder / "old.star")
        return self.folder / "old.star"

    def write_cs(self, aligned_pixel=1.5):
        """As a refinement leaves it: poses in one file, the rest shuffled in its passthrough."""
        rows, count, job = self.rows, len(self.rows), self.folder / "J7"
        job.mkdir()
        shutil.copyfile(self.stack, job / "stack.mrc")
        rng = np.random.default_rng(0)
        uid = rng.integers(2**63, 2**64, count, dtype=np.uint64)
        poses = {
            "uid": uid,
            "alignments3D/pose": Rotation.from_euler("ZYZ", rows[ANGLES], True).as_rotvec(),
            "alignments3D/shift": rows[ORIGINS].to_numpy() / aligned_pixel,
            "alignments3D/psize_A": aligned_pixel,
            "alignments3D/split": np.arange(count) % 2,
        }
        rest = {
            "uid": uid,
            "blob/path": b">J7/stack.mrc",
            "blob/idx": np.arange(count),
            "blob/shape": np.tile(self.images.shape[1:], (count, 1)),
            "blob/psize_A": self.pixel,
            "blob/sign": -1.0,
            "ctf/accel_kv": 300.0,
            "ctf/cs_mm": 2.7,
            "ctf/amp_contrast": 0.1,
            "ctf/df1_A": rows.rlnDefocusU,
            "ctf/df2_A": rows.rlnDefocusV,
            "ctf/df_angle_rad": np.radians(rows.rlnDefocusAngle),
            "ctf/phase_shift_rad": 0.0,
        }
        self.save_cs(job / "J7_passthrough_particles.cs", rest, rng.permutation(count))
        return self.save_cs(job / "J7_004_particles.cs", poses)

    @staticmethod
    def save_cs(path, columns, order=slice(None)):
        arrays = {name: np.asarray(values) for name, values in columns.items()}
        fields = [
            (name, "f4" if one.dtype.kind == "f" else one.dtype, one.shape[1:])
            for name, one in arrays.items()
        ]
        records = np.zeros(len(arrays["uid"]), fields)
        for name, values in arrays.items():
            records[name] = values
        with path.open("wb") as file:
            np.save(file, records[order])
        return path

    def write_xmipp(self, **changes):
        rows = self.rows
        self.write_spider(self.folder / "stack.stk", self.images)
        table = rows[[]].assign(
            image=rows.rlnImageName.str.replace("particles.mrcs", "stack.stk"),
            enabled=1,
            angleRot=rows.rlnAngleRot,
            angleTilt=rows.rlnAngleTilt,
            anglePsi=rows.rlnAnglePsi,
            shiftX=rows.rlnOriginXAngst / self.pixel,
            shiftY=rows.rlnOriginYAngst / self.pixel,
            ctfDefocusU=rows.rlnDefocusU,
            ctfDefocusV=rows.rlnDefocusV,
            ctfDefocusAngle=rows.rlnDefocusAngle,
            ctfVoltage=300.0,
            ctfSphericalAberration=2.7,
            ctfQ0=0.1,
            samplingRate=self.pixel,
        )
        starfile.write({"noname": table.assign(**changes)}, self.folder / "images.xmd")
        return self.folder / "images.xmd"

    @staticmethod
    def write_spider(path, images, order="<"):
        count, box, _ = images.shape
        records = -(-256 // box)
        header = np.zeros(records * box)
        places = [0, 1, 4, 11, 12, 21, 22, 23, 25]
        header[places] = 1, box, 1, box, records, 4 * records * box, 4 * box, 2, count
        parts = [header, *(part for image in images for part in (header, image.ravel()))]
        np.concatenate(parts).astype(f"{order}f4").tofile(path)

    @staticmethod
    def write_imagic(path, images, order="<"):
        headers = np.zeros((len(images), 256), f"{order}i4")
        headers[:, 0], headers[0, 1] = np.arange(len(images)) + 1, len(images) - 1
        headers[:, 12:14] = images.shape[1:]
        headers[:, 14] = np.frombuffer(b"REAL", headers.dtype)[0]
        headers.tofile(path.with_suffix(".hed"))
        images.astype(f"{order}f4").tofile(path.with_suffix(".img"))


@pytest.fixture(scope="session")
def two_states(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats") / "simulated"
    return kindsort.simulate(folder, particles=300, box=32, snr=0.5, pose_error=0, seed=11)


@pytest.fixture
def project(tmp_path, two_states):
    (tmp_path / "project").mkdir()
    return Project(tmp_path / "project", two_states)


@pytest.fixture
def run_of(tmp_path):
    """A run's tables without its sorting: classes go 1, 2, 3, 1, ... and z1 is the row's number."""

    def write(source, name="run", **options):
        particles = read_particles(source, **options)
        rows, output = np.arange(len(particles)), tmp_path / name
        results = rows % 3 + 1, rows / len(rows), {}, {"z1": rows.tolist()}
        record = {"inputs": particles.files[:1], "project_folder": particles.project_folder}
        with new_folder(output, record, overwrite=False) as draft:
            write_particles(draft, output, particles, *results)
        return output

    return write


@pytest.fixture(scope="session")
def by_gemmi():
    """A STAR file's loops as gemmi reads them: {block: {label: texts}}."""

    def read(path):
        return {
            block.name: {
                tag[1:]: list(map(gemmi.cif.as_string, block.find_loop(tag)))
                for item in block
                for tag in item.loop.tags
            }
            for block in gemmi.cif.read_file(str(path))
        }

    return read
