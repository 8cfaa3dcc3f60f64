"""Compares the CPU time of cold PyTorch builds: upstream's CMake with cross GCC, and torchport's.

    python benchmarks/build_speed.py BOARD:SYSTEM --json

Both sides are configured afresh, with the same options and targets. Configuring, generating code, and choosing and
precompiling headers are measured in full. Compiles are sampled, each with a chance in proportion to its
expected cost, and batches are taken whole. Linking is left out of both.
With --whole, every file of torchport's side is compiled, and `torchport build` can go on from there.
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
from torchport.errors import InputError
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


def configure(workspace: Workspace, work: Path, jobs: int) -> Job:
    """The folder's name says which compiler it is for."""
    job = workspace.job_in(workspace.lock.main, work, jobs)
    if work.name == "stock":
        write_gcc(job.toolchain, workspace.store, job.cc.parent)
    prepare_source(job, workspace.store)
    run_hook(job, "before_configure")
    cmake.configure(job)
    return job


def generate(job: Job) -> Total:
    """Runs the generators of code. The total includes configuring."""
    listing = process.output_of(["ninja", "-t", "commands", *job.recipe.targets], env=job.environment(), cwd=job.binary)
    generators = [line for line in listing.splitlines() if line.startswith("cd ")]
    return Total(job.log.cpu_s + sum(cost_of(job, ["sh", "-c", line]).cpu_s for line in generators))


def cpu_so_far() -> float:
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system


def rewrite_graph(job: Job) -> tuple[str, Total]:
    """Only torchport does this, and it preprocesses files to choose their precompiled headers."""
    # Ninja does not know that `generate` has already run the generators, and counted them.
    generate_headers(job, read_graph(job.binary / "build.ninja").compiles_for(job.recipe.targets))
    before = cpu_so_far()
    return write_fast_graph(job), Total(cpu_so_far() - before)


def compile_whole(job: Job, graph: str, steps: Sequence[Compile], jobs: int) -> Total:
    print(f"Compiling all {len(steps)} for torchport", file=sys.stderr)
    outputs = [step.output for step in steps]
    seconds = cost_of(job, ["ninja", "-f", graph, "-j", str(jobs), *outputs]).cpu_s if steps else 0
    return Total(seconds, 0, len(steps), len(steps))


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


def estimate(job: Job, steps: Sequence[Compile], weigh: Callable[[Compile], float], count: int, jobs: int) -> Total:
    """The Hansen-Hurwitz estimate, which is unbiased however poor the weights are."""
    steps = sorted(steps, key=lambda step: (weigh(step), step.output))
    weights = [weigh(step) for step in steps]
    chosen = list(range(len(steps))) if count >= len(steps) else draw(weights, count)
    distinct = sorted(set(chosen))
    print(f"Compiling {len(distinct)} of {len(steps)} for {job.work.name}", file=sys.stderr)
    seconds = process.in_parallel(lambda index: compile_seconds(job, steps[index]), distinct, jobs)
    times = dict(zip(distinct, seconds, strict=True))
    if count >= len(steps):
        return Total(sum(times.values()), 0, len(steps), len(steps))
    totals = [times[index] / weights[index] * sum(weights) for index in chosen]
    return Total(statistics.mean(totals), statistics.stdev(totals) / math.sqrt(len(totals)), len(steps), len(distinct))


def emulation_slowdown(workspace: Workspace, stock: Job, steps: Sequence[Compile], count: int, jobs: int) -> float:
    """How many times longer the same GCC takes under QEMU. It leaves `stock` with that compiler."""
    chosen = random.Random(SEED).sample(steps, min(count, len(steps)))
    print(f"Compiling {len(chosen)} with GCC under QEMU", file=sys.stderr)
    crossed = sum(process.in_parallel(lambda step: compile_seconds(stock, step), chosen, jobs))
    qemu = Emulator.unpack(workspace.lock.testbed, workspace.store).qemu
    write_emulated_gcc(stock.toolchain.isa, qemu, workspace.store, stock.cc.parent)
    return sum(process.in_parallel(lambda step: compile_seconds(stock, step), chosen, jobs)) / crossed


def measure(workspace: Workspace, ours: Job, stock: Job, options: argparse.Namespace) -> Figures:
    samples, jobs = options.samples, options.jobs
    print("Generating code for both builds", file=sys.stderr)
    our_setup, stock_setup = process.in_parallel(generate, (ours, stock), jobs)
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

    def ours_of(steps: Sequence[Compile], weigh: Callable[[Compile], float], count: int) -> Total:
        if options.whole:
            return compile_whole(ours, our_graph, steps, jobs)
        return estimate(ours, steps, weigh, count, jobs)

    stock_batched = [step for step in stock_steps if step.output in batched]
    stock_alone = [step for step in stock_steps if step.output not in batched]
    parts = {
        "ours": {
            "configure and generate": our_setup,
            "choose precompiled headers": rewriting,
            "precompiled headers": ours_of(headers, by_recipe, len(headers)),
            "batched files": ours_of(batches, by_size, samples),
            "other files": ours_of(alone, by_recipe, samples),
        },
        "stock": {
            "configure and generate": stock_setup,
            "batched files": estimate(
                stock,
                stock_batched,
                lambda step: by_recipe(step) * (Path(step.source).stat().st_size + 50_000),
                2 * samples,
                jobs,
            ),
            # These take the longest to sample, and vary the least.
            "other files": estimate(stock, stock_alone, by_recipe, max(2, samples // 2), jobs),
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
    workspace, jobs = Workspace(lock, store), options.jobs
    if options.whole and workspace.is_begun(lock.main):
        raise InputError(
            f"--whole measures a cold build, but the cache has begun one in {workspace.work_folder(lock.main)}.",
            "Remove that folder, or set TORCHPORT_CACHE to another cache.",
        )
    build_needs(workspace, jobs)
    print("Configuring both builds", file=sys.stderr)
    stock = configure(workspace, scratch / "stock", jobs)
    if not options.whole:
        return measure(workspace, configure(workspace, scratch / "ours", jobs), stock, options)
    with workspace.configured(lock.main, jobs) as ours:
        return measure(workspace, ours, stock, options)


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
