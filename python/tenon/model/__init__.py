"""Loads compiled models and calls them. Stored pickles name `Port` by this module."""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO

import numpy as np

from tenon import _runtime
from tenon.errors import InputError
from tenon.model.complex import as_complex, run_on_pairs
from tenon.model.containers import (
    group,
    run_and_reshape,
    run_grouped,
    shape_positions,
    without_shapes,
)
from tenon.model.fork import lock_that_fork_awaits
from tenon.model.history import Decoding, History
from tenon.model.limits import POLLING_SECONDS, Limits, check_limits
from tenon.model.manifest import Convention, StateUse, Update, convention_of, state_uses
from tenon.model.nesting import Nesting
from tenon.model.port import Port
from tenon.model.state import Stateful
from tenon.model.writes import Run, run_and_write_back
from tenon.support.arrays import Array, is_torch_tensor, to_torch
from tenon.support.files import Inputs, StrPath, memory_file, path_of, protect, replacing
from tenon.support.random import seed_call
from tenon.support.text import quoted

ARTIFACT_MAGIC = b"\x89TENON\r\n"


def _in_order(values: Mapping[str, Any], names: Sequence[str]) -> list[Any]:
    present = [values[name] for name in names if name in values]
    if len(present) == len(names) == len(values):
        return present
    faults = []
    if unknown := [name for name in values if name not in names]:
        faults.append(f"the model has no input {quoted(unknown)}")
    if missing := [name for name in names if name not in values]:
        faults.append(f"no value was given for input {quoted(missing)}")
    raise InputError(f"{', and '.join(faults)}; the inputs are {quoted(names)}")


class _Runner:
    """The ways to call a model or a session."""

    def __init__(self, run: Run, described: "_Description") -> None:
        self._nesting = described.nesting
        inputs, outputs = described.inputs, described.outputs
        if described.convention.has_complex_ports:
            inputs, outputs = as_complex(inputs), as_complex(outputs)
            run = partial(run_on_pairs, run, inputs, outputs)
        if any(port.is_written for port in inputs):
            run = partial(run_and_write_back, run, inputs)
        if positions := shape_positions(outputs):
            run, outputs = partial(run_and_reshape, run, positions), without_shapes(outputs)
        self.inputs, self.outputs = list(inputs), list(outputs)
        self._run_tensors = run
        self._port_names = [port.name for port in inputs]
        arguments, results = group(inputs), group(outputs)
        if (len(arguments), len(results)) != (len(inputs), len(outputs)):
            run = partial(run_grouped, run, arguments, results)
        self._run = run
        self._names = [argument.name for argument in arguments]

    def run_tensors(self, inputs: Mapping[str, Any]) -> list[Array]:
        """Runs on an array for each port, with sequences and optionals as they are stored."""
        return self._run_tensors(_in_order(inputs, self._port_names))

    def run(
        self, inputs: Sequence[Any] | Mapping[str, Any], *, timeout: float | None = None
    ) -> list[Array]:
        """Runs on inputs given in order or by name. The results belong to the caller.

        After `timeout` seconds it raises `DeadlineError`.
        """
        if timeout is not None:
            with Limits(timeout=timeout):
                return self.run(inputs)
        if isinstance(inputs, (list, tuple)):
            return self._run(inputs)
        if isinstance(inputs, (dict, Mapping)):
            return self._run(_in_order(inputs, self._names))
        raise InputError(
            f"run takes a list or a dict of the inputs ({quoted(self._names)}), "
            f"not {type(inputs).__name__}"
        )

    def __call__(self, /, *positional: Any, **named: Any) -> Any:
        """Returns one result or a tuple: torch tensors if any input is one, or else arrays.

        A model from PyTorch takes its arguments, and nests its results, as the module did.
        """
        if self._nesting:
            values: Sequence[Any] = self._nesting.flatten(positional, named)
        else:
            values = self._merged(positional, named) if named else positional
        results = self._run(values)
        for value in values:
            if type(value) is not np.ndarray and is_torch_tensor(value):
                results = [to_torch(result) for result in results]
                break
        if self._nesting:
            return self._nesting.nest(results)
        return results[0] if len(results) == 1 else tuple(results)

    def _merged(self, positional: Sequence[Any], named: Mapping[str, Any]) -> Sequence[Any]:
        values = dict(zip(self._names, positional, strict=False))
        if twice := [name for name in named if name in values]:
            raise InputError(f"input {quoted(twice)} was given both by position and by name")
        return _in_order({**values, **named}, self._names)


@dataclass(frozen=True)
class _Description:
    """An entry point, as all the sessions of its model share it."""

    position: int
    name: str
    inputs: list[Port]
    outputs: list[Port]
    summary: str
    state_uses: list[StateUse]
    convention: Convention
    nesting: Nesting | None
    decoding: Decoding


def _describe(native: _runtime.Model) -> list[_Description]:
    entries = []
    for position, (name, *ports) in enumerate(native.entries()):
        inputs, outputs = ([Port(*port) for port in side] for side in ports)
        state, convention = state_uses(native, position), convention_of(native, position)
        nesting = Nesting(convention.nesting) if convention.nesting else None
        decoding = Decoding.of(name, inputs, outputs, state)
        summary = native.summary(position)
        entries.append(
            _Description(
                position, name, inputs, outputs, summary, state, convention, nesting, decoding
            )
        )
    return entries


class Entry(_Runner):
    """One entry point of a model or a session. It is called in the same ways as they are."""

    def __init__(self, run: Callable[..., list[Array]], described: _Description) -> None:
        if described.position:
            run = partial(run, entry=described.position)
        super().__init__(run, described)
        self._summary = described.summary
        self._state_uses = described.state_uses
        self._convention = described.convention
        self.name = described.name

    @property
    def summary(self) -> dict[str, Any]:
        """What `tenon inspect --json` prints."""
        return dict(json.loads(self._summary or "{}"))

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(str, ports)) for ports in (self.inputs, self.outputs))
        return f"<tenon.{type(self).__name__} ({inputs}) -> ({outputs})>"


def _run_and_note(
    native: "_runtime.Session | _SharedSession",
    history: History,
    entries: Sequence[_Description],
    values: Sequence[Any],
    entry: int = 0,
) -> list[Array]:
    decoding = entries[entry].decoding
    history.prepare_call(decoding)
    results = native.run(values, entry)
    history.note_call(decoding, values)
    return results


class Session(Entry, Stateful):
    """The state and working memory of a series of calls. It runs one call at a time."""

    def __init__(self, native: _runtime.Session, model: "Model") -> None:
        self._history = History()
        run: Callable[..., list[Array]] = native.run
        if model.state:
            run = partial(_run_and_note, native, self._history, model._described)
        super().__init__(run, model._described[0])
        self._native = native
        self._model = model
        self.state = model.state
        self._has_windows = model._has_windows
        self.entries = {each.name: Entry(run, each) for each in model._described}

    def _own_session(self) -> AbstractContextManager[_runtime.Session]:
        return nullcontext(self._native)

    def cancel(self) -> None:
        """Makes the call that another thread is running in this session raise `RunError`."""
        self._native.cancel()


class _SharedSession:
    """The one session of a model with state, for which concurrent calls take turns."""

    def __init__(self, native: _runtime.Session) -> None:
        self._native = native
        self._turn = lock_that_fork_awaits()

    def run(self, values: Sequence[Any], entry: int = 0) -> list[Array]:
        self._wait_for_turn()
        try:
            return self._native.run(values, entry)
        finally:
            self._turn.release()

    @contextmanager
    def taken(self) -> Iterator[_runtime.Session]:
        self._wait_for_turn()
        try:
            yield self._native
        finally:
            self._turn.release()

    def _wait_for_turn(self) -> None:
        while not self._turn.acquire(timeout=POLLING_SECONDS):
            check_limits()


class Model(Entry, Stateful):
    """A compiled model, from `tenon.compile` or `tenon.load`. Many threads may call it at once."""

    def __init__(self, native: _runtime.Model, **load_options: Any) -> None:
        self._native = native
        self._load_options = load_options
        self._sources: Inputs = {}
        self._described = _describe(native)
        if any(native.draws_random_numbers(each.position) for each in self._described):
            follow_torch = [each.convention.follows_torch_seed for each in self._described]
            native.set_seeder(partial(seed_call, follow_torch))
        self._history = History()
        self.state = [Port(*port) for port in native.state()]
        uses = (use for each in self._described for use in each.state_uses)
        self._has_windows = any(use.update is Update.SLID for use in uses)
        self._shared = _SharedSession(native.session()) if self.state and self.target else None
        run: Callable[..., list[Array]] = native.run
        if self._shared:
            run = partial(_run_and_note, self._shared, self._history, self._described)
        super().__init__(run, self._described[0])
        self.entries = {each.name: Entry(run, each) for each in self._described}

    def _own_session(self) -> AbstractContextManager[_runtime.Session]:
        return self._shared.taken() if self._shared else nullcontext(self._native.session())

    @property
    def threads(self) -> int:
        """The threads that work on a call, its caller included."""
        return self._native.threads()

    @property
    def target(self) -> str | None:
        """The target whose code was chosen for this CPU, or None if the CPU can run none."""
        return self._native.target()

    def session(self) -> Session:
        """A new session, which shares the model's code and weights and has state of its own."""
        return Session(self._native.session(), self)

    def save(self, path: StrPath) -> None:
        """Writes a `.tenon` file. An existing file is replaced atomically."""
        protect(self._sources, path)
        with replacing(path) as file, self._native.contents() as contents:
            file.write(contents)

    def __reduce__(self) -> tuple[Any, ...]:
        """The copy has the same code, weights and state."""
        # From protocol 5 on, an array can travel out of band, and is then not copied.
        artifact = np.frombuffer(self._native.contents(), np.uint8)
        state = self.get_state() if self._shared else None
        return restore_model, (artifact, self._load_options), state

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        self.set_state(state)


def load(
    path: StrPath,
    *,
    threads: int | None = None,
    copy_weights: bool = True,
    verify_weights: bool = True,
    allow_foreign: bool = False,
) -> Model:
    """Loads a `.tenon` file, which is native code and needs the trust given to a program.

    The file is read into memory and checked, so it may then be changed or deleted. `threads`
    defaults to the physical cores that the process may use. `allow_foreign` loads a model that this
    CPU cannot run, to be read or saved.

    `copy_weights=False` maps weights of over 16 MB instead, so that processes share them. The file
    must then not be written into. With that, `verify_weights=False` skips their checksum.
    """
    name = os.fsencode(path)
    if b"\0" in name:
        raise ValueError(f"the path {path!r} has a null byte in it")
    switches = bool(copy_weights), bool(verify_weights), bool(allow_foreign)
    native = _runtime.Model(name, threads or 0, *switches)
    return Model(native, threads=threads, copy_weights=copy_weights, allow_foreign=allow_foreign)


def restore_model(artifact: Any, options: dict[str, Any]) -> Model:
    """Stored pickles name this function."""
    with memory_file("tenon-artifact") as file:
        file.write(artifact)
        file.flush()
        # Nobody else has this file, so a copy would only take memory.
        return load(path_of(file), **options | {"copy_weights": False})


def load_fresh(file: BinaryIO, *, copy_weights: bool = False, **options: Any) -> Model:
    """Loads an in-memory file that the compiler has just written, so it needs no checksum."""
    return load(path_of(file), copy_weights=copy_weights, verify_weights=False, **options)
