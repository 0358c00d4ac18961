"""`flex_attention` as ops on whole tensors, which the compiler fuses like any other attention."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from tenon.compiler.fx.batching import Placing, as_function


def attend(
    placing: Placing,
    query: Any,
    key: Any,
    value: Any,
    score_graph: Any,
    block_mask: Sequence[Any],
    scale: float,
    _kernel_options: Any,
    score_captures: Sequence[Any],
    mask_captures: Sequence[Any],
) -> tuple[Any, Any, Any]:
    """Returns the result, and each row's log-sum-exp and largest score, both in base 2.

    As in eager PyTorch, only the function of the block mask counts, and not its lists of blocks.
    """
    score_mod, mask_mod = as_function(score_graph, placing), as_function(block_mask[-1], placing)

    def modified(score: Any, *position: Any) -> Any:
        changed = score_mod(score, *position, *score_captures).to(score.dtype)
        return torch.where(mask_mod(*position, *mask_captures), changed, -math.inf)

    # The innermost vmap is over the keys, and the outermost over the batch.
    for axis in reversed(range(4)):
        modified = torch.vmap(modified, (0, *(0 if each == axis else None for each in range(4))))

    wide = torch.promote_types(query.dtype, torch.float32)
    group = query.shape[1] // key.shape[1]
    key, value = (each.to(wide).repeat_interleave(group, 1) for each in (key, value))
    scores = query.to(wide) @ key.mT * scale
    scores = modified(scores, *map(torch.arange, scores.shape))
    result = torch.ops.aten._safe_softmax(scores, -1) @ value
    return result.to(query.dtype), scores.logsumexp(-1) / math.log(2), scores.amax(-1) / math.log(2)
