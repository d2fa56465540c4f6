"""Rows of a table as a pandas DataFrame, with the same dtypes whether it is full or empty."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from condorcap.report.tables import Columns, Row

# Arrow's strings would refuse a file name that is not valid UTF-8.
_DTYPES: dict[str, Any] = {
    "int": "Int64", "float": "float64", "bool": "boolean", "str": pd.StringDtype("python"),
    "object": object,
}  # fmt: skip


def data_frame(columns: Columns, rows: Iterable[Row]) -> pd.DataFrame:
    values: dict[str, list[Any]] = {name: [] for name in columns}
    for row in rows:
        for name, column in values.items():
            column.append(row[name])
    return pd.DataFrame({name: _series(kind, values.pop(name)) for name, kind in columns.items()})


def _series(kind: str, values: list[Any]) -> pd.Series[Any]:
    if kind == "time":
        naive = np.array([value and value.removesuffix("Z") for value in values], "datetime64[us]")
        return pd.Series(pd.DatetimeIndex(naive, tz="UTC"))
    if kind == "int":  # a number in an ad can have any size
        values = [None if value is None or abs(value) >= 2**63 else value for value in values]
    return pd.Series(values, dtype=_DTYPES[kind])
