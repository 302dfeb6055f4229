"""Users' own assumptions and networks. Only an explicit request ever runs their code."""

import hashlib
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType

import cloudpickle

from smtom.errors import SmtomError

_PREFIX = "smtom_plugin_"


def load_plugin(path: Path | str) -> ModuleType:
    """Run a Python file, so that the kinds and models that it defines can be used by name.

    Args:
        path: the Python file to run.
    """
    path = Path(path).resolve()
    name = f"{_PREFIX}{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    loader = SourceFileLoader(name, str(path))
    spec = spec_from_loader(name, loader)
    assert spec is not None
    sys.modules[name] = module = module_from_spec(spec)
    try:
        loader.exec_module(module)
    except Exception as error:
        del sys.modules[name]
        raise _failure(error, _line_in_plugin(error) or str(path)) from error
    cloudpickle.register_pickle_by_value(module)  # Workers need not have the file.
    return module


@contextmanager
def plugin_errors() -> Iterator[None]:
    """Turn an exception that passed through a plugin's code into an error that names the line."""
    try:
        yield
    except (SmtomError, OSError):  # These have messages of their own.
        raise
    except Exception as error:
        if (line := _line_in_plugin(error)) is None:
            raise
        raise _failure(error, line) from error


def _line_in_plugin(error: Exception) -> str | None:
    """The file and line of the innermost plugin code that an error passed through, if any."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if frame.f_globals.get("__name__", "").startswith(_PREFIX):
            # Code that was sent to a worker has lost its own `co_filename`.
            return f"{frame.f_globals['__file__']}, line {line}"
    return None


def _failure(error: Exception, where: str) -> SmtomError:
    return SmtomError(f"{where}: the plugin failed with {type(error).__name__}: {error}")
