"""What RELION expects of an External job: exit markers, a way to abort, and output nodes."""

import _thread
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event, Thread

from kindsort.jobs.select import select
from kindsort.output import new_file, run_record
from kindsort.particles.data.star import Star, as_texts
from kindsort.particles.io.star import read_blocks, write_star

RUN_FOLDER = "run"
"""In the job's folder, which is RELION's own."""
_NODES, _NAME = "RELION_OUTPUT_NODES.star", "rlnPipeLineNodeName"
# RELION 3.1 numbers the types of node, and later versions name them.
_TYPES = {".star": (3, "ParticleGroupMetadata.star.relion"), ".mrc": (6, "DensityMap.mrc.relion")}


@contextmanager
def exit_markers(job: Path) -> Iterator[None]:
    """Tell RELION how the block ended, and interrupt it if RELION asks. For the main thread."""
    job.mkdir(parents=True, exist_ok=True)
    abort, ended, outcome = job / "RELION_JOB_ABORT_NOW", Event(), "FAILURE"
    for marker in job.glob("RELION_JOB_EXIT_*"):
        marker.unlink()

    def watch() -> None:
        while not abort.exists():
            if ended.wait(0.5):
                return
        _thread.interrupt_main()

    # RELION starts its jobs in the background, where the shell has them ignore interrupts.
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        Thread(target=watch, daemon=True).start()
        yield
        outcome = "SUCCESS"
    except KeyboardInterrupt:
        outcome = "ABORTED"
        raise
    finally:
        ended.set()
        signal.signal(signal.SIGINT, usual)
        abort.unlink(missing_ok=True)
        (job / f"RELION_JOB_EXIT_{outcome}").touch()


def publish(job: Path, *, overwrite: bool) -> list[Path]:
    """Write the subsets of a finished run, and list them and its maps for RELION's next jobs."""
    run = job / RUN_FOLDER
    nodes: list[Path] = []
    found = run_record(run)["found"]
    if "good_classes" in found:
        subsets = {"good": found["good_classes"]}
    else:
        filled = [number for number, size in enumerate(found["sizes"], 1) if size]
        subsets = {"kept": filled} | {f"class_{n:03d}": [n] for n in filled if filled[1:]}
    if overwrite and (job / _NODES).exists():  # an earlier run may have had more classes
        for name in map(Path, read_blocks(job / _NODES).texts(_NAME)):
            if name.parent.resolve() == job.resolve():
                name.unlink(missing_ok=True)
    for stem, classes in subsets.items():
        if classes:
            nodes += select(run, job / f"{stem}.star", classes=classes, with_results=True).files
    nodes += [run / "particles.star", *sorted(run.glob("class_*.mrc"))]
    numbers, labels = zip(*(_TYPES[node.suffix] for node in nodes), strict=True)
    columns = {
        _NAME: as_texts([node.as_posix() for node in nodes]),
        "rlnPipeLineNodeType": as_texts(numbers),
        "rlnPipeLineNodeTypeLabel": as_texts(labels),
    }
    with new_file(job / _NODES, overwrite=True) as draft:
        write_star(draft, Star(_NODES, {"output_nodes": columns}, "output_nodes"))
    return nodes
