"""The target's bare system on its emulated CPU, in namespaces of its own where the host allows them."""

import signal
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from torchport.cross.emulator import Emulator, write_launcher
from torchport.cross.inputs import conda_prefix, debian_root, key_of_files
from torchport.formats.elf import is_elf
from torchport.formats.records import to_plain
from torchport.model.machine import Emulation
from torchport.model.testbed import Testbed
from torchport.sources.download import Downloader
from torchport.system import process
from torchport.system.files import key_of, write_if_changed

PAYLOADS = Path(__file__).parent.parent / "payloads"
_REVISION = 2


@dataclass(frozen=True)
class Machine:
    emulation: Emulation
    emulator: Emulator
    root: Path
    view: Path
    """The root with this CPU's /proc/cpuinfo, and launchers for its programs."""
    bubblewrap: Path | None
    scratch: Path
    python_home: Path
    installation: Path | None = None

    @classmethod
    def unpack(cls, testbed: Testbed, downloader: Downloader) -> "Machine":
        cache = downloader.cache
        emulator, root = Emulator.unpack(testbed, downloader), debian_root(downloader, testbed.root)
        python = conda_prefix(downloader, testbed.python) if testbed.python else None
        files = key_of_files((*testbed.root, *testbed.python, *testbed.emulator))
        key = key_of(files, to_plain(testbed.emulation), str(cache.root), _REVISION)
        view = cache.ensure(
            "machines", key, lambda folder: _fill_view(folder, root, python, emulator, testbed.emulation)
        )
        bubblewrap = conda_prefix(downloader, testbed.sandbox) / "bin/bwrap"
        machine = cls(testbed.emulation, emulator, root, view, bubblewrap, cache.scratch(), python or view / "usr")
        return machine if machine.run(["/bin/sh", "-c", ":"]).status == 0 else replace(machine, bubblewrap=None)

    @property
    def isolated(self) -> bool:
        return self.bubblewrap is not None

    @property
    def description(self) -> str:
        return f"{self.emulator.qemu.name.removesuffix('-static')} -cpu {self.emulation.model}"

    @property
    def qemu(self) -> list[str | Path]:
        return self.emulator.command(self.emulation.model, self.view)

    def run(
        self,
        command: process.Command,
        *,
        reads: Sequence[Path] = (),
        writes: Sequence[Path] = (),
        cwd: Path | None = None,
        on_line: Callable[[str], None] | None = None,
        timeout_s: float | None = None,
        interactive: bool = False,
    ) -> process.Finished:
        """It sees its root, its installation, `reads` and `writes`, all at their paths on the host."""
        with tempfile.TemporaryDirectory(dir=self.scratch) as name:
            home = Path(name)
            env = {
                "PATH": f"{self.view}/launchers",
                "HOME": name,
                "PYTHONHOME": str(self.python_home),
                "TORCHPORT_ROOT": str(self.root),
                "PYTHONNOUSERSITE": "1",
                "PYTHONPYCACHEPREFIX": f"{self.installation or home}/bytecode",
                **(process.from_host("TERM") if interactive else {}),
            }
            if self.installation:
                env["PYTHONPATH"] = f"{self.installation}/site"
                env["PATH"] += f":{self.installation}/site/bin"
                reads, writes = [*reads, self.installation], [*writes, self.installation / "bytecode"]
            # The shell finds launchers on the PATH, and says so when there is none.
            line = ["/bin/sh", "-c", 'ulimit -c 0; exec "$@"', "torchport", *command]
            sandbox = self._sandbox(reads, [home, *writes], cwd or home)
            return process.run(
                [*sandbox, *line],
                env=env,
                cwd=cwd or home,
                on_line=on_line,
                timeout_s=timeout_s,
                interactive=interactive,
            )

    def run_in(self, folder: Path, command: process.Command) -> int:
        """On the user's terminal. The status is as a shell would give it."""
        status = self.run(command, writes=[folder], cwd=folder, interactive=True).status
        return 128 - status if status < 0 else status

    def _sandbox(self, reads: Sequence[Path], writes: Sequence[Path], cwd: Path) -> list[str | Path]:
        if self.bubblewrap is None:
            return []
        words: list[str | Path] = [self.bubblewrap, "--unshare-user", "--unshare-all", "--die-with-parent"]
        words += ["--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
        # The user's folders come first, since one of them may hold the cache.
        own = [
            self.root,
            self.view,
            self.emulator.qemu,
            *([] if self.view in self.python_home.parents else [self.python_home]),
        ]
        mounts = [("--bind", path) for path in writes]
        mounts += [("--ro-bind", path) for path in (*own, PAYLOADS, *reads)]
        for how, path in sorted(mounts, key=lambda mount: len(mount[1].parts)):
            words += [how, path, path]
        for program in ("/bin/sh", "/usr/bin/env"):
            words += ["--ro-bind", self.emulator.busybox, program]
        return [*words, "--chdir", cwd]


def _fill_view(view: Path, root: Path, python: Path | None, emulator: Emulator, emulation: Emulation) -> None:
    """QEMU looks in its root first for every path, which is how libraries come to see the right CPU."""
    for name in ("bin", "etc", "lib64", "usr"):
        # From Debian 13, only the links that a package would have made lead out of usr.
        (view / name).symlink_to(root / name if (root / name).exists() else root / "usr" / name)
    _merge_libraries(view / "lib", [root / "usr/lib", root / "lib"])
    write_if_changed(view / "proc/cpuinfo", emulation.cpuinfo)
    cpus, everyone = view / "sys/devices/system/cpu", f"0-{emulation.cores - 1}\n"
    for name in ("online", "possible", "present"):
        write_if_changed(cpus / name, everyone)
    write_if_changed(cpus / "kernel_max", f"{emulation.cores - 1}\n")
    for core in range(emulation.cores):
        topology = {"core_id": f"{core}\n", "physical_package_id": "0\n", "core_siblings_list": everyone}
        for name, text in topology.items():
            write_if_changed(cpus / f"cpu{core}/topology/{name}", text)

    qemu, launchers = emulator.command(emulation.model, view), view / "launchers"
    programs = {path.name: path for folder in ("bin", "usr/bin") for path in (view / folder).iterdir() if is_elf(path)}
    if python:
        programs["python3"] = python / "bin/python3"
    for name, program in {**programs, "python": programs["python3"]}.items():
        write_launcher(launchers / name, qemu, program)
    for name in ("pip", "pip3"):
        write_launcher(launchers / name, [launchers / "python3", "-m", "pip"])


def _merge_libraries(merged: Path, folders: Sequence[Path]) -> None:
    """QEMU sends statx to the host, so a loader that misses once in a folder takes it for absent from then on."""
    merged.mkdir()
    for name, path in {path.name: path for folder in folders for path in folder.glob("*")}.items():
        if "-linux-" in name and path.is_dir():
            _merge_libraries(merged / name, [folder / name for folder in folders])
        else:
            (merged / name).symlink_to(path)


def ending_of(status: int) -> str:
    """A signal's name or "status N". The sandbox reports a signal as a shell does."""
    number = -status if status < 0 else status - 128
    return signal.Signals(number).name if 0 < number < 32 else f"status {status}"
