"""Ops from outside ATen, and ways of computing that models take from libraries."""

import torch
import torch.ao.quantization.fx._decomposed
import torchvision
from pytorch.eager import check


def test_torchvisions_ops():
    weights = torch.randn(4, 1, 2, 2)

    def detect(images, corners, scores):
        torch._check(images.shape[1] == 2)
        boxes = torch.cat([corners, corners + 3], 1)
        kept = torchvision.ops.nms(boxes, scores, 0.3)
        offsets = images[:, :1, 1:, 1:].expand(1, 8, -1, -1)
        return (
            kept,
            torchvision.ops.roi_align(images, [boxes], (2, 3), 0.9, aligned=True),
            torchvision.ops.deform_conv2d(images, offsets, weights),
        )

    sizes = [(8, 6), (11, 17)]
    check(
        detect,
        *[(torch.randn(1, 2, s, s + 1), torch.rand(n, 2) * 5, torch.rand(n)) for s, n in sizes],
    )


def test_quantization_on_plain_tensors():
    ops = torch.ops.quantized_decomposed
    channels = (torch.tensor([0.1, 0.03, 0.2]), torch.tensor([0, 3, -2]), 1, -100, 127, torch.int8)

    def quantize(x):
        codes = ops.quantize_per_tensor(x, 0.01, 120, 0, 255, torch.uint8)
        x = ops.dequantize_per_tensor(codes, 0.01, 120, 0, 255, torch.uint8)
        return codes, ops.dequantize_per_channel(ops.quantize_per_channel(x, *channels), *channels)

    check(quantize, (torch.randn(4, 3),), (torch.randn(9, 3),))


def test_rotary_embedding_by_complex_numbers():
    turns = torch.polar(torch.ones(16, 2), torch.randn(16, 2))

    def rotate(x):
        pairs = torch.view_as_complex(x.reshape(*x.shape[:-1], 2, 2))
        return torch.view_as_real(pairs * turns[: x.shape[1]]).flatten(2)

    check(rotate, (torch.randn(2, 5, 4),), (torch.randn(3, 9, 4),))


def test_a_recurrent_layer_keeps_its_length_dynamic():
    layer = torch.nn.GRU(3, 4, batch_first=True, bidirectional=True)
    check(layer, (torch.randn(2, 5, 3),), (torch.randn(3, 8, 3),))


def test_spectrograms_and_their_inverse():
    window = torch.hann_window(60)

    def transform(x):
        torch._check(x.shape[1] == 360)
        spectra = torch.stft(x, 60, 15, window=window, return_complex=True)
        halved = torch.fft.irfft(torch.fft.rfft(x, norm="ortho") / 2, norm="ortho")
        return spectra.abs(), torch.istft(spectra, 60, 15, window=window), halved

    check(transform, (torch.randn(2, 360),), (torch.randn(5, 360),))
