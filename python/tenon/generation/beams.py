"""Beam search for one row, by the rules of transformers."""

import numpy as np

from tenon.errors import RunError
from tenon.generation.conversation import Conversation
from tenon.generation.row import Row
from tenon.generation.scoring import Span, log_softmax
from tenon.generation.settings import Settings
from tenon.support.arrays import Array

Beam = tuple[float, list[int]]


def search(conversation: Conversation, logits: Array, row: Row) -> list[int]:
    """The best continuation of `row`, for which `conversation` has returned `logits`."""
    settings, span, width = row.settings, row.span, row.settings.num_beams
    ends = len({*settings.eos_token_id}) + len(settings.stop_sequences)
    running: list[Beam] = [(0, [])]
    finished: list[Beam] = []
    for count in range(1, span.count + 1):
        scores = log_softmax(logits.astype(np.float32))
        for (_, tokens), each in zip(running, scores, strict=True):
            row.scorer.adjust(each, np.concatenate([row.text, np.array(tokens, np.int64)]), span)
        if settings.renormalize_logits:
            scores = log_softmax(scores)
        scores += np.array([[score] for score, _ in running], np.float32)

        is_last = count == span.count or row.is_late()
        parents: list[int] = []
        longer: list[Beam] = []
        # Enough candidates for `width` beams to continue, even if each one's best are end tokens.
        for rank, (parent, token) in enumerate(_best(scores, max(2, 1 + ends) * width)):
            score, tokens = float(scores[parent, token]), [*running[parent][1], token]
            if settings.end_of(tokens) or is_last:
                if rank < width:
                    finished.append((score / count**settings.length_penalty, tokens))
            elif len(longer) < width:
                parents.append(parent)
                longer.append((score, tokens))
        running, finished = longer, sorted(finished, key=lambda beam: -beam[0])[:width]
        if not running or (
            len(finished) == width and _is_decided(running, finished, span, settings)
        ):
            break
        conversation.reorder(parents)
        logits = conversation.feed(np.array([tokens[-1:] for _, tokens in running]))
    if not finished:
        raise RunError("no token can be chosen, as no beam has a finite score")
    return finished[0][1]


def _best(scores: Array, count: int) -> list[tuple[int, int]]:
    """The rows and columns of the largest finite scores, the largest first."""
    costs = -scores.ravel()
    best = np.argpartition(costs, min(count, len(costs)) - 1)[:count]
    best = best[np.argsort(costs[best])]
    return [divmod(int(at), scores.shape[1]) for at in best if np.isfinite(costs[at])]


def _is_decided(running: list[Beam], finished: list[Beam], span: Span, settings: Settings) -> bool:
    score, tokens = running[0]
    is_patient = settings.early_stopping == "never" and settings.length_penalty > 0
    hope = score / (span.count if is_patient else len(tokens)) ** settings.length_penalty
    return settings.early_stopping is True or bool(hope <= finished[-1][0])
