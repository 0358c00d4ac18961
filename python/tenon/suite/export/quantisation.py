"""Quantises an ONNX file in place, with ONNX Runtime's tools."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from types import SimpleNamespace

from onnxruntime import quantization

from tenon.support.arrays import Array

# With weights of 7 bits, no sum saturates in ONNX Runtime's kernels for CPUs without VNNI.
OPTIONS = {"weight_type": quantization.QuantType.QInt8, "reduce_range": True}


def quantise_dynamically(file: Path) -> None:
    quantization.quantize_dynamic(file, file, **OPTIONS)


def quantise_statically(file: Path, calibration: Iterable[Mapping[str, Array]]) -> None:
    remaining = iter(calibration)
    quantization.quantize_static(
        file,
        file,
        SimpleNamespace(get_next=lambda: next(remaining, None)),
        quant_format=quantization.QuantFormat.QDQ,
        activation_type=quantization.QuantType.QUInt8,
        per_channel=True,
        **OPTIONS,
    )
