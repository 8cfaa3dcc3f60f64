"""Python packages whose recipe lists their extension modules, in place of running setup.py."""

from pathlib import Path

from torchport.compiling.builders import ninja
from torchport.compiling.cuda import architectures
from torchport.compiling.job import Job, OnFraction
from torchport.compiling.precompiling import PRECOMPILE_FLAGS, header_text
from torchport.errors import BuildError
from torchport.resolve.builds.recipe import Extension
from torchport.system.files import copy_file, point_link, write_if_changed
from torchport.system.process import Command

REVISION = 1
INCREMENTAL = False
_CXX_STANDARDS = ("-std=c++", "-std=gnu++")
_RULES = """\
rule compile
  command = $line -MD -MF $out.d -c $in -o $out
  description = Compiling $out
  depfile = $out.d
  deps = gcc
rule link
  command = $line -shared $in -o $out $libraries
  description = Linking $out
"""


def configure(job: Job) -> None:
    """The graph is cheap, so it is written at each build."""


def compile_preflight_files(job: Job) -> list[Path]:
    """These packages are small enough to fail early as a whole."""
    return []


def compile_all(job: Job, on_fraction: OnFraction) -> None:
    steps = "".join(_steps(job, extension) for extension in job.recipe.extensions)
    write_if_changed(job.binary / "build.ninja", _RULES + steps)
    ninja.run(job, (), on_fraction)


def install(job: Job, prefix: Path) -> None:
    for extension in job.recipe.extensions:
        path = job.expand(extension.path)
        copy_file(job.binary / path, prefix / "site" / path)


def _steps(job: Job, extension: Extension) -> str:
    path = job.expand(extension.path)
    # Through a link, so that for another Python ccache finds the files that do not include Python.h.
    python = point_link(job.work / "python", job.python.include)
    flags = ["-O2", "-fPIC", "-DNDEBUG", f"-I{python}", *map(job.expand, extension.flags)]
    sources = _sources(job, extension)
    cxx: Command = [job.cxx, "-std=c++17", *flags]
    text, objects, precompiled = "", [], f"objects/{path}.hpp.pch"
    if extension.precompile:
        header = write_if_changed(job.binary / precompiled.removesuffix(".pch"), header_text(extension.precompile))
        text += _compile_step(precompiled, header, [*cxx, *PRECOMPILE_FLAGS])
    for source in sources:
        objects.append(output := f"objects/{path}/{source.relative_to(job.source)}.o")
        if source.suffix == ".c":
            text += _compile_step(output, source, [job.cc, *(f for f in flags if not f.startswith(_CXX_STANDARDS))])
        elif source.suffix == ".cu":
            text += _compile_step(output, source, _nvcc(job, flags))
        elif extension.precompile:
            text += _compile_step(output, source, [*cxx, "-include-pch", precompiled], precompiled)
        else:
            text += _compile_step(output, source, cxx)
    linker = job.cc if all(source.suffix == ".c" for source in sources) else job.cxx
    libraries = ninja.command_line([*map(job.expand, extension.link)])
    return (
        f"{text}build {ninja.escaped(path)}: link {' '.join(map(ninja.escaped, objects))}\n"
        f"  line = {ninja.command_line([linker])}\n  libraries = {libraries}\n"
    )


def _compile_step(output: str, source: Path, command: Command, after: str = "") -> str:
    inputs = ninja.escaped(source) + (f" | {ninja.escaped(after)}" if after else "")
    return f"build {ninja.escaped(output)}: compile {inputs}\n  line = {ninja.command_line(command)}\n"


def _nvcc(job: Job, flags: list[str]) -> Command:
    assert job.cuda
    gpus = [f"-gencode=arch=compute_{each},code=sm_{each}" for each in architectures(job.cuda.gpus)]
    spelled = [flag.replace("-isystem/", "-isystem=/").replace("-fPIC", "-Xcompiler=-fPIC") for flag in flags]
    compiler: Command = [job.toolchain.tool("ccache"), job.cuda.nvcc, f"-ccbin={job.cuda_host_cxx}"]
    return [*compiler, "-std=c++17", "--expt-relaxed-constexpr", *gpus, *spelled]


def _sources(job: Job, extension: Extension) -> list[Path]:
    found = []
    for pattern in extension.sources:
        if not (matches := sorted(job.source.glob(pattern))):
            raise BuildError(f"{job.recipe.label} has no file {pattern}.", "Correct `sources` in its recipe.")
        found += matches
    return found
