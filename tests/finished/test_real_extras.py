"""--extra against the real PyTorch that the cache holds. Only the extras' own suites run."""

from pathlib import Path

import pytest

import torchport
from torchport.cross.installation import install
from torchport.cross.machine import Machine
from torchport.cross.workspace import Workspace
from torchport.events import ignore
from torchport.sources.download import Downloader
from torchport.sources.mirrors import Mirrors
from torchport.stages import compile, verify
from torchport.stages.output import read_lock
from torchport.stages.pack.wheels import pack_wheels
from torchport.system.cache import Cache

EXAMPLE = Path(__file__).parents[2] / "examples/box_filter"


@pytest.fixture(scope="module")
def outcomes(lock, tmp_path_factory):
    out, version = tmp_path_factory.mktemp("extras"), lock.recipe_named("torch").recipe.version
    torchport.build(lock.target, torch=version, extras=["torchaudio", EXAMPLE], out=out, fetch_only=True)
    workspace = Workspace(read_lock(out / "torchport.lock"), Downloader(Cache.open(), Mirrors()))
    assert all(workspace.is_built(each.recipe.name) for each in lock.recipes), "extras must not rebuild the rest"
    extras = [workspace.lock.recipe_named(name) for name in ("torchaudio", "box-filter")]
    for extra in extras:
        compile.compile_recipe(workspace, extra, 2, compile.Clock([extra], 2, ignore))
    wheels = list(pack_wheels(workspace))
    machine = install(Machine.unpack(workspace.lock.testbed, workspace.downloader), wheels, workspace.cache)
    tests = verify.run_checks(machine, wheels, [extra.recipe for extra in extras], 2, ignore)
    assert [check for check in tests.checks if check.outcome == "failed"] == []
    return {check.name: check.outcome for check in tests.checks}


def test_torchaudio_gives_the_official_values(outcomes):
    for name in ("lfilter_float32", "overdrive", "rnnt_loss", "forced_align_int32", "room_ray_tracing", "mfcc"):
        assert outcomes[f"torchaudio_values.{name}"] == "passed"


def test_the_example_shares_tensors_and_pybind11_types_with_pytorch(outcomes):
    assert outcomes["own_extensions.box_filter._C_loads"] == "passed"
    assert outcomes["own_extensions.box-filter/tests/test_box_filter.py"] == "passed"
