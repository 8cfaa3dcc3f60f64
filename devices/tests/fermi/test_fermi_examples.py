"""The examples, as users run them, on a card of 512 MiB."""

import re

from fermi_processes import HERE, python

EXAMPLES = HERE.parents[1] / "examples"


def test_mnist_reaches_93_percent():
    output = python("-m", "torch_fermi", EXAMPLES / "fermi_mnist.py", "--epochs", "1")
    assert float(re.search(r"on fermi: .* accuracy ([\d.]+)%", output)[1]) >= 93


def test_resnet18_gives_the_top_five_of_the_cpu():
    output = python("-m", "torch_fermi", EXAMPLES / "fermi_resnet18.py")
    on_cpu, on_card = (
        re.findall(r"class (\d+)", re.search(rf"(?m)^{name} .*", output)[0]) for name in ("cpu", "fermi")
    )
    assert len(on_cpu) == 5
    assert on_card == on_cpu
