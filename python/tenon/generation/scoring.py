"""Logits processors, such as penalties and bans, in the order that transformers applies them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tenon.errors import OptionError
from tenon.generation.settings import Settings
from tenon.support.arrays import Array


@dataclass(frozen=True)
class Span:
    """Where the new tokens of a row lie."""

    source: Array | None
    """The encoder's tokens or, without an encoder, the text before the new ones."""
    start: int
    """The length before the new tokens."""
    count: int
    """The maximum number of new tokens."""


class Biases:
    """Sequence biases: each applies to a sequence's last token once the others were generated."""

    def __init__(self, name: str, biases: Mapping[tuple[int, ...], float]) -> None:
        self._name = name
        self._tokens = np.array([token for word in biases for token in word], np.int64)
        grouped = defaultdict(list)
        for word, bias in biases.items():
            grouped[word[:-1]].append((word[-1], bias))
        self._by_start = {
            start: (np.array([token for token, _ in pairs]), np.array([b for _, b in pairs], "f"))
            for start, pairs in grouped.items()
        }
        self._lengths = sorted({len(start) for start in grouped})
        self.reads_text = any(self._lengths)

    def add(self, scores: Array, text: Array) -> None:
        if self._lengths:
            _check_tokens(self._name, self._tokens, scores)
        for length in self._lengths:
            start = tuple(text[len(text) - length :].tolist())
            if length <= len(text) and start in self._by_start:
                tokens, biases = self._by_start[start]
                scores[tokens] += biases


class Scorer:
    def __init__(self, settings: Settings, are_bans_explicit: bool) -> None:
        """Tokens that the caller has banned must exist, and nothing may force them."""
        self._settings = settings
        self._ends = np.array(settings.eos_token_id, np.int64)
        self._banned = np.array(settings.suppress_tokens, np.int64)
        self._banned_first = np.array(settings.begin_suppress_tokens, np.int64)
        self._explicit = self._banned if are_bans_explicit else self._banned[:0]
        self._biases = Biases("sequence_bias", settings.sequence_bias or {})
        ends = {(token,) for token in settings.eos_token_id}
        bad = {word: -np.inf for word in settings.bad_words_ids if word not in ends}
        self._bad_words = Biases("bad_words_ids", bad)
        uses = {
            "sequence_bias": self._biases.reads_text,
            "encoder_repetition_penalty": settings.encoder_repetition_penalty != 1,
            "repetition_penalty": settings.repetition_penalty != 1,
            "no_repeat_ngram_size": settings.no_repeat_ngram_size,
            "encoder_no_repeat_ngram_size": settings.encoder_no_repeat_ngram_size,
            "bad_words_ids": self._bad_words.reads_text,
        }
        # The settings that depend on the earlier tokens, and not only on their number.
        self.readers = [name for name, is_used in uses.items() if is_used]
        self.is_idle = not any(
            (
                self.readers,
                settings.sequence_bias,
                bad,
                settings.presence_penalty or settings.frequency_penalty,
                settings.min_new_tokens or settings.min_length,
                settings.forced_bos_token_id or settings.forced_eos_token_id,
                settings.forced_decoder_ids,
                settings.remove_invalid_values,
                settings.exponential_decay_length_penalty,
                settings.suppress_tokens or settings.begin_suppress_tokens,
            )
        )

    def adjust(self, scores: Array, text: Array, span: Span) -> None:
        """Changes the `scores` for the token after `text`."""
        settings, length = self._settings, len(text)
        self._biases.add(scores, text)
        if span.source is not None:
            _penalize(scores, span.source, 1 / settings.encoder_repetition_penalty)
        _penalize(scores, text, settings.repetition_penalty)
        if settings.presence_penalty or settings.frequency_penalty:
            tokens, counts = np.unique(text[span.start :], return_counts=True)
            scores[tokens] -= settings.presence_penalty + settings.frequency_penalty * counts
        _ban_ngrams(scores, text, text, settings.no_repeat_ngram_size)
        if span.source is not None:
            _ban_ngrams(scores, text, span.source, settings.encoder_no_repeat_ngram_size)
        self._bad_words.add(scores, text)
        fewest = settings.min_new_tokens
        if length < (settings.min_length if fewest is None else span.start + fewest):
            _ban(scores, self._ends)
        if length == 1:
            self._force(scores, "forced_bos_token_id", settings.forced_bos_token_id)
        if length == span.start + span.count - 1:
            self._force(scores, "forced_eos_token_id", settings.forced_eos_token_id)
        if settings.remove_invalid_values:
            np.nan_to_num(scores, copy=False)
        if settings.exponential_decay_length_penalty:
            self._favour_ends(
                scores, length - span.start, *settings.exponential_decay_length_penalty
            )
        _check_tokens("banned_tokens", self._explicit, scores)
        _ban(scores, self._banned)
        if length == span.start + (span.start == 1 and bool(settings.forced_bos_token_id)):
            _ban(scores, self._banned_first)
        if settings.forced_decoder_ids and length in settings.forced_decoder_ids:
            self._force(scores, "forced_decoder_ids", [settings.forced_decoder_ids[length]])

    def _force(self, scores: Array, name: str, tokens: Sequence[int]) -> None:
        if allowed := [token for token in tokens if token not in self._explicit]:
            _check_tokens(name, np.array(allowed), scores)
            scores[:] = -np.inf
            scores[allowed] = 0

    def _favour_ends(self, scores: Array, count: int, start: int, factor: float) -> None:
        if count > start:
            ends = _existing(self._ends, scores)
            ends = ends[np.isfinite(scores[ends])]
            scores[ends] += np.abs(scores[ends]) * (factor ** (count - start) - 1)


def log_softmax(scores: Array) -> Array:
    with np.errstate(invalid="ignore"):
        shifted: Array = scores - scores.max(-1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(-1, keepdims=True))
    return shifted


def _check_tokens(name: str, tokens: Array, scores: Array) -> None:
    if tokens.size and not 0 <= tokens.min() <= tokens.max() < len(scores):
        raise OptionError(f"{name} must be from 0 to {len(scores) - 1}")


def _existing(tokens: Array, scores: Array) -> Array:
    existing: Array = tokens[(tokens >= 0) & (tokens < len(scores))]
    return existing


def _ban(scores: Array, tokens: Array) -> None:
    if tokens.size:
        scores[_existing(tokens, scores)] = -np.inf


def _penalize(scores: Array, tokens: Array, penalty: float) -> None:
    if penalty != 1:
        tokens = _existing(tokens, scores)
        old = scores[tokens]
        scores[tokens] = np.where(old < 0, old * penalty, old / penalty)


def _ban_ngrams(scores: Array, text: Array, seen: Array, size: int) -> None:
    """Bans each token that would complete an n-gram of `size` tokens that occurs in `seen`."""
    if size and len(seen) >= size and len(text) >= size - 1:
        ngrams = np.lib.stride_tricks.sliding_window_view(seen, size)
        _ban(scores, ngrams[(ngrams[:, :-1] == text[len(text) - size + 1 :]).all(1), -1])
