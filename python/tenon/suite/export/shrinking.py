"""Makes a configuration of transformers small, by the names of its fields."""

import re
from collections.abc import Iterator
from typing import Any

from transformers import PreTrainedConfig

VOCABULARY = 256
# Special tokens are renumbered from here, and inputs use the words below.
FIRST_SPECIAL = 128
HEADS = 4
PATCHES_PER_SIDE = 4

# The largest value of each field whose whole name matches.
LIMITS = {
    r"(?!.*(n_?gram|hash)).*vocab_size.*": VOCABULARY,
    r"ngram_vocab_size_base|encoder_hash_byte_group_vocab": 1000,
    r".*(intermediate_(size|dim)(_mlp)?|ffn_dim|ffn_hidden_size|mlp_dim|dim_feedforward)": 64,
    r"d_ff|dff|dim_ff|d_inner|n_inner|moe_hidden_size|.*feed_forward_(hidden_)?size": 64,
    r"(moe_)?num_(local_)?experts|n_routed_experts|zero_expert_num": 8,
    r"num_experts_per_tok(en)?|moe_k|moe_top_?k|top_k_experts|n_groups?": 2,
    r"topk_group|first_k_dense_replace|num_dense_layers|moe_layer_start_index": 1,
    r"(q|kv|o)_lora_rank": 32,
    r"max_position_embeddings|n_positions": 4096,
    r"sliding_window|mm_tokens_per_image": 4,
    r"num_queries|two_stage_num_proposals": 16,
    r"(mamba_)?d_state|ssm_state_size|state_size|mamba_chunk_size": 16,
    r"num_kv_shared_layers|num_nextn_predict_layers": 0,
    r"(attn|expert)_layer_period|hc_sinkhorn_iters|sinkhorn_iterations": 2,
    r"(attn|expert)_layer_offset": 1,
}
LAYER_COUNT = re.compile(
    r"(\w+_)?(num|n)_(hidden_|encoder_|decoder_)?layers?|(\w+coder_)?layers|depth|num_blocks"
)
LAYER_NUMBERS = re.compile(r".*(indexes|indices|idxs|layer_ids|_layers|feature_layer)")
STAGE_DEPTHS = re.compile(r"depths|num_block_repeats|stage_num_blocks|block_sizes")
# With these, the second layer is not like the first.
ALTERNATION = re.compile(
    r"first_k_dense_replace|num_dense_layers|moe_layer_start_index|.*_layer_period|.*sparse_step"
)
WIDTH = re.compile(r".*(hidden_size|hidden_dim|d_model|embed_dim|embedding_size|_dim)|n_embd|dim")
HEAD_COUNT = re.compile(r"((en|de)coder_|swa_)?(num_|n_)?(attention_)?heads?")
KEY_HEAD_COUNT = re.compile(r"(swa_)?num_(key_value|kv)_heads")
# These heads together are as wide as a multiple of the model.
MAMBA_HEAD_COUNT = re.compile(r"mamba_n_heads|n_mamba_heads")
TOKEN = re.compile(r".*(token_id|token_index|_patch_id)|pad_index")


def shrink(config: Any, narrows: bool, crops: bool) -> None:
    """Widths and image sizes are optional, since other fields may depend on them in any way."""
    parts = list(parts_of(config))
    for part in parts:
        _limit(part)
        _cut_layers(part)
        if crops:
            _crop(part)
    _renumber_tokens(parts)
    if narrows:
        _narrow(parts)


def parts_of(config: Any) -> Iterator[Any]:
    yield config
    for value in vars(config).values():
        if isinstance(value, PreTrainedConfig):
            yield from parts_of(value)


def _numbers(config: Any, pattern: re.Pattern[str]) -> dict[str, int]:
    fields = vars(config).items()
    return {name: value for name, value in fields if type(value) is int and pattern.fullmatch(name)}


def _lists(config: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(config).items() if isinstance(value, (list, tuple))}


def _limit(config: Any) -> None:
    for pattern, limit in LIMITS.items():
        for name, value in _numbers(config, re.compile(pattern)).items():
            vars(config)[name] = min(value, limit)


def _cut_layers(config: Any) -> None:
    """Keeps one layer of each kind."""
    fields, lists = vars(config), _lists(config)
    if depths := [name for name in lists if STAGE_DEPTHS.fullmatch(name)]:
        for name in depths:
            # The second block of a stage may shift its windows.
            fields[name] = [min(each, 1 if at else 2) for at, each in enumerate(lists[name])]
        return
    counts = {name: n for name, n in _numbers(config, LAYER_COUNT).items() if n > 1}
    taps = len(fields.get("_out_indices") or ())
    least = max(taps, 2 if any(_numbers(config, ALTERNATION).values()) else 1)
    most = 0
    for count in set(counts.values()):
        per_layer = {name: each for name, each in lists.items() if len(each) == count}
        kept = _one_of_each_kind(per_layer, count, least)
        fields.update({name: [each[at] for at in kept] for name, each in per_layer.items()})
        fields.update({name: len(kept) for name in counts if counts[name] == count})
        most = max(most, len(kept))
    if not most:
        return
    for name in filter(LAYER_NUMBERS.fullmatch, lists):
        if all(type(each) is int for each in fields[name]):
            fields[name] = [min(each, most - 1) for each in fields[name]]
    if taps:
        config.stage_names = config.stage_names[: most + 1]
        fields["_out_indices"] = list(range(most + 1))[-taps:]
        fields["_out_features"] = config.stage_names[-taps:]


def _one_of_each_kind(per_layer: dict[str, Any], count: int, least: int) -> list[int]:
    # A list whose entries all differ numbers the layers, and says nothing of their kinds.
    kinds = [each for each in per_layer.values() if len(set(map(repr, each))) < max(count, 3)]
    firsts = {repr([each[at] for each in kinds]): at for at in reversed(range(count))}
    kept = set(firsts.values())
    spare = [at for at in range(count) if at not in kept]
    return sorted([*kept, *spare[: max(least - len(kept), 0)]])


def _crop(config: Any) -> None:
    fields = vars(config)
    size, patch = fields.get("image_size"), fields.get("patch_size")
    if type(size) is int and type(patch) is int and "depths" not in fields:
        fields["image_size"] = min(size, PATCHES_PER_SIDE * patch)


def _renumber_tokens(parts: list[Any]) -> None:
    numbers: dict[int, int] = {}
    for part in parts:
        for name, value in _numbers(part, TOKEN).items():
            if value >= VOCABULARY or name.startswith(("image", "audio", "video")):
                vars(part)[name] = numbers.setdefault(value, FIRST_SPECIAL + len(numbers))


def _narrow(parts: list[Any]) -> None:
    """Drops heads and keeps their size, on which rotary embeddings depend.

    Widths that were equal stay equal, so that the parts still fit each other.
    """
    widths: dict[int, int] = {}
    for part in parts:
        fields = vars(part)
        names = ("hidden_size", "d_model", "n_embd", "embed_dim", "dim")
        width = next((fields[name] for name in names if type(fields.get(name)) is int), 0)
        heads = _numbers(part, HEAD_COUNT)
        most = max(heads.values(), default=0)
        if width and most > HEADS:
            size = width // most if width % most == 0 else 64
            widths.setdefault(width, HEADS * size)
            if fields.get("head_dim", size) is None:
                fields["head_dim"] = size
            for name, value in _numbers(part, KEY_HEAD_COUNT).items():
                fields[name] = HEADS if value == most else min(value, HEADS // 2)
            fields.update(dict.fromkeys(heads, HEADS))
            for name, value in _numbers(part, MAMBA_HEAD_COUNT).items():
                fields[name] = value * widths[width] // width
    for part in parts:
        for name, value in _numbers(part, WIDTH).items():
            if "head" not in name:
                vars(part)[name] = widths.get(value, value)
