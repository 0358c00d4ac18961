"""The call that `run` and `bench` make: its entry point, its inputs and the state before it."""

import argparse
from collections.abc import Callable

from tenon.cli.console import UsageError
from tenon.cli.inputs import add_input_arguments, gather_inputs, sizes_in
from tenon.cli.model_options import add_decoder_arguments, add_model_arguments, add_threads_argument
from tenon.errors import DeadlineError, InputError, RunError
from tenon.model import Entry, Model
from tenon.model.manifest import Update
from tenon.model.port import Port
from tenon.support.arrays import Array
from tenon.support.text import quoted


def add_entry_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--entry", metavar="NAME", help="the entry point (default: the first)")


def add_call_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser, "an .onnx, .mlir or .pt2 file, or a compiled model")
    add_decoder_arguments(parser)
    add_entry_argument(parser)
    add_input_arguments(parser)
    add_threads_argument(parser)


def find_entry(entries: dict[str, Entry], name: str | None) -> Entry:
    if name is not None and name not in entries:
        raise UsageError(f"the model has no entry point '{name}'; it has {quoted(entries)}")
    return next(iter(entries.values())) if name is None else entries[name]


class Call:
    """Carried state is given or made up like an input. Otherwise it starts afresh."""

    def __init__(
        self, arguments: argparse.Namespace, model: Model, make_up: bool, with_state: bool = False
    ) -> None:
        self.session = model.session()
        self.entry = find_entry(self.session.entries, arguments.entry)
        uses = {
            use.port.name: use for use in self.entry._state_uses if use.update is not Update.MADE
        }
        chosen = dict(arguments.dim)
        carried, wanted = [], []
        for port in model.state:
            if (use := uses.get(port.name)) and use.is_carried:
                carried.append(use.port)
                if with_state or use.update is Update.READ or chosen.keys() & set(use.port.shape):
                    wanted.append(use.port)
        self._empty = [
            str(use.port.shape[use.append_axis])
            for use in uses.values()
            if use.append_axis is not None
        ]
        optional = {port.name for port in carried} - {port.name for port in wanted}
        self.ports: list[Port] = [*self.entry.inputs, *carried]
        requirements = [each["condition"] for each in self.entry.summary.get("requirements", ())]
        self._carried = [port.name for port in carried]
        self._choices = gather_inputs(
            arguments, self.ports, make_up, optional, self._empty, requirements
        )
        self._take(*next(self._choices))

    def _take(self, arrays: dict[str, Array], note: str) -> None:
        self.arrays, self._note = arrays, note
        self._state = {name: arrays[name] for name in self._carried if name in arrays}
        self._inputs = {name: array for name, array in arrays.items() if name not in self._state}
        self.session.set_state(self._state)
        self._length = self.session.length

    def run_first(self, tell: Callable[[str], None]) -> list[Array]:
        """Runs, with other made-up inputs if the model refuses these. `tell` learns which."""
        note, errors = self._note, []
        try:
            while True:
                try:
                    results = self.run()
                    note = self._note
                    return results
                except (InputError, RunError) as error:
                    errors.append(error)
                    if isinstance(error, DeadlineError) or not (other := next(self._choices, None)):
                        raise errors[0] from None
                self.session.reset()
                self._take(*other)
        finally:
            if note:
                tell(note)

    def run(self) -> list[Array]:
        return self.entry.run_tensors(self._inputs)

    def sizes(self) -> dict[str, int]:
        """The size of each dim in this call, which it makes once to learn those of the state."""
        self.run()
        sizes = sizes_in(self.session.get_state(), self.ports) | dict.fromkeys(self._empty, 0)
        self.rewind()
        return sizes | sizes_in(self.arrays, self.ports)

    def rewind(self) -> None:
        """Gives the carried state the value that it had before the first call."""
        if not self._carried:
            return
        try:
            self.session.truncate(self._length)
        except InputError:
            self.session.reset()
            self.session.set_state(self._state)
