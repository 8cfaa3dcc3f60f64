"""for maintainers: choose a recipe's batches, and check that they leave meaning alone"""

import argparse

from torchport._api.shared import working_cache
from torchport.cli import display
from torchport.cli import options as shared


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", metavar="TARGET", help=shared.TARGET_HELP)
    parser.add_argument("--torch", metavar="V", help="default: the newest that has a recipe")
    parser.add_argument("--try", dest="files", nargs="+", metavar="FILE", help="only check these files as one batch")
    shared.add_target_options(parser)
    shared.add_mirror_options(parser)
    shared.add_jobs(parser)


def execute(options: argparse.Namespace) -> int:
    with working_cache(display.plain_lines()) as cache:
        from torchport.catalog.recipes import torch_requirement
        from torchport.catalog.targets import load_target
        from torchport.pipeline import building
        from torchport.sources.mirrors import Mirrors

        target = load_target(options.target, **shared.target_options(options))
        mirrors = Mirrors(**shared.mirror_options(options))
        found = building.batches(target, torch_requirement(options.torch), options.files, cache, mirrors, options.jobs)
    for file, problem in found.problems.items():
        print(f"{file}: {problem}")
    print(f"Compared {found.compared} files with their batches: {len(found.problems)} cannot be batched.")
    return int(bool(options.files and found.problems))
