"""pack PyTorch with its own Python and C library, for an old system"""

import argparse
from pathlib import Path

import torchport
from torchport.cli import display
from torchport.cli import options as shared
from torchport.system.outputs import as_argument


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", metavar="TARGET", help=shared.TARGET_HELP)
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="a .tar, .tar.gz or .tar.xz")
    parser.add_argument("--torch", metavar="V", help="default: the newest official release that fits")
    parser.add_argument("--with", dest="wheels", metavar="DIR", help="these wheels, in place of official ones")
    shared.add_target_options(parser)
    shared.add_gpu_options(parser)
    shared.add_mirror_options(parser)
    shared.add_force(parser)
    shared.add_json(parser)


def execute(options: argparse.Namespace) -> int:
    made = torchport.bundle(
        options.target,
        options.output,
        torch=options.torch,
        wheels=options.wheels,
        force=options.force,
        on_event=display.plain_lines(),
        **shared.target_options(options),
        **shared.gpu_options(options),
        **shared.mirror_options(options),
    )
    if options.json:
        display.print_json(made)
        return 0
    display.print_findings(made.findings)
    archive, runtime = Path(options.output), made.runtime
    print(
        f"{archive} has torch {made.torch}, Python {runtime.python} and glibc {runtime.glibc}, "
        f"in {archive.stat().st_size >> 20:,} MB. It was packed, not run.\n"
        "It cannot see the system's Python packages. Copy it to the machine, and there run:\n"
        f"  tar xf {as_argument(archive.name)} && {made.folder}/bin/python -c 'import torch; print(torch.__version__)'"
    )
    return 0
