"""The training loop that both convolutional networks share. Needs PyTorch."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import nn

_MUON_RATE, _ADAM_RATE, _DECAY, _MOMENTUM = 0.015, 0.005, 6e-4, 0.92
_REPORT_STEPS = 200


def unit(inputs: int, outputs: int, size=3, stride=1, dilation=1) -> nn.Sequential:
    """A normalised, rectified convolution that keeps the size, but for its stride."""
    reach = [side // 2 * dilation for side in (size if isinstance(size, tuple) else (size, size))]
    convolution = nn.Conv2d(inputs, outputs, size, stride, reach, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs, momentum=0.03), nn.ReLU(inplace=True))


class Residual(nn.Sequential):
    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return image + super().forward(image)


def optimise(
    network: nn.Module, loss_of: Callable[[], torch.Tensor], steps: int, path: Path
) -> None:
    """Go on from the weights in `path`, if any, and keep them there. `loss_of` takes a new batch.

    The inner kernels take Muon's steps (Jordan et al., 2024), and the rest Adam's.
    """
    if path.exists():
        network.load_state_dict(torch.load(path, weights_only=True))
    network.to(memory_format=torch.channels_last).train()
    kernels = [each[0].weight for each in network.modules() if type(each) is nn.Sequential]
    kernels = [kernel for kernel in kernels if kernel.shape[1] > 3]
    others = [each for each in network.parameters() if all(each is not k for k in kernels)]
    adam, speeds = torch.optim.Adam(others), [torch.zeros_like(kernel) for kernel in kernels]
    mean = 0.0
    for step in range(1, steps + 1):
        network.zero_grad()
        (loss := loss_of()).backward()
        rate = min(step / 30, 1, 1.3 * (1 - step / steps) + 0.01)
        adam.param_groups[0]["lr"] = _ADAM_RATE * rate
        adam.step()
        with torch.no_grad():
            for kernel, speed in zip(kernels, speeds, strict=True):
                speed.lerp_(kernel.grad, 1 - _MOMENTUM)
                kernel.mul_(1 - _DECAY * rate)
                kernel.sub_(
                    _orthogonal(kernel.grad.lerp(speed, _MOMENTUM)), alpha=_MUON_RATE * rate
                )
        mean += loss.item() / _REPORT_STEPS
        if step % _REPORT_STEPS == 0 or step == steps:
            print(f"step {step}: loss {mean:.4f}, {time.process_time():.0f} CPU-s", flush=True)
            mean = 0.0
            torch.save(network.state_dict(), path)


def export(
    network: nn.Module, inputs: dict[str, tuple[torch.Tensor, list[int]]], path: Path
) -> None:
    """Write ONNX. `inputs` has, by name, an example and the axes whose size may vary."""
    torch.onnx.export(
        network.eval().to(memory_format=torch.contiguous_format),
        tuple(example for example, _ in inputs.values()),
        path,
        input_names=list(inputs),
        dynamic_axes={
            name: {axis: f"size{axis}" for axis in axes} for name, (_, axes) in inputs.items()
        },
        opset_version=17,
        dynamo=False,
    )


def _orthogonal(step: torch.Tensor) -> torch.Tensor:
    """About the nearest orthogonal matrix, by Newton and Schulz's iteration."""
    matrix = step.flatten(1) / (step.norm() + 1e-9)
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix.view(step.shape)


def training_arguments(description: str | None) -> argparse.Namespace:
    """The `data` and `work` folders and the `steps` that every network's recipe takes."""
    parser = argparse.ArgumentParser(description=description)
    for name, kind in (("data", Path), ("work", Path), ("steps", int)):
        parser.add_argument(name, type=kind)
    return parser.parse_args()
