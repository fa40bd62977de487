"""A fitted rule in a file, through skops. There is no pickle, and foreign code runs only when it is trusted."""

import io
import pickle
from importlib import import_module
from pathlib import Path
from types import FunctionType
from typing import Any
from zipfile import ZIP_DEFLATED, BadZipFile

from ctensemble.errors import InputError
from ctensemble.storage.code import UNTRUSTED, Code, capture, is_own


def own_code(estimator: Any) -> Code:
    """The user's classes and functions anywhere inside it. Pickle's walk finds them; its bytes are thrown away."""
    found = []

    class Finder(pickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, type | FunctionType) and is_own(value):
                found.append(value)
                return type, (0,)
            return NotImplemented

    Finder(io.BytesIO()).dump(estimator)
    return capture(found)


def dump_rule(estimator: Any, code: Code) -> bytes:
    from skops import io as skops

    with code.aliased():
        return skops.dumps(estimator, compression=ZIP_DEFLATED)


def load_rule(path: Path, code: Code) -> Any:
    from skops import io as skops

    code.objects()  # puts the user's definitions where skops will look for them
    try:
        types = skops.get_untrusted_types(file=path)
        if not code.trusted and (foreign := [name for name in types if not _is_stock(name)]):
            raise InputError(UNTRUSTED.format(what=f"a rule that uses {', '.join(foreign)}"))
        return skops.load(path, trusted=types)
    except (OSError, BadZipFile, ImportError) as error:
        raise InputError(f"The rule in {path} cannot be loaded: {error}") from error


def _is_stock(name: str) -> bool:
    """A class that scikit-learn or this package defines. A function could do anything."""
    module, _, last = name.rpartition(".")
    if not module.startswith(("sklearn.", "ctensemble.ensembles.")):
        return False
    kind = getattr(import_module(module), last, None)
    return isinstance(kind, type) and kind.__module__ == module
