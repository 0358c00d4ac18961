"""Runs compiled models under qemu-user. `make check-emulated` builds what this needs."""

import math
import struct
import subprocess
import tempfile
import weakref
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx

import tenon
import tenon.compiler.child
import tenon.compiler.compile
from tenon import _runtime

PROGRAMS = Path(__file__).parents[2] / "build-emulated"
BAD_INPUT = 1


def emulator(architecture, cpu):
    """The start of a command line."""
    libraries = ["-L", "/usr/aarch64-linux-gnu"] if architecture == "aarch64" else []
    return [f"qemu-{architecture}", "-cpu", cpu, *libraries]


class EmulatedSession:
    """A session of `model`, a native one, in tests/emulated/ServeModel.cpp."""

    def __init__(self, model, architecture, cpu):
        self._entries = model.entries()
        program = PROGRAMS / architecture / "serve" / "serve-model"
        with tempfile.NamedTemporaryFile() as file:
            file.write(model.contents())
            file.flush()
            self._process = subprocess.Popen(
                [*emulator(architecture, cpu), program, file.name, str(model.threads())],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            )
            weakref.finalize(self, self._process.communicate)
            self.target = self._status(tenon.LoadError)

    def run(self, values, entry=0):
        _, inputs, outputs = self._entries[entry]
        arrays = [np.asarray(value) for value in values]
        self._send(entry, len(arrays))
        for array in arrays:
            self._send(onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.ndim, *array.shape)
            self._process.stdin.write(array.tobytes())
        self._process.stdin.flush()
        self._status(tenon.RunError)
        results = [self._tensor(tenon.Port(*port).dtype) for port in outputs]
        for array, port in zip(arrays, inputs, strict=True):
            after = self._tensor(array.dtype)
            if tenon.Port(*port).is_written:
                array[...] = after
        return results

    def _send(self, *words):
        self._process.stdin.write(struct.pack(f"<{len(words)}q", *words))

    def _read(self, size):
        data = self._process.stdout.read(size)
        assert len(data) == size, f"the emulated program ended with {self._process.wait()}"
        return bytearray(data)

    def _words(self, count):
        return struct.unpack(f"<{count}q", self._read(8 * count))

    def _status(self, usual_error):
        code, size = self._words(2)
        text = self._read(size).decode()
        if code:
            raise (tenon.InputError if code == BAD_INPUT else usual_error)(text)
        return text

    def _tensor(self, dtype):
        shape = self._words(*self._words(1))
        return np.frombuffer(self._read(math.prod(shape) * dtype.itemsize), dtype).reshape(shape)


def amx_compiler():
    """Gives x86-64-v3 the kernels for AMX, as loops: tests/emulated/EmulatedTiles.cpp."""
    return Path(tenon.compiler.child.COMPILER).resolve().with_name("tenon-compile-emulated-amx")


def emulate_aarch64(target):
    """From now on `tenon.compile` defaults to `target`, and every model runs in an emulator."""
    native_model, flags_for = _runtime.Model, tenon.compiler.compile.flags_for
    # The oldest CPU shows an instruction that the target does not allow.
    cpu = {"aarch64": "cortex-a53", "neoverse-n1": "neoverse-n1"}.get(target, "max")

    class Model:
        def __init__(self, *arguments):
            self._native = native_model(*arguments[:-1], True)

        def __getattr__(self, name):
            return getattr(self._native, name)

        def session(self):
            return EmulatedSession(self._native, "aarch64", cpu)

        @cached_property
        def _session(self):
            return self.session()

        def run(self, values, entry=0):
            return self._session.run(values, entry)

    def flags_with_target(*arguments, **named):
        flags = flags_for(*arguments, **named)
        is_given = any(flag.startswith("--target=") for flag in flags)
        return flags if is_given else [*flags, f"--target={target}"]

    _runtime.Model, tenon.compiler.compile.flags_for = Model, flags_with_target
