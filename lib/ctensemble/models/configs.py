"""Keras's layers, optimisers and losses as JSON, with the source of any that Keras did not write."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

from ctensemble.errors import InputError
from ctensemble.models.device import keras
from ctensemble.storage.code import Code, capture, is_own

KNOWN = ("keras", "ctensemble", "tensorflow")
INCIDENTAL = ("shared_object_id", "build_config", "compile_config")
ARGUMENTS = "made_with"


@contextmanager
def noting_arguments() -> Iterator[None]:
    """To make a user's layer or model again, Keras needs `get_config` or `**kwargs`. Most have neither."""
    originals = {kind: vars(kind)["__new__"] for kind in (keras.Layer, keras.Model)}

    def noting(original: Any) -> Any:
        def new(kind: type, *args: Any, **kwargs: Any) -> Any:
            made = original(kind, *args, **kwargs)
            if is_own(kind) and not is_own(type(made).get_config):
                vars(made)[ARGUMENTS] = args, kwargs
            return made

        return new

    try:
        for kind, original in originals.items():
            kind.__new__ = noting(original)
        yield
    finally:
        for kind, original in originals.items():
            kind.__new__ = original


def foreign_parts(value: Any) -> Iterator[Any]:
    """The classes and functions in it, such as an activation, that Keras cannot find by name."""
    for part in value._flatten_layers() if isinstance(value, keras.Layer) else [value]:
        for held in part, *getattr(part, "__dict__", {}).values():
            own = held if inspect.isfunction(held) else type(held) if hasattr(held, "get_config") else None
            if own and not hasattr(own, "__wrapped__") and own.__module__.partition(".")[0] not in KNOWN:
                yield own


def described(values: Sequence[Any]) -> tuple[list[dict[str, Any]], Code]:
    code = capture(part for value in values for part in foreign_parts(value))
    try:
        with code.aliased():
            return [_plain(_serialised(value), code) for value in values], code
    except (NotImplementedError, TypeError) as error:
        raise InputError(
            "A run could not keep this model. Make its layers inside the member's `build`, from numbers, text and "
            f"other layers; or give them a `get_config`. Keras says: {error}"
        ) from error


def _serialised(value: Any) -> dict[str, Any]:
    if (arguments := getattr(value, ARGUMENTS, None)) is None:
        return keras.saving.serialize_keras_object(value)
    config = {"trainable": value.trainable}
    return {
        "class_name": type(value).__name__,
        "config": config,
        ARGUMENTS: keras.saving.serialize_keras_object(arguments),
    }


def _plain(value: Any, code: Code) -> Any:
    """Without what differs between two builds of one model, such as the number in `dense_7`."""
    if isinstance(value, list | tuple):
        return [_plain(item, code) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get("class_name") in code.live:  # whatever name it is registered under
        value = value | {"registered_name": value["class_name"]}
    if value.get("class_name") == "Functional":  # its layers refer to each other by name
        return value
    if value.get("class_name") == "DTypePolicy":  # its name is all that it is
        return value["config"]["name"]
    if "class_name" in value and isinstance(value.get("config"), dict):
        value = {key: item for key, item in value.items() if key not in INCIDENTAL}
        value["config"] = {key: item for key, item in value["config"].items() if key != "name"}
    return {key: _plain(item, code) for key, item in value.items()}


def revived(config: Any, code: Code) -> Any:
    if ARGUMENTS in config:
        args, kwargs = revived(config[ARGUMENTS], code)
        layer = code.objects()[config["class_name"]](*args, **kwargs)
        layer.name, layer.trainable = config["config"]["name"], config["config"]["trainable"]
        return layer
    return keras.saving.deserialize_keras_object(deepcopy(config), code.objects(), safe_mode=True)
