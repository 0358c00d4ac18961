"""Keeps an export from assuming things of its sizes that its results do not depend on.

Each such guard would become a requirement, and refuse an empty cache or a full window.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any
from unittest import mock

import torch
from torch.utils import _pytree as pytree
from transformers import masking_utils

# These look at sizes only to choose strides, which a compiled model does not have.
STRIDE_FUNCTIONS = (
    (torch._prims_common, "check_contiguous_sizes_strides"),
    (torch.Tensor, "contiguous"),
)


def unguarded(*sizes: Any) -> AbstractContextManager[Any]:
    traced = [each for each in pytree.tree_leaves(sizes) if isinstance(each, torch.SymInt)]
    return traced[0].node.shape_env.suppress_guards() if traced else nullcontext()


def _without_guards(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        shapes = (getattr(each, "shape", each) for each in args)
        with unguarded(*(list(each) for each in shapes if isinstance(each, (tuple, list)))):
            return function(*args, **kwargs)

    return call


@contextmanager
def fewer_guards() -> Iterator[None]:
    with ExitStack() as stack:
        for owner, name in STRIDE_FUNCTIONS:
            if function := getattr(owner, name, None):
                stack.enter_context(mock.patch.object(owner, name, _without_guards(function)))
        # No export skips a causal mask, but deciding that compares the window with the text.
        never = mock.Mock(return_value=False)
        stack.enter_context(mock.patch.object(masking_utils, "_ignore_causal_mask_sdpa", never))
        yield
