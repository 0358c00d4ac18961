"""The kinds of value that a compiler option can take, and how each becomes flags."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tenon.errors import OptionError

# The keywords that have torch-mlir's names.
OTHER_FLAGS = {"backend_legal_ops": "--keep-op"}


def flag_of(name: str) -> str:
    """`keep_f32` is `--keep-f32`, both for `tenon` and for `tenon-compile`."""
    return OTHER_FLAGS.get(name) or f"--{name.replace('_', '-')}"


@dataclass(frozen=True)
class Option:
    """One string. This is also the base of the other kinds."""

    help: str
    metavar: str | None = None
    default: object = None
    is_per_entry: bool = False
    """Whether a value may start with `ENTRY:`, and then applies to that entry point alone."""

    def flags(self, name: str, value: Any) -> list[str]:
        """No flag stands for the default. `value` is never None."""
        return [f"{flag_of(name)}={value}"]


class Name(Option):
    """One string that is not empty."""

    def flags(self, name: str, value: Any) -> list[str]:
        if value == "":
            raise OptionError(f"{flag_of(name)}: the name is empty")
        return super().flags(name, value)


class File(Name):
    """A path."""

    def flags(self, name: str, value: Any) -> list[str]:
        return super().flags(name, os.fsdecode(value))


@dataclass(frozen=True)
class Switch(Option):
    """On or off."""

    default: object = False

    def flags(self, name: str, value: Any) -> list[str]:
        return [flag_of(name)] if value else []


@dataclass(frozen=True)
class Choice(Option):
    """One of `choices`. Its text will do too, such as "16" for 16."""

    choices: tuple[object, ...] = ()

    def flags(self, name: str, value: Any) -> list[str]:
        if not (matches := [each for each in self.choices if value in (each, str(each))]):
            known = " or ".join(map(repr, self.choices))
            raise OptionError(f"{name} must be {known}, not {value!r}")
        return [] if matches[0] == self.default else super().flags(name, matches[0])


@dataclass(frozen=True)
class Repeated(Option):
    """One string or several, each of which becomes a flag."""

    default: object = ()
    has_commas: bool = False
    """Whether the command line also takes several in one argument, as in `--outputs a,b`."""

    def flags(self, name: str, value: Any) -> list[str]:
        return [f"{flag_of(name)}={each}" for each in as_list(value)]


class Keywords(Repeated):
    """Words that have no comma in them, so that one string may list several."""

    def flags(self, name: str, value: Any) -> list[str]:
        words = [word.strip() for each in as_list(value) for word in str(each).split(",")]
        return super().flags(name, words)


class OpNames(Keywords):
    """Names of ops, or PyTorch's objects for them."""

    def flags(self, name: str, value: Any) -> list[str]:
        return super().flags(name, [value] if callable(value) else value)


class Pairs(Repeated):
    """Strings of the form `KEY=VALUE`, or a dict of them."""

    def flags(self, name: str, value: Any) -> list[str]:
        if isinstance(value, Mapping):
            value = [f"{key}={os.fspath(each)}" for key, each in value.items()]
        return super().flags(name, value or ())


class Shapes(Repeated):
    """A dict from the names of inputs to their dims."""

    def flags(self, name: str, value: Any) -> list[str]:
        if not isinstance(value := value or {}, Mapping):
            raise TypeError(
                f"{name} must map the names of inputs to dims, as in {{'ids': ['batch', 128]}}"
            )
        texts = [f"{key}={','.join(map(str, as_list(dims)))}" for key, dims in value.items()]
        return super().flags(name, texts)


def as_list(values: Any) -> list[Any]:
    return [values] if isinstance(values, (str, os.PathLike)) else list(values)
