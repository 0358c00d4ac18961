"""Command-line arguments for the table of the compiler's options."""

import argparse
from typing import Any

from tenon.compiler.option_kinds import Choice, Option, Repeated, Shapes, Switch, flag_of
from tenon.compiler.options import options_in


def add_options(
    parser: argparse.ArgumentParser, title: str, *groups: type
) -> argparse._ArgumentGroup:
    """Adds a section to the help, with an argument for each option of `groups`."""
    section = parser.add_argument_group(title)
    for name, option in options_in(*groups).items():
        settings: dict[str, Any] = {"help": option.help} | _settings_for(option)
        section.add_argument(flag_of(name), dest=name, **settings)
    return section


def _settings_for(option: Option) -> dict[str, Any]:
    match option:
        case Switch():
            return {"action": "store_true"}
        case Choice(choices=choices, default=default):
            text = option.help if default is None else f"{option.help} (default: {default})"
            return {"type": type(choices[0]), "choices": choices, "default": default, "help": text}
        case Shapes():
            action: dict[str, Any] = {"action": _AddShape, "default": {}}
        case Repeated(has_commas=True):
            action = {"action": "extend", "default": [], "type": lambda text: text.split(",")}
        case Repeated():
            action = {"action": "append", "default": []}
        case _:
            action = {}
    return action | {"metavar": option.metavar}


class _AddShape(argparse.Action):
    def __call__(self, _: Any, arguments: argparse.Namespace, text: Any, flag: Any = None) -> None:
        name, _, dims = text.rpartition("=")
        if not name:
            raise argparse.ArgumentError(
                self, f"expected NAME=DIMS, as in ids=batch,128, not '{text}'"
            )
        setattr(arguments, self.dest, getattr(arguments, self.dest) | {name: dims})
