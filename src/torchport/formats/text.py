"""Text that was copied from a terminal."""

import re

_ESCAPES = re.compile(r"\x1b(?:\[[0-9;?]{0,40}[A-Za-z]|\(B)")
_TYPOGRAPHY = {"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"', "\u00a0": " ", "\ufeff": ""}


def as_printed(text: str) -> str:
    """Without colours, curly quotes and hard spaces."""
    for fancy, plain in _TYPOGRAPHY.items():
        text = text.replace(fancy, plain)
    return _ESCAPES.sub("", text)
