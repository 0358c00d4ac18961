"""The classes that replace `onnxruntime.InferenceSession` and `onnxruntime.IOBinding`."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import onnxruntime

from tenon.drop_in import session, values
from tenon.drop_in.description import describe
from tenon.drop_in.foreign import own_options
from tenon.drop_in.options import CACHE_BYTES_ENTRY, CPU_PROVIDERS, PROVIDER, provider_names
from tenon.drop_in.overlay import errors
from tenon.drop_in.overlay.caller import calling_package, is_shipped
from tenon.drop_in.overlay.values import wrapped
from tenon.drop_in.source import view
from tenon.errors import CompileError, Error, InternalError, OptionError

OriginalSession = onnxruntime.InferenceSession
OriginalBinding = onnxruntime.IOBinding
REFUSALS = CompileError, InternalError

# ONNX Runtime's private attributes that libraries read, and the methods that give the same.
GETTERS = {
    "_providers": "get_providers",
    "_provider_options": "get_provider_options",
    "_inputs_meta": "get_inputs",
    "_outputs_meta": "get_outputs",
    "_overridable_initializers": "get_overridable_initializers",
    "_model_meta": "get_modelmeta",
}


class Settings:
    fallback = False
    entries: dict[str, str]
    """What each session gets, unless it has its own."""


settings = Settings()


class InferenceSession(OriginalSession):  # type: ignore[misc, valid-type]
    """ONNX Runtime's session, which passes its calls to Tenon's.

    If `_tenon` is None, the base class does the work.
    """

    _tenon: session.InferenceSession | None = None

    def __init__(
        self,
        path_or_bytes: Any,
        sess_options: Any = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Any] | None = None,
        **keywords: Any,
    ) -> None:
        writes_optimized = getattr(sess_options, "optimized_model_filepath", None)
        # ONNX Runtime's quantiser and optimiser open a session only to get that file.
        if writes_optimized and calling_package() == "onnxruntime":
            super().__init__(path_or_bytes, sess_options, providers, provider_options, **keywords)
            return
        self.__arguments = sess_options, providers, provider_options
        self.__keywords = keywords
        self.__may_fall_back = settings.fallback
        is_bytes = isinstance(path_or_bytes, bytes)
        self._model_bytes = path_or_bytes if is_bytes else None
        self._model_path = None if is_bytes else os.fspath(path_or_bytes)
        self._sess_options = sess_options or onnxruntime.SessionOptions()
        # A later fallback may come in another working directory.
        self.__model = path_or_bytes if is_bytes else Path(path_or_bytes).absolute()
        try:
            self._tenon = own = self.__open(path_or_bytes)
        except Error as error:
            if not self.__may_fall_back:
                raise _load_error(error, self.__model) from None
            self.__fall_back(path_or_bytes, error)
            return
        if writes_optimized:
            _write_optimized(path_or_bytes, sess_options, keywords)
        for name, getter in GETTERS.items():
            setattr(self, name, getattr(own, getter)())

    def __open(self, model: Any) -> session.InferenceSession:
        given, providers, provider_options = self.__arguments
        if self.__may_fall_back:
            others = set(onnxruntime.get_available_providers()) - set(CPU_PROVIDERS)
            if wanted := [name for name in provider_names(providers or ()) if name in others]:
                raise OptionError(f"Tenon has no provider '{wanted[0]}'")
        options = own_options(given)
        options._entries = settings.entries | options._entries
        if isinstance(model, bytes) and is_shipped(model):
            options._entries.setdefault(CACHE_BYTES_ENTRY, "1")
        options.optimized_model_filepath = ""
        return session.InferenceSession(
            model, options, providers, provider_options, **self.__keywords
        )

    def __fall_back(self, model: Any, error: Error) -> None:
        import logging

        super().__init__(model, *self.__arguments, **self.__keywords)
        self._tenon = None
        name = f"'{self._model_path}'" if self._model_path else "a model in memory"
        reason = " ".join(str(error).split())
        logging.getLogger("tenon").warning("tenon: %s stays with ONNX Runtime: %s", name, reason)

    def _recover(self, error: Error) -> None:
        """Falls back, or raises. Some models are compiled only once a feed shows their ranks."""
        if not (self.__may_fall_back and isinstance(error, REFUSALS)):
            raise errors.for_both(error) from None
        self.__fall_back(self.__model, error)

    def run(self, output_names: Any, input_feed: Any, run_options: Any = None) -> Any:
        if own := self._tenon:
            try:
                return own.run(output_names, input_feed, run_options)
            except Error as error:
                self._recover(error)
        return super().run(output_names, input_feed, run_options)

    def run_with_ort_values(
        self, output_names: Any, input_dict_ort_values: Any, run_options: Any = None
    ) -> Any:
        arguments = output_names, input_dict_ort_values, run_options
        if self._tenon:
            return list(map(wrapped, InferenceSession.run(self, *arguments)))
        return super().run_with_ort_values(*arguments)

    def io_binding(self) -> Any:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: Any, run_options: Any = None) -> None:
        if not isinstance(iobinding, values.IOBinding):
            super().run_with_iobinding(iobinding, run_options)
            return
        try:
            iobinding._run(lambda names, feed: InferenceSession.run(self, names, feed, run_options))
        except Error as error:
            raise errors.for_both(error) from None

    def get_session_options(self) -> Any:
        return self._sess_options


def _passing_on(name: str) -> Callable[..., Any]:
    def method(self: InferenceSession, *arguments: Any, **keywords: Any) -> Any:
        if not self._tenon:
            return getattr(OriginalSession, name)(self, *arguments, **keywords)
        if not hasattr(self._tenon, name):
            raise errors.OptionError(f"Tenon's sessions have no method '{name}'")
        try:
            return getattr(self._tenon, name)(*arguments, **keywords)
        except Error as error:
            raise errors.for_both(error) from None

    method.__name__, method.__doc__ = name, getattr(OriginalSession, name).__doc__
    return method


for _name in dir(OriginalSession):
    if not _name.startswith("_") and _name not in vars(InferenceSession):
        setattr(InferenceSession, _name, _passing_on(_name))


class IOBinding(values.IOBinding, OriginalBinding):  # type: ignore[misc, valid-type]
    def __new__(cls, session: Any) -> Any:
        is_tenon = getattr(session, "_tenon", None)
        return super().__new__(cls) if is_tenon else OriginalBinding(session)

    def get_outputs(self) -> list[Any]:
        return list(map(wrapped, self._results))


def _load_error(error: Error, model: Path | bytes) -> Exception:
    try:
        describe(view(model))
    except (OSError, ValueError):
        is_missing = isinstance(model, Path) and not model.exists()
        return (errors.MissingModelError if is_missing else errors.NotOnnxError)(str(error))
    return errors.for_both(error)


def _write_optimized(model: Any, options: Any, keywords: dict[str, Any]) -> None:
    """Lets ONNX Runtime write its optimised graph, in a form that Tenon can open later."""
    # Higher levels write ops and layouts of ONNX Runtime's own.
    highest = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    level = options.graph_optimization_level
    options.graph_optimization_level = min(level, highest, key=int)
    try:
        OriginalSession(model, options, [PROVIDER], **keywords)
    finally:
        options.graph_optimization_level = level
