"""CSV whose text stays text in a spreadsheet, and comes back unchanged."""

from pathlib import Path

import pandas as pd

FORMULA = r"'*[=+\-@\t\r]"
TEXT = (
    "protocol",
    "experiment",
    "role",
    "model",
    "image",
    "scan",
    "patient",
    "group",
    "label",
    "predicted",
    "class",
    "warning",
    "stands for",
)


def to_csv(table: pd.DataFrame) -> str:
    """Text that a spreadsheet would run as a formula gains an apostrophe."""

    def guarded(column: pd.Series | pd.Index) -> pd.Series | pd.Index:
        text = column.astype(str)
        return column.where(~text.str.match(FORMULA), "'" + text)

    safe = (
        table.apply(lambda column: column if pd.api.types.is_numeric_dtype(column) else guarded(column))
        if len(table)
        else table
    )
    return safe.set_axis(guarded(table.columns), axis=1).to_csv(index=False, lineterminator="\n")


def read_csv(path: Path) -> pd.DataFrame:
    table = pd.read_csv(path, dtype=dict.fromkeys(TEXT, str), keep_default_na=False, na_values=[""])
    text = [name for name in TEXT if name in table]
    return table.assign(**{name: unguarded(table[name].fillna("")) for name in text})


def unguarded(text: pd.Series) -> pd.Series:
    return text.str.replace(f"^'(?={FORMULA})", "", regex=True)
