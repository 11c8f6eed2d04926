"""A pipeline's table of results, as `hetsched results` gives it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from . import _command
from ._values import FilePath, flags

# As in JSON, so that an id such as `007` stays text.
NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(?P<fraction>(\.[0-9]+)?([eE][-+]?[0-9]+)?)")


def results(
    file: FilePath = "pipeline.toml", *targets: FilePath, sort: str | Sequence[str] = (), all: bool = False
) -> list[dict[str, Any]]:
    """A flat dict for each result of a task with `metrics`, earlier ones too, for `pandas.DataFrame`.

    A field or parameter whose values all read as numbers is given as numbers.

    Args:
        file: the pipeline's file.
        *targets: only these tasks.
        sort: the columns to sort by. With `-` in front, the highest comes first.
        all: whether to give the columns in which the rows do not differ too.

    Raises:
        InputError: if the file, a target or a column is not there.
    """
    order = [sort] if isinstance(sort, str) else list(sort)
    table = _command.query("results", *flags({"sort": order, "all": all}), "--", file, *targets)
    columns = {}
    for column in table["columns"]:
        group, key = column["group"], column["key"]
        cells = [(row if group == "row" else row[group]).get(key) for row in table["rows"]]
        columns[column["name"]] = _as_numbers(cells) if group in ("item", "params") else cells
    return [dict(zip(columns, cells)) for cells in zip(*columns.values())]


def _as_numbers(cells: list[str | None]) -> Sequence[object]:
    numbers: list[float | None] = []
    for cell in cells:
        if not cell:
            numbers.append(None)
        elif number := NUMBER.fullmatch(cell):
            numbers.append(float(cell) if number["fraction"] else int(cell))
        else:
            return cells
    return numbers
