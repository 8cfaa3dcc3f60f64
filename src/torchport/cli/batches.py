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
    shared.add_cuda_options(parser)
    shared.add_mirror_options(parser)
    shared.add_jobs(parser)


def execute(options: argparse.Namespace) -> int:
    with working_cache(display.plain_lines()) as cache:
        from torchport.catalog.recipes import torch_requirement
        from torchport.catalog.targets import load_target
        from torchport.pipeline import building
        from torchport.sources.download import Downloader
        from torchport.sources.mirrors import Mirrors
        from torchport.stages.lock.build import make_lock

        target = load_target(options.target, **shared.target_options(options), **shared.gpu_options(options))
        mirrors, wanted = Mirrors(**shared.mirror_options(options)), torch_requirement(options.torch)
        locked = make_lock(target, wanted, cache, mirrors, fused_attention=options.fused_attention)
        accept = shared.nvidia_licence(options)
        found = building.batches(locked, options.files, Downloader(cache, mirrors), options.jobs, accept)
    for file, problem in found.problems.items():
        print(f"{file}: {problem}")
    print(f"Compared {found.compared} files with their batches: {len(found.problems)} cannot be batched.")
    return int(bool(options.files and found.problems))
