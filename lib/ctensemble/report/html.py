"""Pieces of HTML. Every value passes through `escape`, so users' text stays text."""

import base64
from collections.abc import Iterable
from html import escape
from pathlib import Path

import pandas as pd

NOT_A_DEVICE = "This is research software, not a diagnostic device. Do not use it for decisions about patients."
SYNTHETIC = "The data is synthetic: generated phantom slices, not patients. The scores show the method, not its worth."
MOST_ROWS = 60


def note(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def banner(text: str) -> str:
    style = "border-left:4px solid #e69f00;background:#e69f0022;padding:.5em .9em"
    return f'<p style="{style}"><strong>{escape(text)}</strong></p>'


def bullets(items: Iterable[str]) -> str:
    return "<ul>" + "".join(f"<li>{escape(item)}</li>" for item in items) + "</ul>"


def caption(text: str) -> str:
    return f'<p class="caption"><em>{escape(text)}</em></p>'


def cell(value: object) -> str:
    if isinstance(value, float):
        return "" if pd.isna(value) else f"{value:.1e}" if 0 < abs(value) < 1e-3 else f"{value:.3f}"
    return f"{value:,}" if type(value) is int else "" if value is None or value is pd.NA else str(value)


def table(frame: pd.DataFrame, title: str = "") -> str:
    if frame.empty:
        return caption(f"{title} None.")
    head = "".join(f"<th>{escape(str(name)).replace('balanced_', 'balanced ')}</th>" for name in frame.columns)
    rows = frame.head(MOST_ROWS).astype(object).itertuples(index=False)
    body = "".join("<tr>" + "".join(f"<td>{escape(cell(value))}</td>" for value in row) + "</tr>" for row in rows)
    title += f" The first {MOST_ROWS} of {len(frame):,} rows; the CSV file has all." * (len(frame) > MOST_ROWS)
    return (
        f'{caption(title)}<div class="table"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'
    )


def picture(content: bytes, kind: str, title: str) -> str:
    source = f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
    return f'<img alt="{escape(title)}" src="{source}">{caption(title)}'


def markdown(text: str) -> str:
    """A notebook's own prose."""
    from nbconvert.filters import markdown2html

    return markdown2html(text)


def document(title: str, body: str) -> str:
    style = Path(__file__).with_name("report.css").read_text(encoding="utf-8")
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{style}</style></head><body><main>{body}</main></body></html>\n"
    )
