"""Joins the list of features in a /proc/cpuinfo that a terminal or a mail program has wrapped."""

import re

from torchport.catalog import data

_LIST = re.compile(r"^([ \t]*(?:flags|features)[ \t]*:.*)((?:\n[\w \t]*$)+)", re.I | re.M)


def unwrapped(cpuinfo: str) -> str:
    known = {"lm", *(name for cpu in data.cpus().values() for mode in cpu.modes.values() for name in mode.features)}

    def join(found: re.Match[str]) -> str:
        text = found[1]
        for line in filter(str.strip, found[2].split("\n")):
            before, after = re.split(r"\W", text)[-1].lower(), re.split(r"\W", line)[0].lower()
            # A terminal wraps within a word, and a mail program between two.
            within_a_word = before + after in known or (re.match(r"[\d_]", after) and not after.startswith("3dnow"))
            text += line if within_a_word else f" {line}"
        return text + "\n"

    return _LIST.sub(join, cpuinfo)
