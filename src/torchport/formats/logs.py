"""Which line of a log is an error, and not a mention of one."""

import re

_ERROR = re.compile(r"(?:error|Error|ERROR): |Error at |: undefined reference|FAILED at \d")
_REAL = re.compile(
    r"(^|: )(fatal )?error: |^\s*CMake Error|(^|\W)ERROR: |(^|: )[\w.]*Error: |: undefined reference|FAILED at \d"
)


def is_error(line: str) -> bool:
    return bool(_REAL.search(line))


def first_error_in(text: str) -> str | None:
    for candidate in _ERROR.finditer(text):
        before = text[max(0, candidate.start() - 400) : candidate.start()].rpartition("\n")[2]
        line = before + text[candidate.start() : candidate.start() + 400].partition("\n")[0]
        if is_error(line):
            return line.strip()
    return None
