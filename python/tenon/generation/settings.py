"""The settings of a call: a generation config, with the caller's arguments over it.

The names and their meanings are those of transformers, where it has the setting.
"""

import json
import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from tenon.errors import OptionError

DEFAULT_NEW_TOKENS = 64
# transformers samples from this many tokens, unless a config says otherwise.
DEFAULT_TOP_K = 50
# Enough rows for products to run at their peak. It is llama.cpp's default too.
DEFAULT_CHUNK = 512

# These would change the tokens. Each is refused, unless it has the value here or is None.
UNSUPPORTED = {
    "compression_ratio_threshold": None,
    "constraints": None,
    "dola_layers": None,
    "force_words_ids": None,
    "guidance_scale": 1,
    "is_assistant": False,
    "logprob_threshold": None,
    "no_speech_threshold": None,
    "num_beam_groups": 1,
    "num_return_sequences": 1,
    "penalty_alpha": 0,
    "return_timestamps": False,
    "stop_strings": None,
    "token_healing": False,
    "watermarking_config": None,
}
# These affect only speed, transformers' extra outputs, or its default prompt.
IRRELEVANT = frozenset(
    """
    assistant_confidence_threshold assistant_early_exit assistant_ensemble_weight
    assistant_lookbehind bos_token_id cache_config cache_implementation compile_config
    continuous_batching_config decoder_start_token_id disable_compile diversity_penalty low_memory
    max_cache_len max_matching_ngram_size num_assistant_tokens num_assistant_tokens_schedule
    output_attentions output_hidden_states output_logits output_scores pad_token_id
    prompt_lookup_num_tokens return_dict_in_generate speculation_type
    target_lookbehind transformers_version use_cache use_mtp
    """.split()  # noqa: SIM905
)

Reader = Callable[[Any], Any]


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _tokens(given: Any) -> list[int]:
    values = _plain(given)
    is_several = isinstance(values, Iterable) and not isinstance(values, (str, bytes))
    return [operator.index(token) for token in (values if is_several else [values])]


def _words(given: Any) -> list[tuple[int, ...]]:
    words = [tuple(map(operator.index, word)) for word in given]
    if not all(words):
        raise ValueError
    return words


def _biases(given: Any) -> dict[tuple[int, ...], float]:
    pairs = list(given.items() if isinstance(given, Mapping) else given)
    return dict(zip(_words(word for word, _ in pairs), (float(b) for _, b in pairs), strict=True))


def _forced(given: Any) -> dict[int, int]:
    return {operator.index(at): operator.index(token) for at, token in given if token is not None}


def _decay(given: Any) -> tuple[int, float]:
    start, factor = given
    return operator.index(start), float(factor)


def _within(kind: Reader, holds: Callable[[Any], bool]) -> Reader:
    def read(given: Any) -> Any:
        if isinstance(given, str) or not holds(value := kind(given)):
            raise ValueError
        return value

    return read


def _stopping(given: Any) -> bool | str:
    return "never" if given == "never" else bool(operator.index(given))


def _top_count(given: Any) -> int | None:
    if isinstance(given, bool):
        return 0 if given else None
    if (count := operator.index(given)) < 0:
        raise ValueError
    return count


TOKENS = _tokens, "an integer or several; a tokenizer turns text into them"
COUNT = _within(operator.index, lambda value: value >= 0), "an integer that is not negative"
NATURAL = _within(operator.index, lambda value: value >= 1), "an integer, and at least 1"
POSITIVE = _within(float, lambda value: 0 < value < math.inf), "a positive number"
NOT_NEGATIVE = _within(float, lambda value: 0 <= value < math.inf), "0 or a positive number"
SHARE = _within(float, lambda value: 0 < value <= 1), "above 0 and at most 1"
CUTOFF = _within(float, lambda value: 0 <= value <= 1), "from 0 to 1"
FINITE = _within(float, math.isfinite), "a number"
WORDS = _words, "lists of tokens"
SWITCH = _within(bool, lambda _: True), "True or False"


def _setting(kind: tuple[Reader, str], default: Any = None) -> Any:
    return field(default=default, metadata={"kind": kind})


@dataclass(frozen=True)
class Settings:
    max_new_tokens: int | None = _setting(COUNT)
    max_length: int | None = _setting(COUNT)
    max_time: float | None = _setting(NOT_NEGATIVE)
    min_new_tokens: int | None = _setting(COUNT)
    min_length: int = _setting(COUNT, 0)
    eos_token_id: Sequence[int] = _setting(TOKENS, ())
    stop_sequences: Sequence[tuple[int, ...]] = _setting(WORDS, ())
    logprobs: int | None = _setting((_top_count, "True, or a number of tokens"))
    prefill_chunk_size: int = _setting(NATURAL, DEFAULT_CHUNK)

    sequence_bias: Mapping[tuple[int, ...], float] | None = _setting(
        (_biases, "pairs of a list of tokens and a number")
    )
    encoder_repetition_penalty: float = _setting(POSITIVE, 1)
    repetition_penalty: float = _setting(POSITIVE, 1)
    presence_penalty: float = _setting(FINITE, 0)
    frequency_penalty: float = _setting(FINITE, 0)
    no_repeat_ngram_size: int = _setting(COUNT, 0)
    encoder_no_repeat_ngram_size: int = _setting(COUNT, 0)
    bad_words_ids: Sequence[tuple[int, ...]] = _setting(WORDS, ())
    forced_bos_token_id: Sequence[int] = _setting(TOKENS, ())
    forced_eos_token_id: Sequence[int] = _setting(TOKENS, ())
    forced_decoder_ids: Mapping[int, int] | None = _setting(
        (_forced, "pairs of a position and a token")
    )
    remove_invalid_values: bool = _setting(SWITCH, False)
    exponential_decay_length_penalty: tuple[int, float] | None = _setting(
        (_decay, "a length and a factor")
    )
    suppress_tokens: Sequence[int] = _setting(TOKENS, ())
    begin_suppress_tokens: Sequence[int] = _setting(TOKENS, ())
    renormalize_logits: bool = _setting(SWITCH, False)

    do_sample: bool = _setting(SWITCH, False)
    temperature: float = _setting(NOT_NEGATIVE, 1)
    top_h: float | None = _setting(SHARE)
    top_k: int | None = _setting(NATURAL)
    top_p: float = _setting(SHARE, 1)
    min_p: float = _setting(CUTOFF, 0)
    typical_p: float = _setting(SHARE, 1)
    epsilon_cutoff: float = _setting(CUTOFF, 0)
    eta_cutoff: float = _setting(CUTOFF, 0)

    num_beams: int = _setting(NATURAL, 1)
    length_penalty: float = _setting(FINITE, 1)
    early_stopping: bool | str = _setting((_stopping, "True, False or 'never'"), False)

    def new_tokens_after(self, length: int) -> int:
        """The maximum number of new tokens for a row of `length` tokens."""
        if self.max_new_tokens is not None:
            return self.max_new_tokens
        if self.max_length is None:
            return DEFAULT_NEW_TOKENS
        if length >= self.max_length:
            raise OptionError(
                f"max_length is {self.max_length}, and the text has {length} tokens already; "
                "give max_new_tokens"
            )
        return self.max_length - length

    def end_of(self, tokens: Sequence[int]) -> str | None:
        """Why a row ends with these new tokens, whatever their number, or None."""
        if tokens[-1] in self.eos_token_id:
            return "end_token"
        is_stopped = any(tuple(tokens[-len(stop) :]) == stop for stop in self.stop_sequences)
        return "stop_sequence" if is_stopped else None


KINDS = {each.name: each.metadata["kind"] for each in fields(Settings)}
SAMPLING = {
    "temperature",
    "top_h",
    "top_k",
    "top_p",
    "min_p",
    "typical_p",
    "epsilon_cutoff",
    "eta_cutoff",
}
# Tenon's own names for two of them.
ALIASES = {"end_tokens": "eos_token_id", "banned_tokens": "suppress_tokens"}
# For these arguments None is the default, and does not drop the setting.
NAMED = {"max_new_tokens", "temperature", "top_k", "top_p", "seed", *ALIASES}


def options_of(arguments: Mapping[str, Any], **more: Any) -> dict[str, Any]:
    given = {**arguments, **more}.items()
    return {name: value for name, value in given if value is not None or name not in NAMED}


def config_for(notes: Mapping[str, Any], given: Any) -> dict[str, Any]:
    """The caller's generation config, or else the one in a decoder's notes."""
    return dict(notes.get("config", {})) if given is None else read_config(given)


def read_config(config: Any) -> dict[str, Any]:
    """The settings of a dict or a `GenerationConfig` that affect the tokens, as JSON values.

    Like transformers, it skips a model's custom entries. It keeps a field of `GenerationConfig`
    that this file does not know, so that the field is refused later.
    """
    if not isinstance(config, Mapping) and not hasattr(config, "to_dict"):
        raise OptionError(
            f"generation_config must be a dict or a GenerationConfig, not {type(config).__name__}"
        )
    known = KINDS.keys() | UNSUPPORTED.keys()
    if not isinstance(config, Mapping):
        known |= {name for name in vars(type(config)()) if name[0] != "_"} - IRRELEVANT
        config = vars(config)
    read = {}
    for name, value in config.items():
        if name in KINDS and value is not None:
            plain = list(value.items()) if isinstance(value, Mapping) else value
            read[name] = json.loads(json.dumps(plain, default=_tokens_or_number))
        elif name in known and value not in (None, UNSUPPORTED.get(name)):
            # This value will be refused anyway, and may not be JSON.
            read[name] = "set"
    return read


def _tokens_or_number(value: Any) -> Any:
    return _plain(value) if hasattr(value, "tolist") else list(value)


def settings_of(config: Mapping[str, Any], arguments: Mapping[str, Any]) -> Settings:
    """`config` comes from `read_config`. An argument that is None drops its setting."""
    arguments = {name: value for name, value in arguments.items() if name != "seed"}
    known = KINDS.keys() | UNSUPPORTED.keys() | ALIASES.keys() | IRRELEVANT | config.keys()
    if unknown := [name for name in arguments if name not in known]:
        raise TypeError(f"generate() got an unexpected keyword argument '{unknown[0]}'")
    values = dict(config)
    if values.get("do_sample") or arguments.get("do_sample"):
        values.setdefault("top_k", DEFAULT_TOP_K)
    # In configs, these mean no limit.
    if values.get("top_k") in (0, -1):
        del values["top_k"]
    if any(arguments.get(name) is not None for name in SAMPLING) and "do_sample" not in arguments:
        # Overrides the config's strategy: sample, or search greedily at temperature 0.
        values |= {"do_sample": True, "num_beams": 1}
    for length, new in (("max_length", "max_new_tokens"), ("min_length", "min_new_tokens")):
        if length in arguments:
            values.pop(new, None)
    spelled = {ALIASES.get(name, name): name for name in arguments}
    values |= {name: arguments[given] for name, given in spelled.items()}

    unused = IRRELEVANT if values.get("do_sample") else IRRELEVANT | (SAMPLING - spelled.keys())
    read = {}
    for name, value in values.items():
        if value is None or name in unused:
            continue
        title = spelled.get(name, f"the generation config's {name}")
        if name not in KINDS:
            if value != UNSUPPORTED.get(name):
                other = ", or their tokens as stop_sequences" if name == "stop_strings" else ""
                raise OptionError(
                    f"generate cannot follow {title}; give {name}=None to go without{other}"
                )
            continue
        reader, expected = KINDS[name]
        try:
            read[name] = reader(value)
        except (TypeError, ValueError):
            raise OptionError(f"{title} must be {expected}, but is {value!r}") from None
    read["do_sample"] = read.get("do_sample", False) and read.get("temperature") != 0
    if read["do_sample"] and read.get("num_beams", 1) > 1:
        raise OptionError(
            "generate cannot sample with num_beams; give num_beams=1 or do_sample=False"
        )
    return Settings(**read)
