"""A real machine, reached through the user's own ssh."""

import contextlib
import itertools
import json
import shlex
import threading
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from torchport.cross.installation import packages_in, refusal
from torchport.cross.machine import PAYLOADS
from torchport.errors import BuildError, InputError
from torchport.events import Listener, Step
from torchport.formats.records import from_plain, parse_toml
from torchport.model.target import Target
from torchport.system import ssh
from torchport.system.files import files_under
from torchport.system.process import Finished

T = TypeVar("T")
R = TypeVar("R")
_MARK = b"@board "
# Each is tried, since a version manager's shim may be there without its Python.
_FIRST_PYTHON = 'for p; do "$p" -BSc "" 2>/dev/null && exec "$p" -Bc "$0"; done; echo "it has no python3" >&2'
_RUN_FIRST_LINE = "import json, sys; exec(json.loads(sys.stdin.buffer.readline().decode()))"
_INSTALL_LIMIT_S = 3600
# Bytecode, and the files that checks write.
_SPARE_MB = 64


class Board:
    """One connection does everything, so a password is asked for once."""

    isolated = False

    def __init__(self, address: str, session: ssh.Session, keeps: Sequence[str]) -> None:
        self.description = address if "://" in address else f"ssh://{address}"
        self.keeps = tuple(keeps)
        self._session = session
        self._folder = ""
        self._numbers = itertools.count()
        self._replies: dict[int, Future[Any]] = {}
        self._sending = threading.Lock()
        self._ended = False
        threading.Thread(target=self._listen, daemon=True).start()

    @classmethod
    @contextlib.contextmanager
    def connect(cls, address: str, target: Target, keeps: Sequence[str]) -> Iterator["Board"]:
        """A command over ssh gets no login profile, so the target's own Python is named."""
        pythons = [target.venv and f"{target.venv}/bin/python3", target.interpreter]
        pythons += [target.python and "python{}.{}".format(*target.python.split(".")), "python3"]
        command = shlex.join(["sh", "-c", _FIRST_PYTHON, _RUN_FIRST_LINE, *filter(None, pythons)])
        with ssh.Session(address, command) as session:
            session.send([json.dumps((PAYLOADS / "board_agent.py").read_text()).encode() + b"\n"])
            yield cls(address, session, keeps)

    def prepare(self, wheels: Sequence[Path]) -> Target:
        """Makes a folder with room for `wheels`, and describes the machine."""
        needed_mb = (sum(map(_room_for, wheels)) >> 20) + _SPARE_MB
        answer = self._ask("make_folder", needed_mb=needed_mb)
        if answer["folder"] is None:
            free = ", ".join(f"{place} has {mb} MB" for place, mb in answer["free_mb"].items())
            raise InputError(
                f"The test needs {needed_mb} MB free on {self.description}, and {free or 'no folder is usable'}.",
                "Free some space there, or set its TMPDIR to a larger disk that allows programs.",
            )
        self._folder = answer["folder"]
        for path in files_under(PAYLOADS):
            if "__pycache__" not in path.parts:
                self._send(path, f"payloads/{path.relative_to(PAYLOADS).as_posix()}")
        probed = self._python(["payloads/probe.py"], 300, {})
        if probed.status:
            raise InputError(f"Could not probe {self.description}: {probed.output[-300:]}", "Check its Python.")
        facts = parse_toml("".join(probed.output.rpartition("format_version = ")[1:]), self.description)
        return from_plain(facts, Target, self.description)

    def install(self, wheels: Sequence[Path], listener: Listener) -> None:
        listener(Step(f"Copying {len(wheels)} wheels to {self._folder} on {self.description}"))
        for wheel in wheels:
            self._send(wheel, f"wheels/{wheel.name}")
        listener(Step("Installing them there with its own pip"))
        words = ["payloads/install_wheels.py", self._folder, *packages_in(wheels)]
        if (finished := self._python(words, _INSTALL_LIMIT_S, {})).status:
            raise refusal(finished.output)

    def run_payload(self, name: str, argument: str, timeout_s: float) -> Finished:
        return self._python(
            [f"{self._folder}/payloads/{name}", argument], timeout_s, {"PYTHONPATH": f"{self._folder}/site"}
        )

    def in_parallel(self, function: Callable[[T], R], items: Iterable[T], jobs: int) -> list[R]:
        with ThreadPoolExecutor(jobs) as threads:
            try:
                return list(threads.map(function, items))
            except BaseException:
                # The other threads are waiting for replies.
                self._session.close()
                raise

    def _python(self, words: Sequence[str], timeout_s: float, env: Mapping[str, str]) -> Finished:
        answer = self._ask("run", words=words, timeout_s=timeout_s, env=env)
        return Finished(answer["status"], answer["output"], 0, 0)

    def _send(self, file: Path, name: str) -> None:
        with file.open("rb") as content:
            self._ask("receive", iter(lambda: content.read(1 << 20), b""), name=name, size=file.stat().st_size)

    def _ask(self, action: str, blocks: Iterable[bytes] = (), **details: object) -> Any:
        reply: Future[Any] = Future()
        with self._sending:
            number = next(self._numbers)
            self._replies[number] = reply
            request = json.dumps({"do": action, "id": number, **details}).encode() + b"\n"
            self._session.send(itertools.chain([request], blocks))
        if not self._ended and (answer := reply.result()):
            return answer
        said = self._session.last_words()
        if not self._folder:
            raise InputError(
                f"Could not use {self.description}: {said}",
                "Check that ssh reaches it, and that it has Python 3.6 or later.",
            )
        raise BuildError(
            f"The connection to {self.description} ended: {said}",
            f"Run the command again. If the machine lost power, remove {self._folder} there.",
        )

    def _listen(self) -> None:
        # A login script may print too.
        for line in self._session.lines():
            if line.startswith(_MARK) and line.endswith(b"\n"):
                answer = json.loads(line[len(_MARK) :])
                self._replies.pop(answer["id"]).set_result(answer)
        self._ended = True
        for reply in list(self._replies.values()):
            reply.set_result(None)


def _room_for(wheel: Path) -> int:
    """An old pip unpacks a wheel, and then copies it."""
    with zipfile.ZipFile(wheel) as archive:
        return wheel.stat().st_size + 2 * sum(entry.file_size for entry in archive.infolist())
