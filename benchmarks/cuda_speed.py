"""Compares the CPU time of PyTorch's CUDA part: upstream's file-by-file commands, and torchport's.

    python benchmarks/cuda_speed.py TARGET --gpu X.Y --accept-nvidia-licence --json

It draws some compiles of each kind, with a fixed seed, and runs each both ways: a batch whole, and its files alone.
Precompiled headers count in full. Linking is left out. It works in the build's own folder.
"""

import argparse
import json
import math
import random
import shlex
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from torchport import TorchportError
from torchport.catalog.recipes import torch_requirement
from torchport.catalog.targets import load_target
from torchport.cli import options as shared
from torchport.cli.display import plain_lines
from torchport.cross.cuda import require_licence
from torchport.cross.fastpath.apply import write_fast_graph
from torchport.cross.fastpath.scan import generate_headers
from torchport.cross.job import Job
from torchport.cross.workspace import Workspace
from torchport.errors import BuildError, InputError
from torchport.formats.ninja import Compile, read_graph
from torchport.sources.download import Downloader
from torchport.sources.mirrors import Mirrors
from torchport.stages.compile import Clock, compile_recipe
from torchport.stages.lock.build import make_lock
from torchport.system import host, process
from torchport.system.cache import Cache

SEED = 1
EMPTIED = "-DNO_GPU_FOR_IT"
HEADERS = "precompiled headers"


@dataclass(frozen=True)
class Pair:
    output: str
    files: int
    ours_cpu_s: float
    stock_cpu_s: float
    ours_peak_mb: int


class Sides:
    def __init__(self, job: Job, scratch: Path) -> None:
        self._job, self._scratch = job, scratch
        fast = write_fast_graph(job)
        self.steps = self._cuda_part(fast)
        self._stock_outputs = {step.source: step.output for step in self._cuda_part("build.ninja")}
        listing = process.output_of(["ninja", "-f", fast, "-t", "compdb"], env=job.environment(), cwd=job.binary)
        self._commands = {each["output"]: each["command"] for each in json.loads(listing)}
        generate_headers(job, self.steps)

    def _cuda_part(self, file: str) -> list[Compile]:
        steps = read_graph(self._job.binary / file).compiles_for(self._job.recipe.targets)
        # A rule's name has its language and its target.
        return [step for step in steps if "cuda" in step.rule.lower()]

    def compare(self, step: Compile) -> Pair:
        (self._job.binary / step.output).parent.mkdir(parents=True, exist_ok=True)
        ours = self._run(shlex.split(self._commands[step.output]), "CCACHE_RECACHE")
        sources = self._sources(step)
        stock = sum(self._run(self._stock_command(source), "CCACHE_DISABLE").cpu_s for source in sources)
        print(f"{step.output}: {ours.cpu_s:.0f} s, and {stock:.0f} s stock", file=sys.stderr)
        return Pair(step.output, len(sources), round(ours.cpu_s, 1), round(stock, 1), ours.peak_mb)

    def _sources(self, step: Compile) -> list[str]:
        if not step.output.startswith("fastpath/"):
            return [step.source]
        lines = (self._job.binary / step.source).read_text().splitlines()
        return [line.split('"')[1] for line in lines if line.startswith('#include "')]

    def _stock_command(self, source: str) -> list[str]:
        """With every kernel, no launcher before nvcc, and outputs that the build does not take for its own."""
        assert self._job.cuda
        output, nvcc = self._stock_outputs[source], str(self._job.cuda.nvcc)
        elsewhere = str(self._scratch / output.replace("/", "-"))
        words = [word.replace(output, elsewhere) for word in shlex.split(self._commands[output]) if word != EMPTIED]
        return words[words.index(nvcc) :] if nvcc in words else words

    def _run(self, command: list[str], cache_mode: str) -> process.Finished:
        finished = process.run(command, env={**self._job.environment(), cache_mode: "1"}, cwd=self._job.binary)
        if finished.status:
            raise BuildError(f"{process.shell_line(command)[-300:]} failed:\n{finished.output[-3000:]}")
        return finished


def kind_of(step: Compile) -> str:
    if step.output.endswith(".pch"):
        return HEADERS
    how = "batched" if step.output.startswith("fastpath/") else "emptied" if EMPTIED in step.flags else "alone"
    return f"{'.cu' if step.is_cuda else '.cpp'} {how}"


def measure(sides: Sides, samples: int, jobs: int) -> dict[str, object]:
    kinds: dict[str, list[Compile]] = {}
    for step in sorted(sides.steps, key=lambda step: step.output):
        kinds.setdefault(kind_of(step), []).append(step)
    headers = kinds.pop(HEADERS, [])
    pairs = {HEADERS: list(process.in_parallel(sides.compare, headers, jobs))} if headers else {}
    drawn = [step for steps in kinds.values() for step in random.Random(SEED).sample(steps, min(samples, len(steps)))]
    for step, pair in zip(drawn, process.in_parallel(sides.compare, drawn, jobs), strict=True):
        pairs.setdefault(kind_of(step), []).append(pair)
    return summarise(pairs, {kind: len(kinds.get(kind, headers)) for kind in pairs})


def summarise(pairs: dict[str, list[Pair]], counts: dict[str, int]) -> dict[str, object]:
    """The combined ratio estimate of a stratified sample."""
    ours = sum(counts[kind] * statistics.mean(pair.ours_cpu_s for pair in drawn) for kind, drawn in pairs.items())
    stock = sum(counts[kind] * statistics.mean(pair.stock_cpu_s for pair in drawn) for kind, drawn in pairs.items())
    variance = sum(
        counts[kind]
        * (counts[kind] / len(drawn) - 1)
        * statistics.variance(pair.ours_cpu_s - ours / stock * pair.stock_cpu_s for pair in drawn)
        for kind, drawn in pairs.items()
        if len(drawn) < counts[kind]
    )
    return {
        "ours_cpu_s": round(ours),
        "stock_cpu_s": round(stock),
        "share": round(ours / stock, 2),
        "share_error": round(math.sqrt(variance) / stock, 2),
        "ours_peak_mb": max(pair.ours_peak_mb for drawn in pairs.values() for pair in drawn),
        "seed": SEED,
        "parts": {kind: {"jobs": counts[kind], "measured": list(map(vars, drawn))} for kind, drawn in pairs.items()},
    }


def run(options: argparse.Namespace) -> dict[str, object]:
    cache, mirrors, wanted = Cache.open(plain_lines()), Mirrors(), torch_requirement(options.torch)
    target = load_target(options.target, **shared.target_options(options), **shared.gpu_options(options))
    if not target.gpus:
        raise InputError("The target has no GPU.", "Add --gpu X.Y.")
    with cache.in_use(), tempfile.TemporaryDirectory(dir=cache.scratch()) as scratch:
        lock = make_lock(target, wanted, cache, mirrors, fused_attention=options.fused_attention)
        workspace = Workspace(lock, Downloader(cache, mirrors))
        require_licence(lock.cuda, workspace.downloader, shared.nvidia_licence(options))
        for need in workspace.needed_by(lock.main):
            compile_recipe(workspace, need, options.jobs, Clock([need], options.jobs, cache.listener))
        with workspace.configured(lock.main, options.jobs) as job:
            return measure(Sides(job, Path(scratch)), options.samples, options.jobs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("target", metavar="TARGET")
    parser.add_argument("--torch", metavar="V")
    shared.add_target_options(parser)
    shared.add_cuda_options(parser)
    parser.add_argument("--samples", type=int, default=3, help="compiles to draw of each kind (default: 3)")
    parser.add_argument("--jobs", type=int, default=min(host.cores(), 4))
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    if options.samples < 2 or options.jobs < 1:
        parser.error("--samples must be 2 or more for an error bar, and --jobs 1 or more")
    try:
        result = run(options)
    except TorchportError as error:
        print(f"error: {error}", file=sys.stderr)
        return error.exit_status
    if options.json:
        print(json.dumps(result, indent=1))
    else:
        print(f"stock: {result['stock_cpu_s']} CPU seconds\nours: {result['ours_cpu_s']} CPU seconds")
        print(f"share: {result['share']} ± {result['share_error']}\nlargest job: {result['ours_peak_mb']} MB")
    return 0


if __name__ == "__main__":
    sys.exit(main())
