"""Comparing names as people mean them."""

import re
import unicodedata

SPLITS = {
    "train": "train",
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "dev": "validation",
    "test": "test",
    "testing": "test",
}


def tidy(text: str) -> str:
    """One spelling for accents, which macOS and Windows store differently, and for spaces."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def loose(name: str) -> str:
    """What stays of an id when a spreadsheet drops its leading zeros or someone changes its case."""
    return tidy(name).casefold().lstrip("0") or name[:1]


def natural(name: str) -> list[str | int]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", tidy(name)))]


def stem(name: str) -> str:
    return re.sub(r"(\.nii)?\.[^./]*$", "", name, flags=re.IGNORECASE)
