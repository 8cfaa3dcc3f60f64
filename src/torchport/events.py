"""What the library tells its caller while it works."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Step:
    """A new piece of work has begun."""

    title: str
    minor: bool = False
    """One of hundreds, which a terminal can show in passing and a log can leave out."""


@dataclass(frozen=True)
class Progress:
    """How far the compiling has come, over all recipes; or PyTorch's own tests, over all files."""

    fraction: float
    seconds_left: float


@dataclass(frozen=True)
class Note:
    """Something that the user should read."""

    text: str


Event = Step | Progress | Note
Listener = Callable[[Event], None]


def ignore(_: object) -> None:
    """The listener of a caller that gave none."""
