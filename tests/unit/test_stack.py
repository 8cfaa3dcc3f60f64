"""What a build consists of, for each kind of target."""

from dataclasses import replace

import pytest
from helpers import assert_clear_error, command
from hypothesis import given
from hypothesis import strategies as st

import torchport
from torchport.resolve.builds.overlays import with_overlays
from torchport.resolve.builds.recipes import load_recipe, recipe_folders, recipe_versions, recipes_named, supports
from torchport.resolve.builds.stack import stack_for, stack_for_sdk
from torchport.resolve.official.releases import facts
from torchport.target import catalog
from torchport.target.naming import load_target


def delivered(stack):
    return {recipe.name: recipe.version for recipe in stack.recipes if recipe.wheel}


@pytest.mark.parametrize(
    ("target", "arch", "torch", "vision", "tested_with", "runs"),
    [
        ("pynq-z2:pynq-2.7", None, "1.13.1", "0.14.1", "3.9", False),
        ("pynq-z2:pynq-3.0", None, "2.6.0", "0.21.0", "3.9", False),
        ("pynq-z2:pynq-3.1", None, "2.6.0", "0.21.0", "3.9", False),
        ("ultra96v2:pynq-3.1", None, "2.6.0", "0.21.0", "3.9", True),
        ("zcu104:debian-11", None, "2.6.0", "0.21.0", "3.9", True),
        ("beaglebone-black:debian-12", None, "2.6.0", "0.21.0", "3.11", True),
        ("raspberry-pi-2:raspberry-pi-os-12", None, "2.6.0", "0.21.0", "3.11", True),
        ("raspberry-pi-4:raspberry-pi-os-12", "armv7l", "2.6.0", "0.21.0", "3.11", True),
    ],
)
def test_each_image_gets_its_stack(target, arch, torch, vision, tested_with, runs):
    stack = stack_for(load_target(target, arch=arch), "torch")
    assert (delivered(stack)["torch"], delivered(stack)["torchvision"]) == (torch, vision)
    assert (stack.debian.python, stack.runs) == (tested_with, runs)
    assert ("numpy" in delivered(stack)) == ("numpy" in stack.install) == ("pynq-" not in target.split(":")[1])


def test_python_3_8_gets_dependencies_that_still_support_it():
    stack = stack_for(load_target("pynq-z2:pynq-2.7"), "torch")
    assert delivered(stack)["pillow"] == "10.4.0"
    assert "typing_extensions-4.13.2-py3-none-any.whl" in [wheel.filename for wheel in stack.wheels]


def test_the_older_torch_gets_a_numpy_that_it_can_load():
    assert delivered(stack_for(load_target("pynq-z2:debian-11"), "torch==1.13.1"))["numpy"] == "1.26.4"
    with pytest.raises(torchport.InputError, match=r"depends on its own 2\.1\.0"):
        stack_for(replace(load_target("pynq-z2:pynq-3.0"), numpy="2.1.0"), "torch==1.13.1")


def test_an_overlay_reaches_only_its_instruction_set():
    def torch_for(target):
        return next(each for each in stack_for(load_target(target), "torch").recipes if each.name == "torch")

    wide, narrow = torch_for("zcu104:debian-11"), torch_for("pynq-z2:debian-11")
    shared = list(load_recipe(recipe_folders()["torch-2.6.0"]).patches)
    folder = recipe_folders()["torch-2.6.0"] / "patches"

    def names_in(*folders):
        return [patch.name for name in folders for patch in sorted((folder / name).iterdir())]

    assert list(wide.patches) == [*shared, *names_in("neon", "qnnpack", "armv8-a")]
    assert list(narrow.patches) == [*shared, *names_in("32-bit", "neon", "qnnpack", "armv7-neon")]
    z13, z14 = (torch_for(f"{board}:debian-12").patches for board in ("z13", "z14"))
    assert list(z14) == [*z13, "0104-inverse-sines-keep-their-digits.patch"]
    assert list(z13) == [*shared, *names_in("big-endian")]
    assert set(wide.compiled_out) - set(narrow.compiled_out) == {"SVE, SME and KleidiAI kernels"}
    assert set(wide.fragile) - set(torch_for("power8:debian-12").fragile) == {"third_party/cpuinfo/src/init.c"}


@pytest.mark.parametrize(
    ("target", "reason"),
    [
        ("raspberry-pi-zero:raspberry-pi-os-11", "need 2.36"),
        ("power9:rhel-7", "need 2.28"),
        ("visionfive-2:ubuntu-24.04", "need 2.41"),
        ("pynq-z2:pynq-2.6", "need 2.31"),
        ("pynq-z2:ubuntu-20.04", "no recipe for numpy"),
        ("pynq-z2:ubuntu-26.04", "no recipe for torch on Python 3.14"),
    ],
)
def test_what_cannot_be_built_is_refused_before_any_download(target, reason, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHPORT_CACHE", str(tmp_path))
    result = command("build", target, "--out", tmp_path / "dist")
    assert_clear_error(result, 2, reason)
    assert not list(tmp_path.glob("downloads/*"))


def test_armv6_follows_the_systems_float_abi_and_builds_what_debian_has_only_for_armv7():
    hard, soft = (stack_for(load_target(f"raspberry-pi-zero:{each}"), "torch") for each in ("raspbian-12", "debian-12"))
    assert (hard.instruction_set, soft.instruction_set) == ("armv6-vfp", "armv6-softfp")
    names = [[recipe.name for recipe in stack.recipes] for stack in (hard, soft)]
    assert set(names[0]) - set(names[1]) == {"lapack", "libjpeg-turbo", "libpng", "freetype"}
    assert names[0].index("lapack") < names[0].index("openblas")


@given(st.sampled_from(list(catalog.boards())), st.sampled_from(list(catalog.systems())), st.integers(6, 14))
def test_a_stack_suits_the_targets_python_and_the_one_that_tests_it(board, system, minor):
    try:
        stack = stack_for(load_target(f"{board}:{system}", python=f"3.{minor}"), "torch")
    except torchport.InputError as error:
        assert error.hint
        return
    assert all(supports(recipe, python) for recipe in stack.recipes for python in (f"3.{minor}", stack.debian.python))
    assert set(stack.install) <= set(delivered(stack))


@pytest.mark.parametrize("python", ["3.10", "3.11", "3.12", "3.13"])
@pytest.mark.parametrize(
    "board", ["raspberry-pi-zero", "pynq-z2", "zcu104", "power8", "visionfive-2", "z13", "z14", "x86-64-v1"]
)
def test_every_architecture_has_a_build_for_every_current_python(board, python):
    system = "raspberry-pi-os-13" if board == "raspberry-pi-zero" else "debian-13"
    assert delivered(stack_for(load_target(f"{board}:{system}", python=python), "torch"))["torch"] == "2.6.0"


def test_a_build_that_could_not_be_tested_names_the_recipe_in_the_way():
    with pytest.raises(torchport.InputError, match=r"Python 3\.9 has numpy-2\.0\.2, which supports none"):
        stack_for(load_target("visionfive-2:debian-13", python="3.9"), "torch")


def test_an_old_image_hears_what_newer_ones_would_give():
    plan = torchport.plan("pynq-z2:pynq-2.6")
    assert "cp36" in plan.instructions
    assert (*plan.advice, *map(str, plan.alternatives)) == (
        "PYNQ 2.7 would give torch 1.13.1, by a build.",
        "PYNQ 3.1 would give torch 2.6.0, by a build.",
        "A bundle of our own wheels gives torch 2.6.0. It brings its own Python and C library, "
        "and cannot see the system's Python packages. Run: torchport build pynq-z2:debian-13 --torch 2.6.0 --out dist "
        "&& torchport bundle pynq-z2:pynq-2.6 --with dist -o torch.tar",
    )
    assert "PYNQ 2.7 would give torch 2.4.1, as an official wheel." in torchport.plan("ultra96v2:pynq-2.6").advice


@pytest.mark.parametrize("system", ["raspberry-pi-os-12", "raspberry-pi-os-13"])
def test_a_pi_zero_gets_the_hard_float_build(system):
    plan = torchport.plan(target := f"raspberry-pi-zero:{system}")
    assert (plan.action, plan.torch) == ("build", "2.6.0")
    assert torchport.plan(target, torch="1.13.1").action == "impossible"


def test_a_soft_float_pi_zero_is_offered_the_unproven_build_as_a_trial():
    plan = torchport.plan(target := "raspberry-pi-zero:debian-12")
    assert plan.action == "impossible"
    (offer,) = plan.alternatives
    assert (offer.route, offer.command) == ("trial", f"torchport build {target} --torch 2.6.0 --out dist")
    assert not torchport.plan(target, torch="1.13.1").alternatives


def test_a_plan_leaves_the_images_numpy_and_promises_no_unproven_build():
    assert "numpy<2" in torchport.plan("pynq-z2:pynq-3.0").requirements
    assert torchport.plan("pynq-z2:pynq-3.0", torch="2.6.0").action == "build"
    assert "numpy<2" in torchport.plan("zcu104:pynq-3.0", torch="2.6.0").requirements
    for plan in map(torchport.plan, ("visionfive-2:debian-13", "power8:debian-12", "power9:rhel-9", "z13:debian-12")):
        assert plan.action == "build" and "bundle" in [each.route for each in plan.alternatives]
    assert torchport.plan("raspberry-pi-zero:debian-12").action != "build"


def test_a_build_is_offered_beside_a_wheel_that_may_crash(monkeypatch):
    doubts = tuple(replace(fault, refuse=False) for fault in facts().faults)
    monkeypatch.setattr("torchport.resolve.plan.official.facts", lambda: replace(facts(), faults=doubts))
    assert any("can build torch 2.6.0" in line for line in torchport.plan("zcu104:pynq-3.0").advice)


def test_a_plan_says_when_its_recipe_is_only_a_trial(tmp_path, monkeypatch):
    assert torchport.plan("pynq-z2:pynq-2.7").confirmed
    (tmp_path / "torch-1.13.1").mkdir()
    recipe = (recipe_folders()["torch-1.13.1"] / "recipe.toml").read_text()
    (tmp_path / "torch-1.13.1/recipe.toml").write_text("trial = true\n" + recipe)
    monkeypatch.setenv("TORCHPORT_RECIPES", str(tmp_path))
    older, newer = torchport.plan("pynq-z2:pynq-2.7"), torchport.plan("pynq-z2:debian-11")
    assert "torch-1.13.1 has never been built to its end" in older.advice[0]
    assert (older.action, older.confirmed, newer.confirmed) == ("build", False, True)


def test_an_sdk_needs_no_python_that_a_recipe_supports():
    plan = torchport.plan("pynq-z2:pynq-2.7", sdk=True)
    assert plan.command == "torchport build pynq-z2:pynq-2.7 --torch 2.6.0 --sdk-only --out dist"
    assert plan.requirements == ("torch==2.6.0",)


@pytest.mark.parametrize("system", ["debian-11", "debian-12"])
def test_an_sdk_alone_is_configured_as_the_wheel_is(system):
    target = load_target(f"pynq-z2:{system}")
    alone, whole = stack_for_sdk(target, "torch"), stack_for(target, "torch")
    assert [recipe.name for recipe in alone.recipes] == ["openblas", "numpy-headers", "torch"]
    assert (alone.debian, alone.recipes[-1].options) == (whole.debian, whole.recipes[2].options)
    assert alone.recipes[-1].targets == ("torch",) and not any(recipe.wheel for recipe in alone.recipes)


@pytest.mark.parametrize("version", recipe_versions("numpy"))
def test_numpy_for_the_first_x86_64_cpus_needs_no_sse3(version):
    (recipe,) = (each for each in recipes_named("numpy") if each.version == version)
    assert with_overlays(recipe, "x86-64-v1", {}).options["cpu-baseline"].split() == ["SSE", "SSE2"]
