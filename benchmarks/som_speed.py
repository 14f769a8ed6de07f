"""SelfOrganizingMap beside MiniSom, somoclu and torchsom, in CPU time on one thread.

    OMP_NUM_THREADS=1 python benchmarks/som_speed.py [online] [batch]

Peers that are not installed are left out. Tables are noisy points on a curved sheet. Every program
gets float32 rows, a hexagonal grid, ten epochs, and a neighbourhood that ends at half a spacing.
"""

import argparse
import time
from importlib.util import find_spec

import numpy as np
from sklearn.metrics import pairwise_distances_argmin_min

from kindsort.learn import SelfOrganizingMap
from kindsort.learn.som_rules import PAPER_ROUNDS

EPOCHS, FINAL_RADIUS = 10, 0.5
BATCH_SIZES = ((400, 1500, 5), (400, 1500, 10), (10_000, 300, 10), (100_000, 300, 10))


def table_of(rows, columns):
    rng = np.random.default_rng(0)
    waves = np.cos(rng.random((rows, 2)) @ rng.normal(0, 4, (2, 12)) + np.arange(12))
    signal = waves @ rng.normal(0, 0.3, (12, columns))
    return (signal + rng.standard_normal((rows, columns))).astype(np.float32)


def ours_online(table, side):
    return SelfOrganizingMap((side, side)).fit(table).codes_


def minisom_online(table, side):
    from minisom import MiniSom

    codes = None
    for steps, rate, share in PAPER_ROUNDS:
        som = MiniSom(
            side,
            side,
            table.shape[1],
            sigma=share * side,
            learning_rate=rate,
            topology="hexagonal",
            decay_function="linear_decay_to_zero",
            sigma_decay_function="linear_decay_to_one",
            random_seed=0,
        )
        if codes is not None:
            som.get_weights()[:] = codes
        som.train(table, steps, random_order=True)
        codes = som.get_weights()
    return codes


def ours_batch(table, side):
    som = SelfOrganizingMap((side, side), rule="batch", epochs=EPOCHS, final_radius=FINAL_RADIUS)
    return som.fit(table).codes_


def minisom_batch(table, side):
    from minisom import MiniSom

    # Its default decay ends at a third of the first radius.
    som = MiniSom(side, side, table.shape[1], 3 * FINAL_RADIUS, 1.0, topology="hexagonal")
    som.random_weights_init(table)
    som.train_batch_offline(table, EPOCHS)
    return som.get_weights()


def somoclu_batch(table, side):
    from somoclu import Somoclu

    som = Somoclu(side, side, gridtype="hexagonal", compactsupport=False, std_coeff=FINAL_RADIUS)
    som.train(table, epochs=EPOCHS, radius0=side / 2, radiusN=1, scale0=1.0, scaleN=1.0)
    return som.codebook


def torchsom_batch(table, side):
    import torch
    from torchsom import SOM

    torch.set_num_threads(1)
    rows = torch.from_numpy(table)
    som = SOM(
        side,
        side,
        table.shape[1],
        epochs=EPOCHS,
        batch_size=min(len(table) // 4, 1024),
        sigma=3 * FINAL_RADIUS,
        learning_rate=1.0,
        topology="hexagonal",
        device="cpu",
    )
    som.initialize_weights(rows, "random")
    som.fit(rows, verbose=False)
    return som.weights.detach().numpy()


def compare(programs, rows, columns, side):
    table, own = table_of(rows, columns), None
    for name, train in programs.items():
        # MiniSom and somoclu are well behind torchsom at 10,000 rows, and would take minutes.
        if not find_spec(name) or (name in ("minisom", "somoclu") and rows > 10_000):
            continue
        train(table[:200, :8], side)  # imports and compiling are not counted
        start = time.process_time()
        codes = train(table, side).reshape(side * side, columns)
        seconds = time.process_time() - start
        own = own or seconds
        error = pairwise_distances_argmin_min(table, codes.astype(np.float32))[1].mean()
        print(
            f"{rows:>7} x {columns:<5} {side:>2} x {side:<2} {name:<9} {seconds:8.3f} s"
            f" {seconds / own:7.1f} times ours   quantisation error {error:.3f}",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rules", nargs="*", default=["online", "batch"])
    rules = parser.parse_args().rules
    if "online" in rules:
        for side in (5, 10):
            compare({"kindsort": ours_online, "minisom": minisom_online}, 400, 1500, side)
    if "batch" in rules:
        peers = {"minisom": minisom_batch, "somoclu": somoclu_batch, "torchsom": torchsom_batch}
        for size in BATCH_SIZES:
            compare({"kindsort": ours_batch} | peers, *size)
