"""The models, their inputs, and the rows of the speed tables."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]

# Ordinary words in the vocabulary of every model here.
TOKENS = (1000, 20000)
# With noise of unit size in its cache, SmolLM2 amplifies rounding until no two engines agree.
CACHE_SCALE = 0.1


@dataclass(frozen=True)
class Shape:
    batch: int = 1
    length: int = 0
    past: int = 0

    def __str__(self) -> str:
        text = f"{self.batch} x {self.length}" if self.length else str(self.batch)
        return f"{text} after {self.past}" if self.past else text


@dataclass(frozen=True)
class Network:
    name: str
    source: str
    """Its name on Hugging Face's hub, or in timm."""

    def inputs(self, shape: Shape) -> Arrays:
        """The same values each time, in the order of the exported graph's inputs."""
        raise NotImplementedError


def _tokens(shape: Shape) -> Arrays:
    return {
        "input_ids": np.random.default_rng(0).integers(*TOKENS, (shape.batch, shape.length)),
        "attention_mask": np.ones((shape.batch, shape.past + shape.length), np.int64),
    }


@dataclass(frozen=True)
class TextEncoder(Network):
    def inputs(self, shape: Shape) -> Arrays:
        return _tokens(shape)


@dataclass(frozen=True)
class ProgramEncoder(TextEncoder):
    """Tenon gets an exported PyTorch program, and its rivals the ONNX file of `twin`."""

    twin: str


@dataclass(frozen=True)
class PublishedEncoder(Network):
    """An ONNX file that is downloaded, not exported."""

    file: str = "onnx/model.onnx"

    def inputs(self, shape: Shape) -> Arrays:
        return _tokens(shape) | {"token_type_ids": np.zeros((shape.batch, shape.length), np.int64)}


@dataclass(frozen=True)
class QuantizedEncoder(PublishedEncoder):
    """Its activations are rounded to bytes, so the smallest difference can grow by a whole step."""

    file: str = "onnx/model_quantized.onnx"


@dataclass(frozen=True)
class SpeechEncoder(Network):
    bands: int = 80

    def inputs(self, shape: Shape) -> Arrays:
        size = (shape.batch, self.bands, shape.length)
        return {"features": np.random.default_rng(0).standard_normal(size, np.float32)}


@dataclass(frozen=True)
class ImageClassifier(Network):
    side: int = 224

    def inputs(self, shape: Shape) -> Arrays:
        size = (shape.batch, 3, self.side, self.side)
        return {"image": np.random.default_rng(0).standard_normal(size, np.float32)}


@dataclass(frozen=True)
class QuantizedClassifier(ImageClassifier):
    """Quantised by ONNX Runtime: QDQ nodes, u8 activations, and i8 weights for each channel."""


@dataclass(frozen=True)
class Decoder(Network):
    """One graph for prefill and decode, which takes and returns the whole cache."""

    layers: int
    cached_heads: int
    head_size: int = 64

    def cache_names(self, prefix: str) -> list[str]:
        parts = ("key", "value")
        return [f"{prefix}.{layer}.{part}" for layer in range(self.layers) for part in parts]

    def inputs(self, shape: Shape) -> Arrays:
        random = np.random.default_rng(1)
        positions = np.arange(shape.past, shape.past + shape.length)
        size = (shape.batch, self.cached_heads, shape.past, self.head_size)
        return {
            **_tokens(shape),
            "position_ids": np.tile(positions, (shape.batch, 1)),
            **{
                name: CACHE_SCALE * random.standard_normal(size, np.float32)
                for name in self.cache_names("past")
            },
        }


@dataclass(frozen=True)
class Seeded(Network):
    """A network with seeded weights and one input, of noise or of tokens.

    Its source is `timm`'s model, a class of `transformers`, or the entry of `kinds.BUILDERS`.
    """

    dims: tuple[int | str, ...]
    """Each name but "batch" stands for the shape's length."""
    shape: Shape = Shape()
    config: dict[str, Any] = field(default_factory=dict, hash=False)
    """What differs from the defaults of `transformers`."""
    dynamo: bool = False
    """Whether the ONNX exporter uses `torch.export`, and not TorchScript."""

    def inputs(self, shape: Shape) -> Arrays:
        if self.dims == TEXT:
            return {"input": _tokens(shape)["input_ids"]}
        sizes = {"batch": shape.batch}
        size = [sizes.get(dim, shape.length) if isinstance(dim, str) else dim for dim in self.dims]
        return {"input": np.random.default_rng(0).standard_normal(size, np.float32)}


def _image(side: int) -> tuple[int | str, ...]:
    return ("batch", 3, side, side)


def _transformer(width: int, layers: int, heads: int, inner: int, **more: Any) -> dict[str, Any]:
    sizes = {"hidden_size": width, "num_hidden_layers": layers, "intermediate_size": inner}
    return {**sizes, "num_attention_heads": heads, **more}


def _kind(name: str, dims: tuple[int | str, ...], shape: Shape, dynamo: bool = False) -> Seeded:
    return Seeded(name, name, dims, shape, dynamo=dynamo)


TEXT = ("batch", "seq")
ANY_IMAGE = ("batch", 3, "height", "width")

# A model for each kind of kernel that the headline rows lack. docs/performance.md says which.
KINDS = [
    Seeded("regnetx", "regnetx_002", _image(224), Shape(4)),
    _kind("unet", ("batch", 1, "height", "width"), Shape(1, 256)),
    _kind("unet-3d", ("batch", 1, "depth", "height", "width"), Shape(1, 40)),
    _kind("style-transfer", ANY_IMAGE, Shape(1, 160)),
    _kind("dilated-segmenter", ANY_IMAGE, Shape(1, 256)),
    _kind("shuffled-groups", _image(224), Shape(1)),
    Seeded(
        "hifigan",
        "SpeechT5HifiGan",
        ("batch", "frames", 80),
        Shape(1, 100),
        {"upsample_initial_channel": 256},
    ),
    _kind("snake-decoder", ("batch", 256, "frames"), Shape(1, 256)),
    _kind("relative-attention", ("batch", "seq", 256), Shape(1, 384)),
    _kind("nearest-neighbours", ("batch", "points", 16), Shape(1, 2048)),
    _kind("nms", ("boxes", 5), Shape(1, 4000)),
    _kind("spectrogram", ("batch", "frames", 400), Shape(1, 1000), dynamo=True),
    Seeded(
        "gpt-neox",
        "GPTNeoXModel",
        TEXT,
        Shape(1, 2048),
        _transformer(256, 2, 4, 1024, use_cache=False),
        dynamo=True,
    ),
    _kind("lstm-tagger", ("batch", "seq", 256), Shape(8, 64)),
]
# Public architectures that stand for those that Tenon was not tuned on.
UNSEEN = [
    Seeded("convnext", "convnext_tiny", _image(224)),
    Seeded("efficientnet", "efficientnet_b0", _image(224), dynamo=True),
    Seeded("densenet", "densenet121", _image(224)),
    Seeded("inception", "inception_v3", _image(299)),
    Seeded("mobilevit", "mobilevit_s", _image(256)),
    Seeded("mlp-mixer", "mixer_s16_224", _image(224), dynamo=True),
    Seeded("segformer", "SegformerForSemanticSegmentation", ANY_IMAGE, Shape(1, 256)),
    Seeded(
        "yolos",
        "YolosForObjectDetection",
        _image(320),
        config=_transformer(192, 12, 3, 768, num_labels=91, use_mid_position_embeddings=False),
    ),
    Seeded("wav2vec2", "Wav2Vec2ForCTC", ("batch", "samples"), Shape(1, 16000)),
    Seeded("t5-encoder", "T5EncoderModel", TEXT, Shape(1, 256)),
    Seeded("clip-text", "CLIPTextModel", TEXT, Shape(2, 77)),
    Seeded("albert", "AlbertModel", TEXT, Shape(1, 64), _transformer(768, 12, 12, 3072)),
    Seeded(
        "modernbert",
        "ModernBertModel",
        TEXT,
        Shape(1, 384),
        _transformer(384, 10, 6, 576),
        dynamo=True,
    ),
]
# Queries, keys and values in one tensor, for the study of attention.
ATTENTIONS = [
    _kind(name, (3, "batch", 8, "seq", 64), Shape(1, 8192))
    for name in ("unmasked-attention", "causal-attention")
]

NETWORKS = {
    network.name: network
    for network in (
        PublishedEncoder("minilm-published", "Xenova/all-MiniLM-L6-v2"),
        QuantizedEncoder("minilm-int8", "Xenova/all-MiniLM-L6-v2"),
        TextEncoder("minilm", "sentence-transformers/all-MiniLM-L6-v2"),
        TextEncoder("bert", "google-bert/bert-base-uncased"),
        ProgramEncoder("bert-pt2", "google-bert/bert-base-uncased", twin="bert"),
        SpeechEncoder("whisper-encoder", "openai/whisper-tiny"),
        ImageClassifier("deit", "deit_small_patch16_224"),
        ImageClassifier("swinv2", "swinv2_tiny_window8_256", side=256),
        ImageClassifier("levit", "levit_128"),
        ImageClassifier("resnet50", "resnet50.a1_in1k"),
        ImageClassifier("resnet18", "resnet18.a1_in1k"),
        ImageClassifier("mobilenetv3", "mobilenetv3_large_100"),
        QuantizedClassifier("resnet50-int8", "resnet50.a1_in1k"),
        QuantizedClassifier("mobilenetv2-int8", "mobilenetv2_100"),
        Decoder("gpt2", "openai-community/gpt2", layers=12, cached_heads=12),
        Decoder("smollm2", "HuggingFaceTB/SmolLM2-135M-Instruct", layers=30, cached_heads=3),
        *KINDS,
        *UNSEEN,
        *ATTENTIONS,
    )
}


def is_quantized(network: str) -> bool:
    return isinstance(NETWORKS[network], QuantizedEncoder | QuantizedClassifier)


@dataclass(frozen=True)
class Row:
    network: str
    shape: Shape

    @property
    def name(self) -> str:
        return f"{self.network}/{str(self.shape).replace(' x ', 'x').replace(' after ', '+')}"

    @property
    def is_quantized(self) -> bool:
        return is_quantized(self.network)


# Encoders and vision models in fp32, over which the mean is taken.
HEADLINE_ROWS = [
    Row("minilm", Shape(1, 16)),
    Row("minilm", Shape(8, 128)),
    Row("bert", Shape(1, 128)),
    Row("whisper-encoder", Shape(1, 3000)),
    *(
        Row(name, Shape(1))
        for name in ("deit", "swinv2", "levit", "resnet50", "resnet18", "mobilenetv3")
    ),
]
# The same for `--precision 16`.
ROUNDED_ROWS = [*HEADLINE_ROWS, Row("gpt2", Shape(1, 128)), Row("smollm2", Shape(1, 128))]
KIND_ROWS = [Row(network.name, network.shape) for network in KINDS]
UNSEEN_ROWS = [Row(network.name, network.shape) for network in UNSEEN]
ROWS = [
    *HEADLINE_ROWS,
    Row("bert-pt2", Shape(1, 128)),
    Row("minilm-int8", Shape(1, 16)),
    Row("minilm-int8", Shape(8, 128)),
    Row("resnet50-int8", Shape(1)),
    Row("mobilenetv2-int8", Shape(1)),
    *(
        Row(name, shape)
        for name in ("gpt2", "smollm2")
        for shape in (Shape(1, 128), Shape(1, 1, past=512))
    ),
    *KIND_ROWS,
    *UNSEEN_ROWS,
]
