"""What a run is made of: the models that the user names, each on one route."""

import difflib
import fnmatch
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tenon.errors import OptionError
from tenon.suite.catalogue import Architecture, matching
from tenon.suite.families import FAMILIES, Family

ONNX_ROUTES = ("onnx", "onnx-torchscript")
ROUTES = (*ONNX_ROUTES, "export", "torch-dialect")
HUB_ID = re.compile(r"(hf|timm):.+|\w[\w.-]*/\w[\w.-]*")


@dataclass(frozen=True)
class BuiltIn:
    family: Family
    is_full: bool


@dataclass(frozen=True)
class Published:
    """A model with its trained weights."""

    library: str
    id: str


@dataclass(frozen=True)
class Subject:
    name: str
    """As the command line takes it."""
    route: str
    source: BuiltIn | Architecture | Published | Path

    @property
    def size(self) -> str | None:
        if isinstance(self.source, BuiltIn):
            return "full" if self.source.is_full else "tiny"
        return "tiny" if isinstance(self.source, Architecture) else None

    @property
    def key(self) -> tuple[str, str | None, str]:
        return self.name, self.size, self.route

    @property
    def is_onnx(self) -> bool:
        return self.route not in ("export", "torch-dialect")

    @property
    def is_quantised(self) -> bool:
        source = self.source
        return isinstance(source, BuiltIn) and source.family.variant in ("dynamic-int8", "qdq")


def select(names: Sequence[str], routes: Sequence[str], is_full: bool) -> list[Subject]:
    """The subjects that `names` select, in that order and without duplicates."""
    found = [each for name in names or ["*"] for each in _subjects_of(name, routes, is_full)]
    if not found:
        raise OptionError(f"none of these models has the route {' or '.join(routes)}")
    return list({subject.key: subject for subject in found}.values())


def _subjects_of(name: str, routes: Sequence[str], is_full: bool) -> Iterator[Subject]:
    if families := [each for each in FAMILIES if fnmatch.fnmatchcase(each.name, name)]:
        if not is_full and all(each.tiny is None for each in families):
            raise OptionError(f"'{name}' has no tiny configuration; add --full")
        for family in families:
            if is_full or family.tiny is not None:
                yield from _built_in(family, routes, is_full)
    elif Path(name).exists():
        yield from (Subject(_spelling(path), "file", path) for path in _onnx_files(Path(name)))
    elif architectures := matching(name):
        if is_full:
            raise OptionError(f"'{name}' is only built small; leave out --full")
        yield from (Subject(each.name, route, each) for each in architectures for route in routes)
    elif HUB_ID.fullmatch(name) and not name.endswith(".onnx"):
        yield from (Subject(name, route, _published(name)) for route in routes)
    else:
        close = difflib.get_close_matches(name, [family.name for family in FAMILIES], 1)
        hint = f"did you mean '{close[0]}'?" if close else "--list shows the built-in models"
        raise OptionError(f"'{name}' is no built-in model, file, folder or model id; {hint}")


def _built_in(family: Family, routes: Sequence[str], is_full: bool) -> Iterator[Subject]:
    source = BuiltIn(family, is_full)
    if family.library == "tensorflow":
        routes = ["tf2onnx"] if set(routes) & set(ONNX_ROUTES) else []
    for route in routes:
        subject = Subject(family.name, route, source)
        if subject.is_onnx or not subject.is_quantised:
            yield subject


def _published(name: str) -> Published:
    if name.startswith(("timm:", "timm/")):
        return Published("timm", name[len("timm:") :])
    return Published("transformers", name.removeprefix("hf:"))


def _onnx_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if files := sorted(file for file in path.rglob("*.onnx") if not file.is_dir()):
        return files
    raise OptionError(f"the folder '{path}' has no .onnx files")


def _spelling(path: Path) -> str:
    """Spells the path so that it cannot be mistaken for an option."""
    return f"./{path}" if str(path).startswith("-") else str(path)
