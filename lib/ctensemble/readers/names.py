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


def split_named(name: str) -> str:
    """`train`, `validation` or `test`, also from such as `Training Set`; or else empty."""
    found = re.fullmatch(r"([a-z]+?)[ _-]*(set|data|dataset|split|images|cases)?", name.casefold())
    return SPLITS.get(found[1], "") if found else ""


def tidy(text: str) -> str:
    """One spelling for what looks the same: accents as macOS and Windows store them, spaces, invisible marks."""
    spaced = " ".join(unicodedata.normalize("NFKC", text).split())
    return spaced if spaced.isprintable() else "".join(filter(str.isprintable, spaced)).strip()


def loose(name: str) -> str:
    """What stays of an id when a spreadsheet takes it for a number or someone changes its case."""
    return tidy(name).casefold().removesuffix(".0").lstrip("0") or name[:1]


def natural(name: str) -> list[str | int]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", tidy(name)))]


def stem(name: str) -> str:
    return re.sub(r"(\.nii|\.hdr)?\.[^./]*$", "", name, flags=re.IGNORECASE)
