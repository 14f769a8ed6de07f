"""What 2D classification keeps of real picks, and whether those are particles.

    python benchmarks/classify2d_picks.py FOLDER [--seeds 0 1] [--spoil hot|beads|phases]

FOLDER holds RELION's tutorial picks of beta-galactosidase: picks.star, refined.star with those that
the tutorial refined, and picks.csv with each pick's angstrom_to_nearest_refined.

Nobody has labelled the far picks, so they are tested in 3D. A map is made of one half of the
refined particles. Other picks are posed against it at low resolution, and reconstructed at those
poses. Only images of the molecule can then agree with the map at a higher resolution.
"""

import argparse
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

import kindsort
from kindsort.engine import Engine
from kindsort.particles.class3d.maps import reconstruct
from kindsort.particles.fourier.correlation import shell_correlation
from kindsort.particles.fourier.disc import half_disc
from kindsort.particles.fourier.inversion import masked_spectrum, shells_of
from kindsort.particles.poses.search import search_poses
from kindsort.particles.preprocess.spectra import ctf_on

FAR_ANGSTROM, SIGNAL_TO_ANGSTROM = 120, 44
MOLECULE = {"symmetry": "D2", "diameter": 0.8}
POSED_TO_SHELL, TESTED_SHELLS = 14, slice(19, 29)  # 16 Angstrom; 12 to 8
# Many picks lie further off centre than one pose search reaches.
STARTS_PIXELS = [0, *(9 * np.exp(2j * np.pi * np.arange(6) / 6))]


def spoiled(picks, kind, rng):
    """With a hot pixel in a fifth of the images, or a dense bead on 15%. Also which have a bead."""
    images, count = picks.read().copy(), len(picks)
    touched = np.flatnonzero(rng.random(count) < (0.2 if kind == "hot" else 0.15))
    if kind == "hot":
        images[touched, *rng.integers(picks.box, size=(2, len(touched)))] = 50
    else:
        places = np.indices(images.shape[1:]) - picks.box // 2
        squared = ((places - rng.normal(0, 3, (len(touched), 2, 1, 1))) ** 2).sum(1)
        radii = rng.normal(7, 0.7, (len(touched), 1, 1))
        beads = 12 * np.sqrt(np.maximum(1 - squared / radii**2, 0))
        disc = half_disc(picks.box, picks.box / 2)
        images[touched] += disc.inverse(disc.transform(beads) * ctf_on(picks[touched], disc))
    return replace(picks, images=images), np.isin(range(count), touched) & (kind == "beads")


def posed(engine, picks, volume, trusted):
    """Each pick at its best pose, from any of the starts."""
    angles, origins, scores = [], [], []
    for start in STARTS_PIXELS:
        moved = replace(picks, origins_pixels=picks.origins_pixels + np.r_[start.real, start.imag])
        found = search_poses(
            engine, moved, [volume], max_shell=POSED_TO_SHELL, trusted=trusted, **MOLECULE
        )
        angles.append(found.angles_degrees)
        origins.append(moved.origins_pixels + found.shifts_pixels)
        scores.append(found.scores[:, 0])
    best = np.argmax(scores, 0), np.arange(len(picks))
    return picks.at_poses(np.array(angles)[best], np.array(origins)[best])


def scrambled(particles, shell, rng):
    """The same images, but with random phases beyond a shell."""
    spectra = np.fft.fft2(particles.read())
    noise = np.fft.fft2(rng.standard_normal(spectra.shape))
    k = np.fft.fftfreq(particles.box, 1 / particles.box)
    beyond = np.hypot(k, k[:, None]) > shell
    spectra = np.where(beyond, noise * abs(spectra / noise), spectra)
    return replace(particles, images=np.fft.ifft2(spectra).real.astype(np.float32))


def agreement(engine, particles, volume):
    """Their map's mean FSC with `volume` over the tested shells, and its amplitude there."""
    own = reconstruct(engine, [particles], sign=1, **MOLECULE)[0].whole
    ours, theirs = (masked_spectrum(one, 0.4 * len(one)) for one in (own, volume))
    shells = shells_of(len(own))
    tested = (shells >= TESTED_SHELLS.start) & (shells < TESTED_SHELLS.stop)
    amplitude = np.vdot(theirs[tested], ours[tested]).real
    return shell_correlation(ours, theirs, shells)[TESTED_SHELLS].mean(), amplitude


def compare_in_3d(picks, refined, refined_rows, far, keeps, rng):
    with Engine(1) as engine:
        volume = reconstruct(engine, [refined], sign=1, **MOLECULE)[0].halves[0]
        trusted = refined[refined.halves == 1]
        control = posed(engine, picks[refined_rows[refined.halves == 1]], volume, trusted)
        tested = posed(engine, picks[far], volume, trusted)
        for keep in keeps:
            groups = {"refined": control, "far, kept": tested[keep[far]]}
            groups |= {"far, dropped": tested[~keep[far]]}
            groups |= {"noise": scrambled(groups["far, kept"], POSED_TO_SHELL, rng)}
            # Each group is cut into lots of one size, which is what an FSC depends on.
            size, results = min(map(len, groups.values())), {}
            for name, group in groups.items():
                lots = rng.permutation(len(group))[: len(group) // size * size].reshape(-1, size)
                results[name] = np.mean([agreement(engine, group[r], volume) for r in lots], 0)
            print(f"lots of {size}:", end=" ")
            for name, (fsc, amplitude) in results.items():
                share = amplitude / results["refined"][1]
                print(f"{name}: FSC {fsc:.2f}, signal {share:.0%}", end="; ")
            print()


def resolutions_beyond_the_signal(particles, seeds, rng):
    pixel = particles.pixel_size_angstrom
    for seed in seeds:
        blurred = scrambled(particles, particles.box * pixel / SIGNAL_TO_ANGSTROM, rng)
        found = kindsort.classify2d(blurred, seed=seed, threads=1).resolutions_pixels * pixel
        print("least, median and largest resolution:", np.nanquantile(found, (0, 0.5, 1)).round())


def main(folder, seeds, spoil):
    rng = np.random.default_rng(seeds[0])
    picks, refined = (kindsort.read_particles(folder / f"{n}.star") for n in ("picks", "refined"))
    if spoil == "phases":
        resolutions_beyond_the_signal(refined, seeds, rng)
        return
    names = refined.table.particles["rlnImageName"]
    refined_rows = np.array([int(name.split(b"@")[0]) - 1 for name in names])
    far = pd.read_csv(folder / "picks.csv").angstrom_to_nearest_refined.to_numpy() > FAR_ANGSTROM
    picks, beads = spoiled(picks, spoil, rng) if spoil else (picks, np.zeros(len(picks), bool))
    clean, keeps = np.isin(range(len(picks)), refined_rows) & ~beads, []
    for seed in seeds:
        views = kindsort.classify2d(picks, seed=seed, threads=1)
        keeps.append(keep := views.kept)
        text = (
            f"seed {seed}: kept {keep[clean].mean():.1%} of refined, {keep[far].mean():.0%} of far"
        )
        if beads.any():
            shares = pd.Series(beads[keep]).groupby(views.classes[keep]).mean()
            text += f", {keep[beads].mean():.1%} of beads (at most {shares.max():.0%} of a class)"
        print(f"{text}; diameter {views.diameter_pixels * picks.pixel_size_angstrom:.0f} Angstrom")
    if same := [np.mean(one == other) for one, other in combinations(keeps, 2)]:
        print(f"two seeds agree in {np.mean(same):.1%} ({min(same):.1%} to {max(same):.1%})")
    if not spoil:
        compare_in_3d(picks, refined, refined_rows, far, keeps, rng)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[80, 81, 82, 83])
    parser.add_argument("--spoil", choices=("hot", "beads", "phases"))
    main(**vars(parser.parse_args()))
