"""The Chinese, Japanese and Korean letters of a page, for a reader whose machine has none."""

import base64
import io
from unicodedata import east_asian_width

import noto_cjk_sans_otc


def font_face(text: str) -> str:
    """CSS for the family `embedded`, with just those letters; nothing if the text has none."""
    if not (letters := "".join(letter for letter in set(text) if east_asian_width(letter) in "WF")):
        return ""
    from fontTools import subset, ttLib  # slow to import, and seldom needed

    cutter, content = subset.Subsetter(subset.Options(layout_features=[])), io.BytesIO()
    cutter.populate(text=letters)
    cutter.subset(font := ttLib.TTFont(str(noto_cjk_sans_otc.FONT_PATH), fontNumber=0))
    font.save(content)
    source = f"url(data:font/otf;base64,{base64.b64encode(content.getvalue()).decode()})"
    return f"@font-face {{ font-family: embedded; src: {source}; }}"
