"""Options that several commands share."""

import argparse
import sys
from typing import Any

TARGET_HELP = "BOARD:SYSTEM, or a target file"


def add_target_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--python", metavar="X.Y", help="another Python than the system's own")
    parser.add_argument("--arch", help="the other word size, on a board that runs both")


def add_gpu_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--gpu", action="append", default=[], metavar="X.Y", help="a GPU's compute capability; repeatable"
    )
    parser.add_argument("--driver", metavar="V", help="the NVIDIA driver's version")


def gpu_options(options: argparse.Namespace) -> dict[str, Any]:
    return {"gpus": options.gpu, "driver": options.driver}


def target_options(options: argparse.Namespace) -> dict[str, Any]:
    return {"python": options.python, "arch": options.arch}


def add_mirror_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--mirror", metavar="URL", help="the Debian mirror (default: from apt's settings)")
    parser.add_argument("--archive-mirror", metavar="URL", help="where to look for what that mirror has dropped")


def mirror_options(options: argparse.Namespace) -> dict[str, Any]:
    return {"mirror": options.mirror, "archive_mirror": options.archive_mirror}


def add_root(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--root", metavar="PATH", help="run in your own root folder, tar archive or disk image")


def add_jobs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--jobs", "-j", type=int, metavar="N", help="default: what cores and memory allow")


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def add_force(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--force", action="store_true", help="replace files that torchport did not write")


def add_consent(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--allow-unisolated",
        action="store_true",
        help="run others' wheels even where namespaces are forbidden",
    )


def consent(options: argparse.Namespace) -> Any:
    return options.allow_unisolated or _prompt("Run it?")


def add_cuda_options(parser: argparse.ArgumentParser) -> None:
    add_gpu_options(parser)
    parser.add_argument("--fused-attention", action="store_true", help="add flash and memory-efficient attention")
    add_nvidia_licence(parser)


def add_nvidia_licence(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--accept-nvidia-licence", action="store_true", help="download CUDA and cuDNN without asking")


def nvidia_licence(options: argparse.Namespace) -> Any:
    return options.accept_nvidia_licence or _prompt("Do you accept them?")


def _prompt(question: str) -> Any:
    """A way to ask, or a no where there is no terminal."""

    def ask(facts: str) -> bool:
        print(f"{facts} {question} [y/N] ", end="", file=sys.stderr, flush=True)
        return sys.stdin.readline().strip().lower() in ("y", "yes")

    return sys.stdin.isatty() and ask
