"""Beam search for one row, by the rules of transformers."""

from collections.abc import Callable

import numpy as np

from tenon.errors import RunError
from tenon.generation.conversation import Conversation
from tenon.generation.scoring import Row, Scorer
from tenon.generation.settings import Settings
from tenon.support.arrays import Array

Beam = tuple[float, list[int]]


def search(
    conversation: Conversation,
    logits: Array,
    text: Array,
    row: Row,
    scorer: Scorer,
    settings: Settings,
    is_late: Callable[[], bool],
) -> list[int]:
    """The best continuation of `text`, for which `conversation` has returned `logits`."""
    width, ends = settings.num_beams, set(settings.eos_token_id)
    running: list[Beam] = [(0, [])]
    finished: list[Beam] = []
    for count in range(1, row.count + 1):
        scores = _log_softmax(logits.astype(np.float32))
        for (_, tokens), each in zip(running, scores, strict=True):
            scorer.adjust(each, np.concatenate([text, np.array(tokens, np.int64)]), row)
        if settings.renormalize_logits:
            scores = _log_softmax(scores)
        scores += np.array([[score] for score, _ in running], np.float32)

        is_last = count == row.count or is_late()
        parents: list[int] = []
        longer: list[Beam] = []
        # Enough candidates for `width` beams to continue, even if each one's best are end tokens.
        for rank, (parent, token) in enumerate(_best(scores, max(2, 1 + len(ends)) * width)):
            score, tokens = float(scores[parent, token]), [*running[parent][1], token]
            if token in ends or is_last:
                if rank < width:
                    finished.append((score / count**settings.length_penalty, tokens))
            elif len(longer) < width:
                parents.append(parent)
                longer.append((score, tokens))
        running, finished = longer, sorted(finished, key=lambda beam: -beam[0])[:width]
        if not running or (
            len(finished) == width and _is_decided(running, finished, row, settings)
        ):
            break
        conversation.reorder(parents)
        logits = conversation.feed(np.array([tokens[-1:] for _, tokens in running]))
    if not finished:
        raise RunError("no token can be chosen, as no beam has a finite score")
    return finished[0][1]


def _log_softmax(scores: Array) -> Array:
    with np.errstate(invalid="ignore"):
        shifted: Array = scores - scores.max(1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(1, keepdims=True))
    return shifted


def _best(scores: Array, count: int) -> list[tuple[int, int]]:
    """The rows and columns of the largest finite scores, the largest first."""
    costs = -scores.ravel()
    best = np.argpartition(costs, min(count, len(costs)) - 1)[:count]
    best = best[np.argsort(costs[best])]
    return [divmod(int(at), scores.shape[1]) for at in best if np.isfinite(costs[at])]


def _is_decided(running: list[Beam], finished: list[Beam], row: Row, settings: Settings) -> bool:
    score, tokens = running[0]
    is_patient = settings.early_stopping == "never" and settings.length_penalty > 0
    hope = score / (row.count if is_patient else len(tokens)) ** settings.length_penalty
    return settings.early_stopping is True or bool(hope <= finished[-1][0])
