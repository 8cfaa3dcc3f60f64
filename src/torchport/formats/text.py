"""Text that was copied from a terminal."""

import re

_ESCAPES = re.compile(r"\x1b(?:\[[0-9;?]{0,40}[A-Za-z]|\(B)")
_TYPOGRAPHY = {"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"', "\u00a0": " ", "\ufeff": ""}
_END = r"(?=[ \t\u00a0]*(?:$|[,\]}#=\r\x1b]))"
_TOML_PARTS = re.compile(
    rf"""(?P<kept>"(?:[^"\\\n]|\\.){{0,4096}}"{_END}|'[^'\n]{{0,4096}}'{_END}|#.*)"""
    rf"""|["\u201c\u201d](?P<double>.{{0,4096}}?)["\u201c\u201d]{_END}"""
    rf"""|['\u2018\u2019](?P<single>.{{0,4096}}?)['\u2018\u2019]{_END}"""
    rf"|[\u00a0\ufeff]|{_ESCAPES.pattern}",
    re.M,
)


def as_printed(text: str) -> str:
    """Without colours, curly quotes and hard spaces."""
    for fancy, plain in _TYPOGRAPHY.items():
        text = text.replace(fancy, plain)
    return _ESCAPES.sub("", text)


def with_plain_punctuation(toml: str) -> str:
    """Only the quotes around a string change, and never what is within it."""

    def plain(found: re.Match[str]) -> str:
        if found["double"] is not None:
            return f'"{found["double"]}"'
        return found["kept"] or (as_printed(found[0]) if found["single"] is None else f"'{found['single']}'")

    return _TOML_PARTS.sub(plain, toml)
