"""Runs a call of a model without a cache. Each set of arguments is compiled when it first comes."""

import contextlib
import dataclasses
import threading
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch.utils import _pytree as pytree

from tenon.compiler.compile import compile
from tenon.errors import CompileError, InputError, RunError
from tenon.model import Model
from tenon.pretrained.generative.calls import CACHE_NAMES, takes
from tenon.pretrained.generative.checks import are_close
from tenon.pretrained.session_cache import UnfilledCache
from tenon.pretrained.sources import Inputs, some_tokens, sources_for
from tenon.pretrained.store import Store
from tenon.pretrained.widening import HALF_TYPES, widened, working_copy

# How a compiled model words its refusal of sizes that the export has ruled out.
OTHER_SIZES = "the model was exported for"
# What usually stands for an input that a tokenizer or an image processor may leave out.
USUAL_VALUES = {"attention_mask": 1, "token_type_ids": 0, "pixel_mask": 1}


class _NoExample(Exception):
    """The model takes other inputs than were guessed."""


def trial_tokens(model: Any) -> Any:
    """A row with the padding token in it, from which some models make their own mask."""
    tokens = some_tokens(model, 1, 4)
    pad = getattr(model.config.get_text_config(), "pad_token_id", None)
    tokens[0, 1] = tokens[0, 1] if pad is None or pad < 0 else pad
    return tokens


class Forward:
    def __init__(
        self,
        module: Any,
        store: Store,
        part: str = "",
        keeps_types: bool = False,
        has_cache: bool = False,
    ) -> None:
        """`part` names `module`, if that is not the whole model.

        `keeps_types` rounds the results to the module's dtype, for PyTorch's layers after it.
        With `has_cache`, the module takes `use_cache`, if only among its `**kwargs`.
        """
        self._rounds = keeps_types and module.dtype in HALF_TYPES
        self._module, self._store, self._part = module, store, part
        self._fixed = {"use_cache": False} if has_cache or takes(module, "use_cache") else {}
        self._optional = [name for name in USUAL_VALUES if self._is_usual(name)]
        self._harmless: dict[str, bool] = {}
        self._variants: dict[str, list[Model]] = {}
        self._lock = threading.Lock()

    def _is_usual(self, name: str) -> bool:
        has_types = getattr(getattr(self._module, "config", None), "type_vocab_size", 0)
        return takes(self._module, name) and bool(name != "token_type_ids" or has_types)

    def prepare(self) -> Model | None:
        """Compiles for the inputs that the model most likely gets."""
        for inputs in self.guesses():
            with contextlib.suppress(_NoExample):
                return self._first_variant(inputs, is_guess=True)[0]
        return None

    def guesses(self) -> Iterator[Inputs]:
        """The inputs that the model may take. Only a call can tell."""
        model = self._module
        for source in sources_for(model.main_input_name, model.config):
            example = {source.name: source.example(model, 2)[source.name]}
            yield self._normal(example | dict(self._missing(example)))

    def __call__(self, given: Inputs, wants_cache: bool | None = None) -> Any:
        def rounded(tensor: Any) -> Any:
            return tensor.to(self._module.dtype) if tensor.is_floating_point() else tensor

        wants_cache = self._wants_cache(given) if wants_cache is None else wants_cache
        result = self._run(given, wants_cache)
        result = pytree.tree_map_only(torch.Tensor, rounded, result) if self._rounds else result
        if wants_cache and dataclasses.is_dataclass(type(result)):
            names = [
                field.name for field in dataclasses.fields(result) if field.name in CACHE_NAMES
            ]
            result = dataclasses.replace(result, **dict.fromkeys(names, UnfilledCache()))
        return result

    def _wants_cache(self, given: Inputs) -> bool:
        """Whether the original would return a cache."""
        config = getattr(self._module, "config", None)
        decodes = getattr(config, "is_decoder", True) or getattr(
            config, "is_encoder_decoder", False
        )
        is_asked = given.get("use_cache", getattr(config, "use_cache", False))
        return bool(self._fixed and decodes and is_asked)

    def _run(self, given: Inputs, wants_cache: bool) -> Any:
        missing = {k: v for k, v in self._missing(given) if self._is_harmless(k)}
        if "position_ids" in given and not wants_cache:
            # Without a mask, positions that start again mean several texts in a row.
            missing.pop("attention_mask", None)
        inputs = self._normal(given | missing)
        variants = self._first_variant(inputs, False)
        for model in variants:
            if _has_static_sizes(model, inputs):
                try:
                    return model(**inputs)
                except (InputError, RunError) as error:
                    if OTHER_SIZES not in str(error):
                        raise
        sizes = [list(each.shape) for each in pytree.tree_leaves(inputs) if torch.is_tensor(each)]
        with self._lock:
            # Not doubled, as that export may have ruled out a single row.
            build = partial(self._build, [inputs], False)
            model = self._store.get([self._signature(inputs), sizes], build)
            variants += [model] if model not in variants else []
        return model(**inputs)

    def _missing(self, given: Inputs) -> Iterator[tuple[str, Any]]:
        for name in self._optional:
            like = given.get("pixel_values" if name == "pixel_mask" else "input_ids")
            if name not in given and like is not None and torch.is_tensor(like):
                shape = like[:, 0].shape if name == "pixel_mask" else like.shape
                yield name, torch.full(shape, USUAL_VALUES[name])

    @torch.no_grad()  # type: ignore[untyped-decorator]
    def _is_harmless(self, name: str) -> bool:
        """Whether the usual value means the same as none, so that one program serves both."""
        if name not in self._harmless:
            self._harmless[name] = name == "pixel_mask"
            with contextlib.suppress(Exception):
                tokens = trial_tokens(self._module)
                usual = {name: torch.full(tokens.shape, USUAL_VALUES[name])}
                filled, plain = (self._module(input_ids=tokens, **more)[0] for more in (usual, {}))
                self._harmless[name] = are_close(filled, plain, tolerance=1e-5)
        return self._harmless[name]

    def _normal(self, inputs: Inputs) -> Inputs:
        def normal(tensor: Any) -> Any:
            return tensor.detach() if self._store.keep_dtype else widened(tensor.detach())

        tensors = pytree.tree_map_only(torch.Tensor, normal, dict(sorted(inputs.items())))
        return tensors | self._fixed  # type: ignore[no-any-return]

    def _signature(self, inputs: Inputs) -> str:
        def describe(path: Any, leaf: Any) -> str:
            if torch.is_tensor(leaf):
                return f"{pytree.keystr(path)}:{leaf.dtype}:{leaf.ndim}"
            if leaf is None or isinstance(leaf, (int, float, str)):
                return f"{pytree.keystr(path)}={leaf!r}"
            if isinstance(leaf, UnfilledCache):
                leaf.refuse()
            raise InputError(
                f"a compiled model cannot take a {type(leaf).__name__} as '{path[0].key}'"
            )

        leaves = pytree.tree_flatten_with_path(inputs)[0]
        return " ".join([self._part, *(describe(*each) for each in leaves)])

    def _first_variant(self, inputs: Inputs, is_guess: bool) -> list[Model]:
        signature = self._signature(inputs)
        with self._lock:
            if signature not in self._variants:
                # The exporter fixes a size of 1, so a single row is first tried twice.
                build = partial(self._build, [_doubled(inputs), inputs], is_guess)
                self._variants[signature] = [self._store.get(signature, build)]
            return self._variants[signature]

    def _build(self, examples: list[Inputs], is_guess: bool, **options: Any) -> Model:
        with torch.inference_mode(False), torch.no_grad():
            module = working_copy(self._module, self._store.keep_dtype)
            errors = []
            for example in examples:
                example = pytree.tree_map_only(torch.Tensor, torch.clone, example)
                try:
                    module(**example)
                except Exception as error:
                    errors.append(error)
                else:
                    return _compile_for_any_size(module, example, options)
        # Inputs that the original refuses get its own error.
        raise _NoExample if is_guess else errors[-1]


def _doubled(inputs: Inputs) -> Inputs:
    def doubled(tensor: Any) -> Any:
        return torch.cat([tensor, tensor]) if tensor.shape[:1] == (1,) else tensor

    return dict(pytree.tree_map_only(torch.Tensor, doubled, inputs))


def any_size(example: Inputs) -> Any:
    """The `dynamic_shapes` that leave open each dim that the model does not fix."""
    dims = torch.export.ShapesCollection()
    for tensor in filter(torch.is_tensor, pytree.tree_leaves(example)):
        dims[tensor] = {at: torch.export.Dim.AUTO for at, n in enumerate(tensor.shape) if n > 1}
    return dims


def _compile_for_any_size(module: Any, example: Inputs, options: dict[str, Any]) -> Model:
    try:
        return compile(module, example, dynamic_shapes=any_size(example), **options)
    except CompileError as error:
        names = ", ".join(name for name in example if name != "use_cache")
        raise type(error)(f"{type(module).__name__}({names}): {error}") from error.__cause__


def _has_static_sizes(model: Model, inputs: Inputs) -> bool:
    shapes = {name: each.shape for name, each in inputs.items() if torch.is_tensor(each)}
    return all(
        isinstance(dim, str) or dim == size
        for port in model.inputs
        for dim, size in zip(port.shape, shapes.get(port.name, ()), strict=False)
    )
