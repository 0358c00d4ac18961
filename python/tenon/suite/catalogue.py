"""Every architecture of the installed transformers and timm."""

import fnmatch
import zlib
from collections import Counter
from dataclasses import dataclass

from tenon.errors import OptionError

# `timm/ID` is a published model, and some families have the name of one.
PREFIXES = {"transformers": "transformers/", "timm": "timm/family/"}
# Related architectures mostly share this many first letters, as qwen2 and qwen3_moe do.
STEM_LETTERS = 4


@dataclass(frozen=True)
class Architecture:
    library: str
    id: str
    """A `model_type` of transformers, or a module of `timm.models`."""

    @property
    def name(self) -> str:
        return PREFIXES[self.library] + self.id


def matching(pattern: str) -> list[Architecture]:
    """Only a pattern that spells out its library matches any."""
    library, slash, rest = pattern.partition("/")
    if not slash or library not in PREFIXES:
        return []
    if not (pattern.startswith(PREFIXES[library]) or set(rest) & set("*?[")):
        return []
    try:
        ids = list(model_classes()) if library == "transformers" else _timm_families()
    except ModuleNotFoundError as error:
        raise OptionError(f"{error}; pip install 'tenon-compiler[suite]'") from None
    every = (Architecture(library, each) for each in _varied(ids))
    return [each for each in every if fnmatch.fnmatchcase(each.name, pattern)]


def model_classes() -> dict[str, str]:
    """The name of each model type's class: the one without a head, if there is one."""
    from transformers.models.auto import modeling_auto

    heads = fnmatch.filter(vars(modeling_auto), "MODEL_FOR_*_MAPPING_NAMES")
    return {
        kind: names if isinstance(names, str) else names[0]
        for table in (*heads, "MODEL_MAPPING_NAMES")
        for kind, names in getattr(modeling_auto, table).items()
    }


def _timm_families() -> list[str]:
    import timm

    return list(timm.list_modules())


def _varied(ids: list[str]) -> list[str]:
    """A fixed shuffle with relatives far apart, so that a part of a run covers many kinds."""
    seen: Counter[str] = Counter()
    places = {}
    for each in sorted(ids):
        seen[each[:STEM_LETTERS]] += 1
        places[each] = seen[each[:STEM_LETTERS]], zlib.crc32(each.encode())
    return sorted(ids, key=places.__getitem__)
