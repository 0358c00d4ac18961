"""Compares an exported decoder with transformers' own `generate`, at other sizes than it saw."""

import contextlib
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

import torch
import transformers
from torch.export.graph_signature import InputKind
from torch.utils import _pytree as pytree
from torch.utils._sympy.numbers import int_oo
from torch.utils._sympy.value_ranges import ValueRanges

from tenon.compiler.fx.graph import example_of
from tenon.compiler.fx.inputs import expression_of
from tenon.errors import CompileError
from tenon.pretrained.generative.calls import ones, positions_of
from tenon.pretrained.sources import some_tokens

# After a prompt, a step and then several tokens at once.
STEPS = (1, 2)
# Sparse attention, for one, changes its path at up to 2048 tokens.
LONGER_PROMPTS = [(1 << bits) + 1 for bits in range(3, 12)]
# Longer than the usual chunk of 64.
UNBOUNDED_PROMPT = 70
# The largest difference in a logit, relative to the largest logit, by the bytes of its type.
TOLERANCES = {2: 0.1, 4: 1e-3, 8: 1e-3}
# Models ban a token with a logit beyond this.
HUGE = 1e30


def are_close(found: Any, wanted: Any, tolerance: float) -> bool:
    found, wanted = found.double(), wanted.double()
    scale = float(wanted.abs().where(wanted.abs() < HUGE, 0).max()) if wanted.numel() else 0
    return found.shape == wanted.shape and bool(
        found.isclose(wanted, tolerance, tolerance * scale, equal_nan=True).all()
    )


def _arguments_of(program: Any, inputs: Mapping[str, Any]) -> list[Any]:
    names = program.module_call_graph[0].signature.forward_arg_names
    given = iter(pytree.tree_leaves([inputs[name] for name in names]))
    tensors = {**program.state_dict, **program.constants}
    return [
        next(given) if spec.kind == InputKind.USER_INPUT else tensors[spec.target]
        for spec in program.graph_signature.input_specs
    ]


def run_program(program: Any, inputs: Mapping[str, Any]) -> Any:
    """Runs the graph on those of `inputs` that it takes, whatever the export assumed of sizes."""
    results = program.graph_module(*_arguments_of(program, inputs))
    return pytree.tree_unflatten(results, program.call_spec.out_spec)


def _widen_ranges(program: Any, inputs: Mapping[str, Any], ranges: dict[Any, Any]) -> None:
    """Removes from `ranges` each bound on a size that `inputs` break."""
    nodes = program.graph.find_nodes(op="placeholder")
    for node, value in zip(nodes, _arguments_of(program, inputs), strict=True):
        for dim, size in zip(example_of(node).shape, value.shape, strict=True):
            if (bounds := ranges.get(symbol := expression_of(dim))) is not None:
                lower = 0 if size < bounds.lower else bounds.lower
                ranges[symbol] = ValueRanges(lower, int_oo if size > bounds.upper else bounds.upper)


def broken_guards(program: Any, inputs: Mapping[str, Any]) -> list[str]:
    """PyTorch writes each guard as Python code about `L`, the inputs."""
    broken, names = [], {"L": {**inputs, "kwargs": inputs}, "torch": torch, "math": math}
    for guard in getattr(program, "_guards_code", ()):
        with contextlib.suppress(KeyError, ZeroDivisionError):
            # Tenon assumes no strides.
            if "stride()" not in guard and not eval(guard, names):
                broken.append(guard)
    return broken


@dataclass
class Trials:
    model: Any
    program: Any
    start: Callable[[int], dict[str, Any]]
    """For a batch size, the first `past` and any inputs other than tokens, masks and positions."""
    source: Mapping[str, Any] = field(default_factory=dict)
    """What `generate` gets besides the prompt."""

    def check(self, batch: int) -> None:
        """A single row gets a prompt of a single token."""
        self.compare(some_tokens(self.model, batch, 1 if batch == 1 else 4))

    def try_longer_prompts(self) -> None:
        """Compares at each length from which a guard would refuse a prompt."""
        start = self.start(1)
        known: set[str] = set()
        for length in LONGER_PROMPTS:
            tokens = some_tokens(self.model, 1, length)
            if broken := set(broken_guards(self.program, _inputs(tokens, 0) | start)) - known:
                known |= broken
                # The guard stays if it is needed, or if the model itself fails at this length.
                ranges = dict(self.program.range_constraints)
                try:
                    self.compare(tokens)
                except Exception:
                    self.program.range_constraints.update(ranges)

    def compare(self, prompt: Any) -> None:
        """Raises if the logits differ. If they do not, the guards that were broken are dropped."""
        tokens, logits = self._generate(prompt)
        carried = self.start(len(prompt))
        start, end, broken = 0, prompt.shape[1], set[str]()
        ranges = dict(self.program.range_constraints)
        for count in (0, *STEPS):
            end += count
            inputs = _inputs(tokens[:, :end], start if "past" in carried else 0) | carried
            broken |= set(guards := broken_guards(self.program, inputs))
            sizes = f"{end - start} tokens after {start} in a batch of {len(tokens)}"
            cause = f"its export assumes {guards[0]}" if guards else None
            if any(" == " in guard for guard in guards):
                raise CompileError(f"the model's code fixes a size, and fails for {sizes}: {cause}")
            _widen_ranges(self.program, inputs, ranges)
            result = run_program(self.program, inputs)
            tolerance = TOLERANCES[self.model.dtype.itemsize]
            if not are_close(result["logits"][:, -1], logits[end - prompt.shape[1]], tolerance):
                raise CompileError(
                    f"the export gives other logits than transformers' generate for {sizes}; "
                    + (cause or "it may keep state outside its cache, or branch on a size")
                )
            if "past" in carried:
                past, present = carried["past"], result["present"]
                carried["past"] = past | present if isinstance(past, dict) else present
            start = end
        known = self.program.range_constraints
        was_bounded = any(ranges[symbol].upper != known[symbol].upper for symbol in known)
        known.update(ranges)
        if was_bounded and prompt.shape[1] < UNBOUNDED_PROMPT:
            # Under that bound, the export has decided other branches without a guard.
            self.compare(some_tokens(self.model, 1, UNBOUNDED_PROMPT))
        if broken:
            self.program._guards_code = [g for g in self.program._guards_code if g not in broken]

    def _generate(self, prompt: Any) -> tuple[Any, Any]:
        config = transformers.GenerationConfig(
            max_new_tokens=sum(STEPS) + 1, return_dict_in_generate=True, output_logits=True
        )
        name = "input_ids"
        if self.model.config.is_encoder_decoder:
            name, config.decoder_start_token_id = "decoder_input_ids", int(prompt[0, 0])
        with mock.patch.object(self.model, "generation_config", config, create=True):
            result = transformers.GenerationMixin.generate(
                self.model, **self.source, **{name: prompt}
            )
        return result.sequences, result.logits


def _inputs(tokens: Any, start: int) -> dict[str, Any]:
    mask = ones(*tokens.shape)
    return {
        "input_ids": tokens[:, start:].contiguous(),
        "attention_mask": mask,
        "position_ids": positions_of(mask)[:, start:].contiguous(),
        "logits_to_keep": torch.tensor([tokens.shape[1] - start - 1]),
    }
