"""A trained convolutional network, run by ONNX Runtime."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np


@dataclass(frozen=True)
class ConvNet:
    """Holds only the ONNX file's bytes, so it can be sent to another process."""

    onnx: bytes = field(repr=False)

    def __call__(self, **inputs: np.ndarray) -> list[np.ndarray]:
        """The outputs for these named inputs. Raises ValueError if the file does not fit them."""
        arrays = {name: np.ascontiguousarray(each, np.float32) for name, each in inputs.items()}
        try:
            return _session(self.onnx).run(None, arrays)
        except Exception as error:  # the runtime's errors share no narrower base
            raise ValueError(error) from None


@lru_cache(8)
def _session(onnx: bytes) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # the engine shares out whole cells
    options.enable_cpu_mem_arena = False  # it would keep the largest picture's memory
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(onnx, options, providers=["CPUExecutionProvider"])
