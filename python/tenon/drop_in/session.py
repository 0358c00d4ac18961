"""`tenon.InferenceSession`."""

import contextlib
import copy
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tenon.compiler.cache import Content
from tenon.drop_in.description import Declared, Description, ModelMetadata, NodeArg
from tenon.drop_in.foreign import limits_of, own_options
from tenon.drop_in.options import (
    DATA_FOLDER_ENTRY,
    PROVIDER,
    RunOptions,
    SessionOptions,
    add_compiler_options,
    check_options,
    check_providers,
    compiler_options_of,
)
from tenon.drop_in.profile import Profile
from tenon.drop_in.source import Source, open_other, view
from tenon.drop_in.values import IOBinding, OrtValue, type_of, unwrapped
from tenon.drop_in.variants import Variants
from tenon.errors import CompileError, InputError
from tenon.model import Model
from tenon.model.containers import Group, group
from tenon.support.files import StrPath, is_same_file, protect, replacing
from tenon.support.text import quoted

Feed = Mapping[str, Any]
Names = Sequence[str] | None


class MissingInputError(InputError, ValueError):
    """ONNX Runtime raises a `ValueError` for this."""


class InferenceSession:
    """Runs an ONNX model as `onnxruntime.InferenceSession` does, after compiling it once.

    What is compiled from a path is kept on disk, under `TENON_CACHE_DIR`. A `.tenon` file's path
    works too.

    The options of `tenon.compile` that leave inputs and outputs as they are, such as `precision`,
    can be given as keywords, or as session entries such as `tenon.precision`. ONNX Runtime's own
    keywords are ignored.
    """

    # Sessions that 0.1.0 pickled lack these.
    _fixed: Sequence[tuple[str, int, int]] = ()
    _model_path: str | None = None
    """ONNX Runtime's name, which Optimum reads."""

    def __init__(
        self,
        path_or_bytes: StrPath | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Any] | None = None,
        **keywords: Any,
    ) -> None:
        if not isinstance(path_or_bytes, (str, os.PathLike, bytes)):
            raise TypeError(f"give a path or bytes, not {type(path_or_bytes).__name__}")
        check_providers(providers, provider_options)
        self._options = options = own_options(sess_options)
        add_compiler_options(options, keywords)
        check_options(options)
        # Variants are compiled later, perhaps in another working directory.
        if files := compiler_options_of(options).get("custom_ops"):
            add_compiler_options(options, {"custom_ops": [Path(each).absolute() for each in files]})
        self._profile = Profile(options.profile_file_prefix) if options.enable_profiling else None
        source = path_or_bytes if isinstance(path_or_bytes, bytes) else Path(path_or_bytes)
        if not isinstance(path_or_bytes, bytes):
            self._model_path = os.fspath(path_or_bytes)
        data_dir = options._entries.get(DATA_FOLDER_ENTRY) or None

        with self._timing("session_initialization"):
            self._variants = None
            with contextlib.suppress(OSError, ValueError):
                read = Source(source, data_dir)
                self._variants, description = Variants(read, options), read.description
            if self._variants:
                self._usual = self._variants.usual()
                sources = dict.fromkeys(read.external_files or (), "the model's weights")
            else:
                threads = max(options.intra_op_num_threads, 0) or None
                self._usual = open_other(source, data_dir, threads, compiler_options_of(options))
                description, sources = _describe_ports(self._usual), self._usual._sources
                self._fixed = _fix_dims(description.inputs, options._sizes_by_name)
        self._description = description
        self._positions = {each.name: at for at, each in enumerate(description.outputs)}
        self._names = {each.name for each in description.inputs}
        path = options.optimized_model_filepath
        if path and not (isinstance(source, Path) and is_same_file(source, path)):
            protect(sources, path)
            _copy(source, path)

    def run(
        self, output_names: Names, input_feed: Feed, run_options: RunOptions | None = None
    ) -> list[Any]:
        """Returns the outputs that are named, or all for None."""
        if output_names and (unknown := [x for x in output_names if x not in self._positions]):
            known = quoted(self._positions)
            raise InputError(f"the model has no output {quoted(unknown)}; its outputs are {known}")
        feed = {
            name: value if type(value) is np.ndarray else unwrapped(value)
            for name, value in input_feed.items()
        }
        if run_options is None and self._profile is None:
            results = self._run(feed)
        else:
            with limits_of(run_options), self._timing("model_run"):
                results = self._run(feed)
        for at, keys in self._description.map_keys:
            name = self._description.outputs[at].name
            if not output_names or name in output_names:
                if not keys:
                    raise CompileError(
                        f"cannot tell which ZipMap gives the keys of the output '{name}'; "
                        "tenon.compile gives its values as a matrix"
                    )
                results[at] = [dict(zip(keys, row, strict=True)) for row in results[at].tolist()]
        return (
            [results[self._positions[name]] for name in output_names] if output_names else results
        )

    def run_with_ort_values(
        self,
        output_names: Names,
        input_dict_ort_values: Feed,
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return list(map(OrtValue, self.run(output_names, input_dict_ort_values, run_options)))

    def run_async(
        self,
        output_names: Names,
        input_feed: Feed,
        callback: Callable[[list[Any], Any, str], None],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Calls `callback` on another thread, with the results, `user_data` and an error's text."""
        from tenon.drop_in import background

        feed = self._completed(input_feed)

        def work() -> None:
            try:
                results, fault = self.run(output_names, feed, run_options), ""
            except Exception as error:
                results, fault = [], str(error) or repr(error)
            callback(results, user_data, fault)

        background.submit(work)

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        iobinding._run(lambda names, feed: self.run(names, feed, run_options))

    def get_inputs(self) -> list[NodeArg]:
        return [self._argument(each) for each in self._description.inputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [self._argument(each) for each in self._description.overridable]

    def get_outputs(self) -> list[NodeArg]:
        """As the file declares them, with what the compiler has inferred."""
        declared = [self._argument(each) for each in self._description.outputs]
        if self._usual is None:
            return declared
        names = {dim for each in self.get_inputs() for dim in each.shape}
        inferred = map(_declared_by, group(self._usual.outputs))
        return [_merged(own, other, names) for own, other in zip(declared, inferred, strict=True)]

    def get_modelmeta(self) -> ModelMetadata:
        return copy.deepcopy(self._description.metadata)

    def get_session_options(self) -> SessionOptions:
        return copy.deepcopy(self._options)

    def get_providers(self) -> list[str]:
        return [PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {PROVIDER: {}}

    def set_providers(
        self, providers: Sequence[Any] | None = None, provider_options: Sequence[Any] | None = None
    ) -> None:
        check_providers(providers, provider_options)

    def disable_fallback(self) -> None:
        """There is no other provider to fall back on."""

    enable_fallback = disable_fallback

    def get_profiling_start_time_ns(self) -> int:
        return self._profile.start if self._profile else 0

    def end_profiling(self) -> str:
        """Writes the time of each call as a Chrome trace, and returns the file's name."""
        profile, self._profile = self._profile, None
        return profile.write() if profile else ""

    def _timing(self, name: str) -> contextlib.AbstractContextManager[None]:
        return self._profile.timing(name) if self._profile else contextlib.nullcontext()

    def _argument(self, value: Declared) -> NodeArg:
        shape = self._variants.shape_of(value) if self._variants else list(value.shape)
        return NodeArg(value.name, value.type, shape)

    def _completed(self, feed: Feed) -> Feed:
        """Returns the feed with None for each optional input that is left out."""
        missing = [each for each in self._description.inputs if each.name not in feed]
        if required := [each.name for each in missing if not each.type.startswith("optional")]:
            raise MissingInputError(
                f"no value was given for input {quoted(required)}; the feed has {quoted(feed)}"
            )
        return {**feed, **dict.fromkeys(each.name for each in missing)}

    def _run(self, feed: Feed) -> list[Any]:
        model = self._usual
        if model is None or feed.keys() != self._names:
            feed = self._completed(feed)
            model = self._variants.for_feed(feed) if self._variants else model
        assert model
        for name, axis, size in self._fixed:
            if (given := np.shape(feed[name])[axis : axis + 1]) and given != (size,):
                raise InputError(
                    f"axis {axis} of input '{name}' is {given[0]}, and the options fix it at {size}"
                )
        try:
            return model.run(feed)
        except InputError:
            if self._variants and (scalars := self._unwrapped_scalars(feed)):
                return self._run({**feed, **scalars})
            # ONNX Runtime lets dims of the same name differ in size, and some exports rely on that.
            if self._variants and self._variants.has_disagreeing_dims(feed):
                with contextlib.suppress(InputError, CompileError):
                    return self._variants.for_feed(feed, is_untied=True).run(feed)
            raise

    def _unwrapped_scalars(self, feed: Feed) -> Feed:
        """ONNX Runtime takes an array of one element for an input of rank 0."""
        return {
            each.name: value.reshape(())
            for each in (*self._description.inputs, *self._description.overridable)
            if each.has_rank and not each.shape and "seq" not in each.type
            if isinstance(value := feed.get(each.name), np.ndarray)
            if value.ndim and value.size == 1
        }


def _declared_by(ports: Group) -> Declared:
    kind = type_of(ports.port.dtype)
    kind = f"seq({kind})" if ports.is_sequence else kind
    has_shape = not ports.is_sequence and ports.port.shape != ("...",)
    shape: list[int | str | None] = list(ports.port.shape) if has_shape else []
    return Declared(ports.name, f"optional({kind})" if ports.is_optional else kind, shape)


def _describe_ports(model: Model) -> Description:
    inputs, outputs = (
        [*map(_declared_by, group(ports))] for ports in (model.inputs, model.outputs)
    )
    return Description(inputs, [], outputs, ModelMetadata(), [])


def _fix_dims(inputs: list[Declared], sizes: Mapping[str, int]) -> list[tuple[str, int, int]]:
    """Applies free-dim overrides to a compiled model. Returns (input, axis, size) to check."""
    fixed = []
    for each in inputs:
        for axis, dim in enumerate(each.shape):
            if isinstance(dim, str) and dim in sizes:
                each.shape[axis] = sizes[dim]
                fixed.append((each.name, axis, sizes[dim]))
    return fixed


def _merged(declared: NodeArg, inferred: NodeArg, input_dims: set[int | str | None]) -> NodeArg:
    """A known size wins over a name, and the file's name for a dim over the compiler's."""
    if "map" in declared.type:
        return declared
    is_same_rank = len(declared.shape) == len(inferred.shape)
    given = declared.shape if is_same_rank else [None] * len(inferred.shape)
    shape = [
        found if isinstance(found, int) or (own is None and found in input_dims) else own
        for own, found in zip(given, inferred.shape, strict=True)
    ]
    return NodeArg(
        declared.name, inferred.type if "undefined" in declared.type else declared.type, shape
    )


def _copy(source: Content, path: str) -> None:
    with replacing(path) as file:
        file.write(view(source))
