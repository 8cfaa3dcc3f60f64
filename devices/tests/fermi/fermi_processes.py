"""Runs Python in a process of its own."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

HERE = Path(__file__).parent


def python(*arguments, before=(), status=0, **environment):
    """Returns all that it printed."""
    command = [*before, sys.executable, *arguments]
    settings = os.environ | {name: str(value) for name, value in environment.items()}
    done = subprocess.run(command, env=settings, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert done.returncode == status, done.stdout
    return done.stdout


def program(text, *arguments, **options):
    return python("-c", textwrap.dedent(text), *arguments, **options)
