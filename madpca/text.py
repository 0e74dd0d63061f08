"""Values as text for people."""

import difflib
import json
import math
import re
from collections.abc import Iterable

# Control characters could drive a terminal, and direction overrides could reorder what is shown.
_UNSAFE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def suggestion(name: str, offered: Iterable[str]) -> str | None:
    """A hint with the name that was probably meant, if there is one."""
    by_folded = {other.casefold(): other for other in offered}
    close = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    return f"Did you mean {by_folded[close[0]]!r}?" if close else None


def cell(value: object) -> str:
    """A value as a table shows it."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float):
        return f"{value:.0f}" if 1e5 <= abs(value) < 1e12 else f"{value:.5g}"
    if isinstance(value, dict):
        return printable(json.dumps(value, ensure_ascii=False))
    if isinstance(value, list):
        return "[" + ", ".join(map(cell, value)) + "]"
    return printable(str(value)).replace("\n", "\\n")
