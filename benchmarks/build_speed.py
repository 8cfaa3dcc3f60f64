"""Compares the CPU time of cold PyTorch builds: upstream's CMake with cross GCC, and torchport's.

    python benchmarks/build_speed.py BOARD:SYSTEM --json

Both sides are configured afresh, with the same options and targets. Configuring, generating code, and choosing and
precompiling headers are measured in full. Compiles are sampled, each with a chance in proportion to its
expected cost, and batches are taken whole. The two sides' compiles are shuffled together, so that a slow
spell of the machine slows both. Linking is left out of both.
With --whole, every file of torchport's side is compiled.
With --emulated, some files are also compiled by the target's own GCC under QEMU.
"""

import argparse
import math
import os
import random
import statistics
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from compile_costs import SEED, Figures, build_needs, cost_of, make_parser, report, sources_of

from torchport.compiling.builders import cmake
from torchport.compiling.builders.ninja import weight_of
from torchport.compiling.gcc import write_emulated_gcc, write_gcc
from torchport.compiling.job import Job
from torchport.compiling.ninja_graph import Compile, read_graph
from torchport.compiling.source_tree import prepare_source
from torchport.compiling.unity.apply import LONE_FOLDER, write_fast_graph
from torchport.compiling.unity.scan import generate_headers
from torchport.compiling.workspace import Workspace, run_hook
from torchport.errors import BuildError, InputError
from torchport.repositories.store import Store
from torchport.resolve.builds.locking import make_lock
from torchport.resolve.builds.recipes import torch_requirement
from torchport.system import process
from torchport.target.naming import load_target
from torchport.testing.emulator import Emulator


@dataclass(frozen=True)
class Total:
    cpu_s: float
    error_s: float = 0
    """One standard error."""
    jobs: int = 0
    measured: int = 0
    failed: int = 0


def prepare(workspace: Workspace, work: Path, jobs: int) -> tuple[Job, Total]:
    """Configures and generates code. The folder's name says which compiler it is for."""
    job = workspace.job_in(workspace.lock.main, work, jobs)
    if work.name == "stock":
        write_gcc(job.toolchain, workspace.store, job.cc.parent)
    prepare_source(job, workspace.store)
    run_hook(job, "before_configure")
    cmake.configure(job)
    listing = process.output_of(["ninja", "-t", "commands", *job.recipe.targets], env=job.environment(), cwd=job.binary)
    generators = [line for line in listing.splitlines() if line.startswith("cd ")]
    return job, Total(job.log.cpu_s + sum(cost_of(job, ["sh", "-c", line]).cpu_s for line in generators))


def cpu_so_far() -> float:
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system


def rewrite_graph(job: Job) -> tuple[str, Total]:
    """Only torchport does this, and it preprocesses files to choose their precompiled headers."""
    # Ninja does not know that `prepare` has already run the generators, and counted them.
    generate_headers(job, read_graph(job.binary / "build.ninja").compiles_for(job.recipe.targets))
    before = cpu_so_far()
    return write_fast_graph(job), Total(cpu_so_far() - before)


def compile_seconds(job: Job, step: Compile) -> float:
    (job.binary / step.output).parent.mkdir(parents=True, exist_ok=True)
    compiler = job.cxx if step.rule.startswith("CXX") else job.cc
    return cost_of(job, [compiler, *step.flags, "-o", step.output, "-c", step.source]).cpu_s


def draw(weights: Sequence[float], count: int) -> list[int]:
    """Evenly spaced along the running total of the weights, from a seeded start."""
    spacing = sum(weights) / count
    position, chosen = random.Random(SEED).random() * spacing, []
    for index, weight in enumerate(weights):
        while position < weight:
            chosen.append(index)
            position += spacing
        position -= weight
    return chosen


class Sample:
    """Some of one side's compiles, or all of them if `count` is enough.

    GCC 10 cannot compile some of XNNPACK for ARMv7. Such a file counts as no time, which favours the stock build.
    """

    def __init__(self, job: Job, steps: Sequence[Compile], weigh: Callable[[Compile], float], count: int) -> None:
        self._job = job
        self._steps = sorted(steps, key=lambda step: (weigh(step), step.output))
        self._weights = [weigh(step) for step in self._steps]
        self._is_whole = count >= len(steps)
        self.chosen = list(range(len(steps))) if self._is_whole else draw(self._weights, count)
        self._seconds: dict[int, float] = {}
        self._failed: list[int] = []

    def compile(self, index: int) -> None:
        step = self._steps[index]
        try:
            self._seconds[index] = compile_seconds(self._job, step)
        except BuildError:
            if self._job.work.name != "stock":
                raise
            print(f"GCC cannot compile {Path(step.source).name}, so it counts as no time", file=sys.stderr)
            self._seconds[index] = 0
            self._failed.append(index)

    def total(self) -> Total:
        """The Hansen-Hurwitz estimate, which is unbiased however poor the weights are."""
        counts = len(self._steps), len(self._seconds), len(self._failed)
        if self._is_whole:
            return Total(sum(self._seconds.values()), 0, *counts)
        totals = [self._seconds[index] / self._weights[index] * sum(self._weights) for index in self.chosen]
        return Total(statistics.mean(totals), statistics.stdev(totals) / math.sqrt(len(totals)), *counts)


def compile_shuffled(samples: Sequence[Sample], jobs: int) -> None:
    tasks = [(sample, index) for sample in samples for index in sorted(set(sample.chosen))]
    random.Random(SEED).shuffle(tasks)
    print(f"Compiling {len(tasks)} files", file=sys.stderr)
    process.in_parallel(lambda task: task[0].compile(task[1]), tasks, jobs)


def emulation_slowdown(workspace: Workspace, stock: Job, steps: Sequence[Compile], count: int, jobs: int) -> float:
    """How many times longer the same GCC takes under QEMU. It leaves `stock` with that compiler."""
    chosen = random.Random(SEED).sample(steps, min(count, len(steps)))
    print(f"Compiling {len(chosen)} with GCC under QEMU", file=sys.stderr)
    crossed = sum(process.in_parallel(lambda step: compile_seconds(stock, step), chosen, jobs))
    qemu = Emulator.unpack(workspace.lock.testbed, workspace.store).qemu
    write_emulated_gcc(stock.toolchain.isa, qemu, workspace.store, stock.cc.parent)
    return sum(process.in_parallel(lambda step: compile_seconds(stock, step), chosen, jobs)) / crossed


def measure(workspace: Workspace, scratch: Path, options: argparse.Namespace) -> Figures:
    samples, jobs = options.samples, options.jobs
    build_needs(workspace, jobs)
    print("Configuring both builds, and generating code", file=sys.stderr)
    sides = process.in_parallel(lambda name: prepare(workspace, scratch / name, jobs), ("ours", "stock"), jobs)
    (ours, our_setup), (stock, stock_setup) = sides
    our_graph, rewriting = rewrite_graph(ours)

    targets = ours.recipe.targets
    our_steps = read_graph(ours.binary / our_graph).compiles_for(targets)
    stock_steps = read_graph(stock.binary / "build.ninja").compiles_for(targets)
    headers = [step for step in our_steps if step.output.endswith(".pch")]
    batches = [step for step in our_steps if step.output.startswith("fastpath/") and step not in headers]
    alone = [step for step in our_steps if not step.output.startswith("fastpath/")]
    batched = {step.output for step in read_graph(ours.binary / "build.ninja").compiles_for(targets)}
    batched -= {step.output.removeprefix(LONE_FOLDER) for step in alone}

    def by_recipe(step: Compile) -> float:
        return weight_of(ours, f" {step.output}")

    def by_size(step: Compile) -> float:
        """The recipe knows only a batch's group. Within one, the time grows more slowly than the text."""
        return by_recipe(step) * math.sqrt(sum(Path(file).stat().st_size + 10_000 for file in sources_of(ours, step)))

    def by_own_size(step: Compile) -> float:
        return by_recipe(step) * (Path(step.source).stat().st_size + 50_000)

    stock_batched = [step for step in stock_steps if step.output in batched]
    stock_alone = [step for step in stock_steps if step.output not in batched]
    our_count = len(our_steps) if options.whole else samples
    precompiled = Sample(ours, headers, by_recipe, len(headers))
    our_samples = {
        "batched files": Sample(ours, batches, by_size, our_count),
        "other files": Sample(ours, alone, by_recipe, our_count),
    }
    stock_samples = {
        "batched files": Sample(stock, stock_batched, by_own_size, 2 * samples),
        # These take the longest to sample, and vary the least.
        "other files": Sample(stock, stock_alone, by_recipe, max(2, samples // 2)),
    }
    compile_shuffled([precompiled], jobs)
    compile_shuffled([*our_samples.values(), *stock_samples.values()], jobs)
    parts = {
        "ours": {
            "configure and generate": our_setup,
            "choose precompiled headers": rewriting,
            "precompiled headers": precompiled.total(),
            **{name: sample.total() for name, sample in our_samples.items()},
        },
        "stock": {
            "configure and generate": stock_setup,
            **{name: sample.total() for name, sample in stock_samples.items()},
        },
    }
    emulated = options.emulated
    return summarise(parts, emulation_slowdown(workspace, stock, stock_batched, emulated, jobs) if emulated else None)


def summarise(parts: dict[str, dict[str, Total]], slowdown: float | None) -> Figures:
    total = {side: sum(part.cpu_s for part in each.values()) for side, each in parts.items()}
    error = {side: math.hypot(*(part.error_s for part in each.values())) for side, each in parts.items()}
    speedup = total["stock"] / total["ours"]
    return {
        **{f"{side}_cpu_s": round(total[side]) for side in parts},
        "speedup": round(speedup, 2),
        **{f"{side}_error_s": round(error[side]) for side in parts},
        "speedup_error": round(speedup * math.hypot(*(error[side] / total[side] for side in parts)), 2),
        "qemu_slowdown": slowdown and round(slowdown, 1),
        "speedup_over_qemu": slowdown and round(speedup * slowdown, 1),
        "seed": SEED,
        "parts": {
            side: {name: {key: round(value) for key, value in vars(part).items()} for name, part in each.items()}
            for side, each in parts.items()
        },
    }


def run(options: argparse.Namespace, store: Store, scratch: Path) -> Figures:
    if options.emulated < 0:
        raise InputError("--emulated is a number of files.", "Give 0 or more.")
    wanted = torch_requirement(options.torch)
    lock = make_lock(load_target(options.target), wanted, store)
    return measure(Workspace(lock, store), scratch, options)


def describe(figures: Figures) -> str:
    return (
        "stock: {stock_cpu_s} ± {stock_error_s} CPU seconds\nours: {ours_cpu_s} ± {ours_error_s} CPU seconds\n"
        "speedup: {speedup} ± {speedup_error}"
        + ("\nspeedup over GCC under QEMU: {speedup_over_qemu}" if figures["speedup_over_qemu"] else "")
    ).format_map(figures)


def main() -> int:
    parser = make_parser(__doc__, samples=8)
    parser.add_argument("--emulated", type=int, default=0, metavar="N", help="files to compile under QEMU too")
    parser.add_argument("--whole", action="store_true", help="sample only the stock build, and compile all of ours")
    return report(parser, run, describe)


if __name__ == "__main__":
    sys.exit(main())
