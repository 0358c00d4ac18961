"""Gives the compiler several models, which become the entry points of one artifact."""

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tenon.compiler.option_kinds import flag_of
from tenon.compiler.options import AllOptions, options_in
from tenon.compiler.sources import Prepared, prepared
from tenon.errors import OptionError
from tenon.support.files import StrPath

NAME = re.compile(r"[\w.-]+", re.ASCII)
PER_ENTRY_FLAGS = [
    flag_of(name) for name, each in options_in(AllOptions).items() if each.is_per_entry
]


def _options_of(entry: str, entries: Mapping[str, Any], options: Sequence[str]) -> Iterator[str]:
    for flag in options:
        option, _, value = flag.partition("=")
        scope, colon, rest = value.partition(":")
        if option not in PER_ENTRY_FLAGS or not colon or scope not in entries:
            yield flag
        elif scope == entry:
            yield f"{option}={rest}"


def _by_entry(values: Any, entries: Mapping[str, Any], option: str) -> Mapping[str, Any]:
    if values is not None and not (isinstance(values, Mapping) and set(values) <= set(entries)):
        raise OptionError(f"{option} must be a dict by entry point, of {list(entries)}")
    return values or {}


@contextlib.contextmanager
def prepared_with_options(
    source: Any,
    options: Sequence[str],
    *,
    example_inputs: Any = None,
    dynamic_shapes: Any = None,
    data_dir: StrPath | None = None,
) -> Iterator[Prepared]:
    """All the compiler's arguments, for one model or for a dict of entry points."""
    entries = {"main": source}
    examples, dims = {"main": example_inputs}, {"main": dynamic_shapes}
    if isinstance(source, Mapping):
        entries = dict(source)
        examples = dict(_by_entry(example_inputs, entries, "example_inputs"))
        dims = dict(_by_entry(dynamic_shapes, entries, "dynamic_shapes"))
    if not entries:
        raise OptionError("cannot compile a dict of entry points that is empty")

    whole = Prepared([])
    with contextlib.ExitStack() as stack:
        for name, each in entries.items():
            if not isinstance(name, str) or not NAME.fullmatch(name):
                raise OptionError(
                    f"{name!r} cannot name an entry point; use letters, digits, '_', '.' and '-'"
                )
            own = list(options)
            if isinstance(source, Mapping):
                own = [*_options_of(name, entries, options), f"--entry={name}"]
            model = stack.enter_context(
                prepared(
                    each,
                    example_inputs=examples.get(name),
                    dynamic_shapes=dims.get(name),
                    data_dir=data_dir,
                    options=own,
                )
            )
            whole.flags += ["--and"] * bool(whole.flags) + model.flags + own
            whole.files += model.files
            whole.inputs |= model.inputs
        yield whole
