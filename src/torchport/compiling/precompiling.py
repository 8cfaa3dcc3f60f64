"""How a list of headers becomes a precompiled header."""

from collections.abc import Iterable

PRECOMPILE_FLAGS = ("-x", "c++-header", "-fpch-instantiate-templates", "-Xclang", "-fno-pch-timestamp")


def header_text(headers: Iterable[str]) -> str:
    return "".join(f"#include <{header}>\n" for header in headers)
