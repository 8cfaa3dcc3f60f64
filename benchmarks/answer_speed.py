"""Times plan, explain and a static audit against their yardsticks, in one run.

pip install auditwheel && python benchmarks/answer_speed.py WHEEL --target TARGET
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from torchport.system import process

LOG_LINE = "[812/7000] Building CXX object caffe2/CMakeFiles/torch_cpu.dir/a.cpp.o -Werror=format -DUSE_NUMPY\n"


def best(command: process.Command, runs: int) -> process.Finished:
    """By CPU time, which other load disturbs less than the clock."""
    finished = [process.run([sys.executable, *command]) for _ in range(runs)]
    if finished[0].status not in (0, 1) or "Traceback" in finished[0].output:
        sys.exit(finished[0].output)
    return min(finished, key=lambda each: each.cpu_s)


def explain_log(folder: str, megabytes: int) -> process.Finished:
    path = Path(folder, "log")
    with path.open("w") as log:
        for _ in range(megabytes):
            log.write(LOG_LINE * (10**6 // len(LOG_LINE)))
        log.write("Illegal instruction (core dumped)\n")
    return best(["-m", "torchport", "explain", path], 1 if megabytes else 7)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("wheel")
    parser.add_argument("--target", required=True)
    options = parser.parse_args()
    bare = best(["-c", "pass"], 15)
    plan = best(["-m", "torchport", "plan", options.target], 7)
    with tempfile.TemporaryDirectory() as folder:
        short, small, large = (explain_log(folder, megabytes) for megabytes in (0, 20, 200))
    audit = best(["-m", "torchport", "audit", options.wheel, "--target", options.target, "--static"], 1)
    auditwheel = best(["-m", "auditwheel", "show", options.wheel], 1)
    figures = {
        "plan_to_bare_python": plan.cpu_s / bare.cpu_s,
        "explain_to_bare_python": short.cpu_s / bare.cpu_s,
        "explain_time_200_mb_to_20_mb": (large.cpu_s - short.cpu_s) / (small.cpu_s - short.cpu_s),
        "explain_memory_200_mb_to_20_mb": large.peak_mb / small.peak_mb,
        "explain_200_mb_cpu_s": large.cpu_s,
        "audit_to_auditwheel": audit.cpu_s / auditwheel.cpu_s,
        "audit_peak_mb": audit.peak_mb,
    }
    print(json.dumps({name: round(value, 2) for name, value in figures.items()}, indent=1))


if __name__ == "__main__":
    main()
