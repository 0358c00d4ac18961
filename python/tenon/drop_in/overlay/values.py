"""Gives Tenon's results as ONNX Runtime's `OrtValue`, which its own sessions accept too."""

from typing import Any

import numpy as np
import onnxruntime

from tenon.drop_in import values
from tenon.support.arrays import Array


class OrtValue(onnxruntime.OrtValue):  # type: ignore[misc]
    def numpy(self) -> Array:
        """ONNX Runtime would copy memory that it does not own."""
        array: Array = self._numpy_obj
        return array


def wrapped(result: Any) -> Any:
    # ONNX Runtime has no way to wrap a sequence, or an array of one of the extended types.
    if isinstance(result, np.ndarray) and result.dtype.isbuiltin == 1:
        return OrtValue.ortvalue_from_numpy(result)
    return values.OrtValue(result)
