"""Small networks that each spend their time in a kind of kernel that the headline rows lack."""

from collections.abc import Callable
from functools import partial
from typing import Any

import timm
import torch
import torchvision
from torch import nn
from torch.nn import functional


class Formula(nn.Module):  # type: ignore[misc]
    """A function of one tensor, which also gets `parts`: modules, or the shapes of weights."""

    def __init__(self, function: Callable[..., Any], *parts: Any) -> None:
        super().__init__()
        self.function = function
        self.parts = nn.ParameterList(
            torch.randn(part) if isinstance(part, tuple) else part for part in parts
        )

    def forward(self, x: Any) -> Any:
        return self.function(x, *self.parts)


def _residual(*layers: Any) -> Any:
    return Formula(lambda x, branch: x + branch(x), nn.Sequential(*layers))


def _unet(rank: int, norm: Callable[[int], Any], widths: list[int], classes: int) -> Any:
    convolution, transposed = (getattr(nn, f"{op}{rank}d") for op in ("Conv", "ConvTranspose"))

    def layer(inputs: int, outputs: int, stride: int = 1) -> Any:
        return nn.Sequential(convolution(inputs, outputs, 3, stride, 1), norm(outputs), nn.SiLU())

    def level(width: int, *deeper: int) -> Any:
        if not deeper:
            return layer(width, width)
        up = transposed(deeper[0], width, 2, 2)
        below = nn.Sequential(layer(width, deeper[0], 2), level(*deeper), up, norm(width))
        skip = Formula(lambda x, below: torch.cat([x, below(x)], 1), below)
        return nn.Sequential(layer(width, width), skip, layer(2 * width, width))

    head = convolution(widths[0], classes, 3, padding=1)
    return nn.Sequential(layer(1, widths[0]), level(*widths), head)


def _style_transfer() -> Any:
    """After Johnson, Alahi and Fei-Fei's image transformation network."""

    def layer(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> Any:
        convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, padding_mode="reflect")
        return nn.Sequential(convolution, nn.InstanceNorm2d(outputs, affine=True), nn.ReLU())

    return nn.Sequential(
        layer(3, 32, 9),
        *(layer(width, 2 * width, stride=2) for width in (32, 64)),
        *(_residual(layer(128, 128), layer(128, 128)[:2]) for _ in range(5)),
        *(nn.Sequential(nn.Upsample(scale_factor=2), layer(2 * n, n)) for n in (64, 32)),
        layer(32, 3, 9)[0],
    )


def _dilated_segmenter() -> Any:
    """A dilated ResNet-18, then convolutions whose dilation grows to the size of their input."""

    def segment(image: Any, backbone: Any, head: Any) -> Any:
        scores = head(backbone.forward_features(image))
        return functional.interpolate(scores, image.shape[2:], mode="bilinear")

    context = [
        _residual(nn.Conv2d(256, 256, 3, padding=step, dilation=step), nn.ReLU())
        for step in (2, 4, 8, 16)
    ]
    head = nn.Sequential(nn.Conv2d(512, 256, 1), *context, nn.Conv2d(256, 19, 1))
    return Formula(segment, timm.create_model("resnet18", output_stride=16), head)


def _shuffled_groups() -> Any:
    """After the first ShuffleNet: 1 x 1 convolutions in four groups, and a shuffle between."""

    def shuffle(x: Any) -> Any:
        batch, channels, height, width = x.shape
        return x.reshape(batch, 4, channels // 4, height, width).transpose(1, 2).reshape(x.shape)

    def layer(inputs: int, outputs: int, size: int, groups: int, stride: int = 1) -> Any:
        convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
        return nn.Sequential(convolution, nn.BatchNorm2d(outputs))

    def unit(inputs: int, outputs: int, stride: int = 1) -> list[Any]:
        inner = outputs // 4
        squeeze = [layer(inputs, inner, 1, 4), nn.ReLU(), Formula(shuffle)]
        return [*squeeze, layer(inner, inner, 3, inner, stride), layer(inner, outputs, 1, 4)]

    layers = [layer(3, 24, 3, 1, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    for inputs, width, repeats in ((24, 272, 3), (272, 544, 7), (544, 1088, 3)):
        layers += [*unit(inputs, width, 2), nn.ReLU()]
        layers += [nn.Sequential(_residual(*unit(width, width)), nn.ReLU()) for _ in range(repeats)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(1088, 1000))


def _snake_decoder() -> Any:
    """An audio codec's decoder: depthwise 1-D convolutions between Snake activations."""

    def activate(x: Any, seeds: Any) -> Any:
        frequency = 1 + seeds.abs()
        return x + torch.sin(frequency * x) ** 2 / frequency

    def snake(width: int) -> Any:
        return Formula(activate, (width, 1))

    layers = []
    for width in (128, 64, 32):
        layers += [snake(2 * width), nn.ConvTranspose1d(2 * width, width, 8, 4, 2)]
        for step in (1, 3, 9):
            along = nn.Conv1d(width, width, 7, padding=3 * step, dilation=step, groups=width)
            layers.append(_residual(snake(width), along, snake(width), nn.Conv1d(width, width, 1)))
    return nn.Sequential(*layers, snake(32), nn.Conv1d(32, 1, 7, padding=3), nn.Tanh())


def _relative_attention() -> Any:
    """After Shaw, Uszkoreit and Vaswani: each query gathers a bias for its distance to a key."""
    heads, size, reach = 4, 64, 64
    width = heads * size

    def attend(x: Any, project: Any, distances: Any, merge: Any) -> Any:
        batch, length, _ = x.shape
        query, key, value = project(x).view(batch, length, 3, heads, size).permute(2, 0, 3, 1, 4)
        positions = torch.arange(length)
        index = (positions - positions[:, None]).clamp(-reach, reach) + reach
        bias = (query @ distances).gather(3, index.expand(batch, heads, length, length))
        weights = ((query @ key.transpose(2, 3) + bias) / size**0.5).softmax(3)
        return merge((weights @ value).transpose(1, 2).reshape(batch, length, width))

    def layer() -> Any:
        parts = nn.Linear(width, 3 * width), (size, 2 * reach + 1), nn.Linear(width, width)
        mlp = nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        attention = _residual(nn.LayerNorm(width), Formula(attend, *parts))
        return nn.Sequential(attention, _residual(nn.LayerNorm(width), *mlp))

    return nn.Sequential(*(layer() for _ in range(4)))


def _nearest_neighbours(points: Any) -> Any:
    """Gives distances, since rounding may swap the indices of two that are nearly equal."""
    norms = (points * points).sum(2, keepdim=True)
    distances = norms - 2 * points @ points.transpose(1, 2) + norms.transpose(1, 2)
    return distances.topk(20, largest=False).values


def _suppress_overlaps(candidates: Any) -> Any:
    centres, sizes = 100 * candidates[:, :2], 30 + 10 * candidates[:, 2:4].abs()
    boxes, scores = torch.cat([centres - sizes, centres + sizes], 1), candidates[:, 4].abs()
    return scores[torchvision.ops.nms(boxes, scores, 0.5)]


def _spectral_filter(frames: Any, gains: Any) -> Any:
    """Frames of 25 ms at 16 kHz, whose length is not a power of two, to 80 bands."""
    # Not `rfft`, whose result OpenVINO imports with the wrong shape.
    spectrum = torch.view_as_real(torch.fft.fft(frames))
    return ((spectrum * spectrum).sum(3) @ gains.abs()).sqrt()


def _tagger() -> Any:
    lstm = Formula(lambda x, lstm: lstm(x)[0], nn.LSTM(256, 384, 2, batch_first=True))
    return nn.Sequential(lstm, nn.Linear(384, 48))


def _attention(x: Any, is_causal: bool) -> Any:
    return functional.scaled_dot_product_attention(x[0], x[1], x[2], is_causal=is_causal)


BUILDERS: dict[str, Callable[[], Any]] = {
    "unet": lambda: _unet(2, partial(nn.GroupNorm, 4), [16, 32, 64, 128], classes=2),
    "unet-3d": lambda: _unet(3, nn.BatchNorm3d, [16, 32, 64], classes=4),
    "style-transfer": _style_transfer,
    "dilated-segmenter": _dilated_segmenter,
    "shuffled-groups": _shuffled_groups,
    "snake-decoder": _snake_decoder,
    "relative-attention": _relative_attention,
    "nearest-neighbours": lambda: Formula(_nearest_neighbours),
    "nms": lambda: Formula(_suppress_overlaps),
    "spectrogram": lambda: Formula(_spectral_filter, (400, 80)),
    "lstm-tagger": _tagger,
    "causal-attention": lambda: Formula(partial(_attention, is_causal=True)),
    "unmasked-attention": lambda: Formula(partial(_attention, is_causal=False)),
}
