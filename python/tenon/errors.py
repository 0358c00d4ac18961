"""What Tenon raises and warns of."""


class Error(Exception):
    """The base of all of Tenon's errors."""


class CompileError(Error):
    """The model cannot be compiled."""


class OptionError(CompileError, ValueError):
    """An option is malformed, or does not fit the model."""


class LoadError(Error):
    """The file is no compiled model that this machine can run."""


class InputError(Error):
    """The inputs' number, names, types or shapes do not fit the model."""


class RunError(Error):
    """A call stopped: a check on data failed, memory ran out, or it was cancelled."""


class DeadlineError(RunError, TimeoutError):
    """A call was stopped, as its time was up."""


class InternalError(Error):
    """A bug in Tenon."""


class CompileWarning(UserWarning):
    """The model compiled, but something in it deserves a look."""
