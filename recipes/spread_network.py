"""Trains the network that marks axes and tips in spreads. Needs PyTorch.

    python -m recipes.spread_network PASSAU_FOLDER TRUTH_FOLDER network.npz

It learns from the half of Passau's spreads that is not set aside.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from benchmarks.spreads_truth import SURE_MATCH, is_set_aside, load_truth
from kindsort.chromosomes.io.images import read_grey
from kindsort.chromosomes.spreads.network import LAYERS, ORIENTATIONS, connect
from kindsort.chromosomes.spreads.scene import scene_of
from recipes.spread_patches import Canvas, made_canvas, patch, real_canvas

BATCH = 8


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.convolutions, self.norms = nn.ModuleDict(), nn.ModuleDict()
        for name, (inputs, outputs, size, stride, dilation, _) in LAYERS.items():
            padding, last = size // 2 * dilation, name == "maps"
            self.convolutions[name] = nn.Conv2d(
                inputs, outputs, size, stride, padding, dilation, bias=last
            )
            if not last:
                self.norms[name] = nn.BatchNorm2d(outputs, momentum=0.02)
        self.convolutions["maps"].bias.data[: ORIENTATIONS + 1] = -3.5

    def layer(self, name: str, image: torch.Tensor) -> torch.Tensor:
        image = self.convolutions[name](image)
        if name in self.norms:
            image = self.norms[name](image).relu_()
        return functional.pixel_shuffle(image, 2) if LAYERS[name].doubles else image

    def save(self, path: Path) -> None:
        """Kernels as (rows, columns, inputs, outputs), with the normalisation folded in."""
        self.eval()
        arrays = {}
        for name, layer in self.convolutions.items():
            if name in self.norms:
                layer = nn.utils.fuse_conv_bn_eval(layer, self.norms[name])
            arrays[name], arrays[f"{name}.bias"] = layer.weight.permute(2, 3, 1, 0), layer.bias
        np.savez(path, **{name: array.detach().half().numpy() for name, array in arrays.items()})
        self.train()


def loss_of(outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Cross-entropy of the maps, and the squared error of the tips' directions."""
    weights = torch.tensor([1.0] * ORIENTATIONS + [5, 0.3, 0.7])[:, None, None]
    maps = functional.binary_cross_entropy_with_logits(
        outputs[:, :-2], targets[:, :-2], weights, reduction="sum"
    )
    ways = ((outputs[:, -2:] - targets[:, -2:]) ** 2 * targets[:, ORIENTATIONS, None] ** 2).sum()
    return (maps + 1.5 * ways) / outputs[:, 0].numel()


def orthogonal(step: torch.Tensor) -> torch.Tensor:
    """Muon's step: the nearest orthogonal matrix, by Newton and Schulz's iteration."""
    matrix = step.flatten(1) / (step.norm() + 1e-9)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix.view(step.shape)


def canvases(passau: Path, truths: Path, rng: np.random.Generator) -> tuple[list[Canvas], ...]:
    real, made = [], []
    for path in sorted(truths.iterdir()):
        if is_set_aside(path.stem) or (truth := load_truth(path)).matches.min() < SURE_MATCH:
            continue
        scene = scene_of(read_grey(passau / "spreads" / f"{path.stem}.tiff"), light=False)
        canvas, strips = real_canvas(scene, truth.masks)
        real.append(canvas)
        made += [made_canvas(strips, rng) for _ in range(8)]
    return real, made


def train(real: list[Canvas], made: list[Canvas], steps: int, path: Path) -> None:
    torch.manual_seed(0)
    rng = np.random.default_rng(1)
    network = Network().to(memory_format=torch.channels_last)
    kernels = [network.convolutions[name].weight for name in list(LAYERS)[1:-1]]
    others = [each for each in network.parameters() if all(each is not k for k in kernels)]
    adam, speeds = torch.optim.Adam(others, fused=True), [torch.zeros_like(k) for k in kernels]
    spots = np.array([len(canvas.spots) for canvas in real])
    mean = 0.0
    for step in range(1, steps + 1):
        chosen = [real[i] for i in rng.choice(len(real), BATCH // 2, p=spots / spots.sum())]
        chosen += [made[i] for i in rng.choice(len(made), BATCH // 2)]
        stains, targets = map(np.stack, zip(*(patch(each, rng) for each in chosen), strict=True))
        stains = torch.from_numpy(stains[..., None]).permute(0, 3, 1, 2)
        targets = torch.from_numpy(targets).contiguous(memory_format=torch.channels_last)
        network.zero_grad()
        (loss := loss_of(connect(network.layer, stains), targets)).backward()
        rate = min(step / 30, 1, 1.5 * (1 - step / steps) + 0.01)
        adam.param_groups[0]["lr"] = 0.006 * rate
        adam.step()
        with torch.no_grad():
            for kernel, speed in zip(kernels, speeds, strict=True):
                speed.lerp_(kernel.grad, 0.08)
                kernel.mul_(1 - 6e-4 * rate)
                kernel.sub_(orthogonal(kernel.grad.lerp(speed, 0.92)), alpha=0.015 * rate)
        mean += loss.item() / 200
        if step % 200 == 0 or step == steps:
            print(f"step {step}: loss {mean:.4f}, {time.process_time():.0f} CPU-s", flush=True)
            mean = 0.0
            network.save(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("passau", "truth", "network"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--steps", type=int, default=6000)
    arguments = parser.parse_args()
    real, made = canvases(arguments.passau, arguments.truth, np.random.default_rng(0))
    train(real, made, arguments.steps, arguments.network)


if __name__ == "__main__":
    main()
