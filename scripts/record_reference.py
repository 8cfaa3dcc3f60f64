"""Records the values that built wheels are compared with.

Run it on x86-64 with the official wheels of the release, and nothing else of torchport:

    pip install torch==X torchvision==Y numpy pillow && python scripts/record_reference.py [SUITE...]

torchaudio's values are recorded too, if it is installed.
"""

import importlib.util
import json
import platform
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

import torch

SUITES = (
    "torch_values",
    "torchvision_values",
    *(["torchaudio_values"] if importlib.util.find_spec("torchaudio") else []),
)


def main() -> None:
    if platform.machine() != "x86_64" or "+" not in torch.__version__:
        sys.exit("This is not an official x86-64 wheel of PyTorch.")
    sys.path.insert(0, str(Path(__file__).parent.parent / "src/torchport/payloads"))
    comparing = importlib.import_module("checks.comparing")
    for suite in sys.argv[1:] or SUITES:
        cases = importlib.import_module(f"checks.{suite}").CASES
        lines = [f"{json.dumps(name)}:{_outcome(comparing, case)}" for name, case in cases.items()]
        Path(comparing.reference_path(suite, torch.__version__)).write_text("{\n" + ",\n".join(lines) + "\n}\n")
        print(f"{suite}: {len(cases)} cases from PyTorch {torch.__version__}")


def _outcome(comparing: ModuleType, case: Callable[[], object]) -> str:
    """Where an older release lacks an operator or a data type, its error takes the place of the values."""
    try:
        return _compact(comparing.summarise(case()))
    except (RuntimeError, AttributeError) as error:
        print(f"  not in this release: {error}"[:120])
        return json.dumps(str(error).splitlines()[0])


def _compact(summaries: list[dict[str, object]]) -> str:
    """Twelve digits are more than any tolerance needs."""
    rounded = json.loads(json.dumps(summaries), parse_float=lambda text: float(f"{float(text):.12g}"))
    return json.dumps(rounded, separators=(",", ":"))


if __name__ == "__main__":
    main()
