"""The built-in models. To add a family, add a line to `FAMILIES`."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

Settings = dict[str, Any]
Library = Literal["transformers", "timm", "torchvision", "torch", "tensorflow"]
Task = Literal[
    "decoder",
    "cached-decoder",
    "encoder",
    "question-answering",
    "text-to-text",
    "speech-to-text",
    "waveform",
    "image",
    "image-of-any-size",
    "detection",
]
Variant = Literal["fp16", "dynamic-int8", "qdq"]


@dataclass(frozen=True)
class Family:
    name: str
    library: Library
    architecture: str
    """A `model_type` of transformers, or the name of a model in another library."""
    task: Task
    tiny: Settings | None
    """What differs from the library's defaults. None if there is only the full size."""
    full: Settings = field(default_factory=dict)
    variant: Variant | None = None


def _transformer(
    name: str,
    task: Task,
    tiny: Settings,
    full: Settings | None = None,
    architecture: str | None = None,
    **both: Any,
) -> Family:
    kind = architecture or name.replace("-", "_")
    return Family(name, "transformers", kind, task, tiny | both, (full or {}) | both)


def _sizes(width: int, layers: int, heads: int, **more: Any) -> Settings:
    return {"hidden_size": width, "num_hidden_layers": layers, "num_attention_heads": heads} | more


def _both_halves(width: int, layers: int, heads: int, inner: int, **more: Any) -> Settings:
    half = {"layers": layers, "attention_heads": heads, "ffn_dim": inner}
    sides = ("encoder", "decoder")
    return (
        {"d_model": width} | {f"{side}_{key}": half[key] for side in sides for key in half} | more
    )


# The default special tokens lie outside a tiny vocabulary.
WORDS = {"vocab_size": 99, "pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2}
TEXT = _sizes(32, 2, 4, **WORDS)
WIDER = TEXT | {"intermediate_size": 40}
GROUPED = WIDER | {"num_key_value_heads": 2}
# A layer on each side is two layers in all.
HALVES = _both_halves(32, 1, 4, 40, decoder_start_token_id=2, **WORDS)
T5 = {"d_model": 32, "d_kv": 8, "d_ff": 40, "num_layers": 1, "num_heads": 4, **WORDS}
PATCHES = _sizes(32, 2, 4, intermediate_size=40, image_size=32, patch_size=8)
ROBERTA = {"model_type": "roberta", "vocab_size": 50265, "max_position_embeddings": 514}
AS_DECODER = {"is_decoder": True, "add_cross_attention": True}
TINY_ROBERTA = ROBERTA | WIDER | {"num_hidden_layers": 1}
TINY_RESNET = {
    "model_type": "resnet",
    "embedding_size": 8,
    "hidden_sizes": [16, 32],
    "depths": [1, 1],
    "out_features": ["stage2"],
}

# fmt: off
DECODERS = [
    _transformer("gpt2", "decoder", TEXT),
    _transformer("gpt-neo", "decoder",
        TEXT | {"num_layers": 2, "attention_types": [[["global", "local"], 1]], "window_size": 8},
        _sizes(768, 12, 12, num_layers=12, attention_types=[[["global", "local"], 6]])),
    _transformer("gpt-neox", "decoder", WIDER,
        _sizes(512, 6, 8, intermediate_size=2048, vocab_size=50304)),
    _transformer("opt", "decoder", TEXT | {"ffn_dim": 40}),
    _transformer("llama", "decoder", GROUPED,
        _sizes(576, 30, 9, intermediate_size=1536, num_key_value_heads=3, vocab_size=49152,
               tie_word_embeddings=True)),
    _transformer("mistral", "decoder", GROUPED | {"sliding_window": 8}),
    _transformer("gemma", "decoder", WIDER | {"num_key_value_heads": 1, "head_dim": 16},
        _sizes(2048, 18, 8, intermediate_size=16384, num_key_value_heads=1)),
    _transformer("qwen2", "decoder", GROUPED,
        _sizes(896, 24, 14, intermediate_size=4864, num_key_value_heads=2,
               tie_word_embeddings=True)),
    _transformer("phi", "decoder", WIDER),
    _transformer("falcon-alibi", "decoder", TEXT, _sizes(2048, 24, 32, vocab_size=50304), "falcon",
        alibi=True, multi_query=False, parallel_attn=False, bias=True),
    _transformer("bloom", "decoder", TEXT, _sizes(1024, 24, 16)),
]

BERT = _transformer("bert-qa", "question-answering", WIDER, architecture="bert")
RESNET = Family("eca-resnet", "timm", "ecaresnet26t", "image-of-any-size",
    {"layers": (1,) * 4, "channels": (8, 8, 16, 16), "stem_width": 16, "num_classes": 10})

FAMILIES = [
    *DECODERS,
    *(replace(each, name=f"{each.name}-cache", task="cached-decoder") for each in DECODERS),

    _transformer("t5", "text-to-text", T5),
    _transformer("longt5", "text-to-text", T5 | {"local_radius": 3, "global_block_size": 4},
        {"d_model": 768, "num_layers": 12, "num_heads": 12},
        encoder_attention_type="transient-global", feed_forward_proj="gated-gelu"),
    _transformer("bart", "text-to-text", HALVES),
    _transformer("marian", "text-to-text", HALVES, _both_halves(512, 6, 8, 2048),
        activation_function="swish", scale_embedding=True),
    _transformer("pegasus", "text-to-text", HALVES,
        _both_halves(1024, 16, 16, 4096, vocab_size=96103)),
    _transformer("roberta-encoder-decoder", "text-to-text",
        {"encoder": TINY_ROBERTA, "decoder": TINY_ROBERTA | AS_DECODER},
        {"encoder": ROBERTA, "decoder": ROBERTA | AS_DECODER}, "encoder-decoder"),

    BERT,
    _transformer("distilbert", "encoder", TEXT | {"hidden_dim": 40}),
    _transformer("deberta", "encoder", WIDER | {"position_buckets": 8},
        _sizes(768, 12, 12, intermediate_size=3072, position_buckets=256), "deberta-v2",
        relative_attention=True, pos_att_type=["p2c", "c2p"], position_biased_input=False,
        norm_rel_ebd="layer_norm", share_att_key=True),

    _transformer("whisper", "speech-to-text",
        HALVES | {"num_mel_bins": 8, "max_source_positions": 30, "begin_suppress_tokens": None}),
    _transformer("speech2text", "speech-to-text",
        HALVES | {"input_feat_per_channel": 8, "conv_channels": 32}, architecture="speech_to_text"),
    _transformer("wav2vec2", "waveform",
        WIDER | {"conv_dim": (16,) * 3, "conv_stride": (5, 4, 4), "conv_kernel": (10, 3, 3),
                 "num_conv_pos_embeddings": 16, "num_conv_pos_embedding_groups": 2}),

    _transformer("vit", "image", PATCHES),
    Family("deit-distilled", "timm", "deit_tiny_distilled_patch16_224", "image",
        {"img_size": 48, "embed_dim": 24, "depth": 2, "num_classes": 10}),
    _transformer("beit", "image", PATCHES, use_relative_position_bias=True),
    Family("levit", "timm", "levit_128s", "image",
        {"img_size": 64, "embed_dim": (32, 48), "key_dim": 8, "num_heads": (2, 3), "depth": (1, 1),
         "num_classes": 10}),
    Family("maxvit-rmlp", "timm", "maxvit_rmlp_pico_rw_256", "image",
        {"img_size": 64, "embed_dim": (32,), "depths": (1,), "block_type": ("M",),
         "stem_width": (8, 16), "num_classes": 10}),
    Family("swinv2", "timm", "swinv2_tiny_window8_256", "image",
        {"img_size": 32, "window_size": 4, "embed_dim": 16, "depths": (2, 1), "num_heads": (2, 4),
         "num_classes": 10}),
    _transformer("convnext", "image-of-any-size",
        {"num_stages": 2, "hidden_sizes": [16, 32], "depths": [1, 1], "image_size": 32}),
    RESNET,
    Family("mobilenetv3", "timm", "mobilenetv3_small_100", "image-of-any-size",
        {"model_name": "mobilenetv3_small_050", "depth_multiplier": 0.1, "num_classes": 10}),
    Family("efficientnet", "timm", "efficientnet_b0", "image-of-any-size",
        {"model_name": "test_efficientnet", "num_classes": 10}),
    _transformer("detr", "detection",
        _both_halves(32, 1, 4, 40, num_queries=6, backbone_config=TINY_RESNET)),
    Family("faster-rcnn", "torchvision", "fasterrcnn_mobilenet_v3_large_320_fpn", "detection",
        # Untrained, it gives low scores, and would find no box at the usual threshold.
        {"width": 16}, {"box_score_thresh": 0.0, "box_detections_per_img": 10}),
    Family("lstm-pooling", "torch", "crnn", "image-of-any-size", {"width": 32}, {"width": 256}),

    # The TorchScript exporter writes fused attention in f16 with types that do not match.
    replace(_transformer("bert-fp16", "question-answering", WIDER, architecture="bert",
        attn_implementation="eager"), variant="fp16"),
    replace(BERT, name="bert-dynamic-int8", variant="dynamic-int8"),
    replace(RESNET, name="eca-resnet-qdq", variant="qdq"),
    Family("bert-tf2onnx", "tensorflow", "bert", "encoder", None,
        {"width": 768, "layers": 12, "heads": 12, "words": 30522}),
]
# fmt: on
