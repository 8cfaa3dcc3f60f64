import os

# PoCL would otherwise compile each kernel twice. Child processes inherit both settings.
os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")
os.environ["TORCH_FERMI_MEMORY_MB"] = "512"

import pytest
import torch

import torch_fermi


def pytest_addoption(parser):
    parser.addoption("--all-operators", action="store_true", help="test every operator and sample, not a seeded few")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def counted():
    """Gives how far a counter has moved since the test began."""
    before = torch_fermi.counters()
    return lambda name: torch_fermi.counters()[name] - before[name]


def pytest_collection_modifyitems(items):
    """The tests of every kernel see those that the other tests made."""
    items.sort(key=lambda item: "every_kernel" in item.name)
