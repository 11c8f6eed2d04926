"""Python's values as those of a file or a command line."""

from __future__ import annotations

import json
import os
import sys
import warnings
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any, Union

from . import _native
from ._native import InputError

FilePath = Union[str, "os.PathLike[str]"]


def to_json(value: object) -> str:
    try:
        return json.dumps(value, default=plain)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(str(error)) from None


def plain(value: Any) -> Any:
    """One step towards what JSON can hold."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, timedelta):
        return value.total_seconds()
    if hasattr(value, "columns") and hasattr(value, "to_dict"):  # A DataFrame would iterate over its header.
        return value.to_dict(orient="records")
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, (set, frozenset)):  # Its order would change from one process to the next.
        return sorted(value)
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return list(value)
    raise TypeError(f"a value of type {type(value).__name__} cannot be written to a file: {value!r}")


def seconds(time: float | str) -> float:
    return _native.seconds(_word(time))


def whole_number(name: str, value: Any, least: int, most: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or not least <= value <= most:
        raise InputError(f"`{name}` must be a whole number from {least} to {most}, not {value!r}")
    return int(value)


def flags(options: Mapping[str, object]) -> list[str]:
    """`keep_going=True` is `--keep-going`; a list repeats its flag, and a dict gives `NAME=VALUE` pairs."""
    words = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            words.append(flag)
        elif isinstance(value, Mapping):
            words += [f"{flag}={key}={_word(item)}" for key, item in value.items()]
        elif isinstance(value, (list, tuple)):
            words += [f"{flag}={_word(item)}" for item in value]
        elif value is not None and value is not False:
            words.append(f"{flag}={_word(value)}")
    return words


def _word(value: object) -> str:
    """As it would read in a file, so that `set` and `params` agree."""
    written = json.loads(to_json(value), parse_float=str)
    return written if isinstance(written, str) else json.dumps(written)


def warn(message: str) -> None:
    """Warns at the line that called into this package."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, stacklevel=level)
