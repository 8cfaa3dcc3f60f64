"""What reaches the driver from us, pyopencl and CLBlast, as seen by spy.c."""

import subprocess

import pytest
from fermi_processes import HERE, program
from fermi_ptx import to_ptx

WORK = """
    import os, pyopencl, torch, torch_fermi
    from torch_fermi._card import card

    x = torch.zeros(65535 * 128 + 1, dtype=torch.uint8, device="fermi")
    a, b = torch.ones(513, 520).to("fermi"), torch.ones(2, 9, 9).to("fermi")
    assert (a @ a.t())[0, 0].item() == 520
    assert (b @ b)[0, 0, 0].item() == (b[0] @ b[1])[0, 0].item() == (b[0].double() @ b[1].double())[0, 0].item() == 9
    torch.accelerator.empty_cache()

    os.environ["SPY_IS_FULL"] = "1"
    for work in (x.zero_, lambda: a @ a.t()):
        try:
            work()
        except torch.OutOfMemoryError as error:
            print(error)
    del os.environ["SPY_IS_FULL"]
    print(x[-1].item())

    try:
        pyopencl.enqueue_fill_buffer(card().queue._queue, card().status, b"0", 0, 4)
    except pyopencl.Error:
        pass
"""


@pytest.fixture(scope="module")
def spied(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spy")
    subprocess.run(["cc", "-shared", "-fPIC", HERE / "spy.c", "-ldl", "-o", folder / "spy.so"], check=True)
    (folder / "output").write_text(program(WORK, LD_PRELOAD=folder / "spy.so", SPY=folder))
    return folder


def logged(folder, kind):
    return [line.split()[1:] for line in (folder / "log").read_text().splitlines() if line.startswith(kind)]


def test_the_only_call_after_opencl_1_1_is_the_planted_one(spied):
    assert logged(spied, "newer") == [["clEnqueueFillBuffer"]]


def test_every_launch_and_buffer_fits_the_card(spied):
    names, *figures = zip(*logged(spied, "launch"), strict=True)
    assert {"run", "Xgemm", "XgemmDirectTN", "XgemmDirectStridedBatchedTN"} <= set(names)
    groups, group_items, local_bytes = (max(map(int, column)) for column in figures)
    assert groups == 65535
    assert group_items <= 1024
    assert 0 < local_bytes <= 48 * 1024
    assert max(int(size) for (size,) in logged(spied, "buffer")) == 65535 * 128 + 1


def test_a_card_found_full_at_launch_is_an_error_and_stays_usable(spied):
    output = (spied / "output").read_text()
    assert output.count("fermi is out of memory: the driver refused") == 2
    assert "0" in output.splitlines()


def test_clblast_compiles_for_sm_20(spied):
    sources = [text for path in spied.glob("*.cl") if "XgemmDirect" in (text := path.read_text())]
    assert len(sources) == 3
    for_nvidia = "#define USE_SUBGROUP_SHUFFLING 1\n#define SUBGROUP_SHUFFLING_NVIDIA_PRE_VOLTA 1\n"
    for source in sources:
        ptx = to_ptx(for_nvidia + source)
        assert ".entry Xgemm" in ptx
        assert "shfl" not in ptx
