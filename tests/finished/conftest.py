import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def dist():
    """The folder that the main job wrote."""
    folder = Path(os.environ.get("TORCHPORT_DIST", "dist")).absolute()
    assert list(folder.glob("torch-*.whl")), f"build PyTorch into {folder} first, or set TORCHPORT_DIST"
    return folder
