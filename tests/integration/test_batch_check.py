"""The check on meaning, with the real compiler."""

import json
import re
from pathlib import Path

import pytest
from helpers import TARGET
from tiny_project import FILES, VALUES, write_recipe


@pytest.mark.parametrize(
    ("files", "finding"),
    [
        (["guards.cpp", "init.cpp"], "init.cpp: dynamo::init() refers to _module alone"),
        (
            ["emitter.cpp", "fixup.cpp"],
            "fixup.cpp: fixup() refers to (anonymous namespace)::clean_up(int const&) alone",
        ),
        (["first.cpp", "second.cpp"], "second.cpp: it would share its variable calls"),
    ],
)
def test_it_catches_what_compiles_cleanly(tiny, files, finding):
    result = tiny.run("batches", TARGET, "--torch", "0.1", "--try", *files)
    assert result.returncode == 1 and finding in result.stdout, result.stdout + result.stderr


def test_it_passes_files_that_keep_their_meaning(tiny):
    result = tiny.run("batches", TARGET, "--torch", "0.1", "--try", "plain.cpp", "guards.cpp", "word.cpp", "module.cpp")
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_stored_batches_keep_the_traps_apart(tiny):
    batches = [set(batch["files"]) for batch in json.loads((tiny.recipe / "batches.json").read_text())["batches"]]
    assert set().union(*batches) == {name for name in FILES if name.endswith(".cpp")}
    assert max(map(len, batches)) > 3
    for pair in ({"guards.cpp", "init.cpp"}, {"emitter.cpp", "fixup.cpp"}, {"first.cpp", "second.cpp"}):
        assert not any(pair <= batch for batch in batches)


def test_only_files_whose_live_code_differs_are_checked_again(tiny):
    recipe = write_recipe(tiny.folder, "0.6")
    (recipe / "batches.json").write_bytes((tiny.recipe / "batches.json").read_bytes())
    assert "Compared 0 files" in tiny.run("batches", TARGET, "--torch", "0.6").stdout
    # As another word size would, this takes the other branch of word.cpp. module.cpp uses its function.
    flags = FILES["CMakeLists.txt"] + "target_compile_options(_tiny PRIVATE -U__SIZEOF_LONG__)\n"
    write_recipe(tiny.folder, "0.6", {"CMakeLists.txt": flags})
    assert "Compared 2 files" in tiny.run("batches", TARGET, "--torch", "0.6").stdout


def test_a_batch_whose_files_get_different_flags_is_kept_for_other_configurations(tiny):
    stored = (tiny.recipe / "batches.json").read_text()
    own_flag = "set_source_files_properties(word.cpp PROPERTIES COMPILE_OPTIONS -U__SIZEOF_LONG__)\n"
    recipe = write_recipe(tiny.folder, "0.40", {"CMakeLists.txt": FILES["CMakeLists.txt"] + own_flag})
    (recipe / "batches.json").write_text(stored)
    assert "Compared 0 files" in tiny.run("batches", TARGET, "--torch", "0.40").stdout
    assert json.loads((recipe / "batches.json").read_text())["batches"] == json.loads(stored)["batches"]


def test_a_header_that_configuring_writes_among_the_sources_can_be_left_out_of_signatures(tiny):
    def compared(gpus, rule):
        writes = f'file(WRITE ${{CMAKE_SOURCE_DIR}}/gpus.h "#define GPUS {gpus}")\n'
        changes = {"CMakeLists.txt": FILES["CMakeLists.txt"] + writes, "lists.cpp": '#include "gpus.h"\n'}
        rules = write_recipe(tiny.folder, "0.11", changes) / "fastpath.toml"
        rules.write_text(rule + rules.read_text())
        return int(tiny.run("batches", TARGET, "--torch", "0.11").stdout.split("Compared ")[1].split()[0])

    rule = 'generated = ["gpus.h"]\n'
    assert compared(35, rule) > 0
    assert (compared(86, rule), compared(90, "")) == (0, 1)


def test_files_whose_flags_forbid_the_precompiled_header_are_left_alone(tiny):
    write_recipe(tiny.folder, "0.7", {"common.h": "#error not with these flags\n"})
    result = tiny.run("batches", TARGET, "--torch", "0.7", "--try", "word.cpp", "init.cpp")
    assert result.returncode == 1 and result.stdout.count("not with these flags") == 2, result.stderr


def test_a_file_that_shares_nothing_needs_no_reading(tiny):
    recipe = write_recipe(tiny.folder, "0.7", {"word.cpp": "only_another_compiler_reads this;\n"})
    (recipe / "fastpath.toml").write_text('[groups.all]\ntargets = ["_tiny"]\nfiles = ["*"]\n')
    statuses = [
        tiny.run("batches", TARGET, "--torch", "0.7", "--try", *files).returncode
        for files in (["word.cpp"], ["word.cpp", "init.cpp"])
    ]
    assert statuses == [0, 1]


def test_another_python_reads_only_the_bindings(tiny):
    recipe = write_recipe(tiny.folder, "0.41")
    bindings = '[groups.bindings]\ntargets = ["_tiny"]\nfiles = ["module.cpp"]\nuses_python = true\n'
    (recipe / "fastpath.toml").write_text(bindings + (recipe / "fastpath.toml").read_text())
    assert tiny.run("batches", TARGET, "--torch", "0.41").returncode == 0
    assert "Preprocessing 1 files" in tiny.run("batches", TARGET, "--torch", "0.41", "--python", "3.10").stderr
    assert list(json.loads((recipe / "batches.json").read_text())["checked"]) == ["armv7-neon/3.9", "armv7-neon/3.10"]


def test_an_unchecked_python_batches_only_the_bindings_that_read_the_same_with_it(tiny, tmp_path):
    newer = "#include <Python.h>\n#if PY_MINOR_VERSION > 9\nint newer() { return 1; }\n#endif\n"
    recipe = write_recipe(tiny.folder, "0.42", {"newer.cpp": newer})
    (recipe / "fastpath.toml").write_text(
        '[groups.bindings]\ntargets = ["_tiny"]\nuses_python = true\n'
        'files = ["module.cpp", "newer.cpp", "plain.cpp", "first.cpp"]\n'
    )
    assert tiny.run("batches", TARGET, "--torch", "0.42").returncode == 0
    assert sum(len(batch["files"]) for batch in json.loads((recipe / "batches.json").read_text())["batches"]) == 4
    built = tiny.run("build", "pynq-z2:debian-12", "--torch", "0.42", "--out", tmp_path)
    assert built.returncode == 0, built.stderr
    out = next(Path(tiny.env["TORCHPORT_CACHE"]).glob("work/torch-0.42-*")) / "out"
    batched = "".join(path.read_text() for path in out.glob("fastpath/*.cpp"))
    assert sorted(re.findall(r'/(\w+).cpp"', batched)) == ["first", "module", "plain"]


def test_one_by_one_precompiles_only_what_a_file_includes_anyway(tiny, tmp_path):
    both = '#include "common.h"\n#include "passes.h"\nint both() { int graph = 0; return clean_up(graph); }\n'
    recipe = write_recipe(tiny.folder, "0.9", {"both.cpp": both, "set.cpp": '#define MODE 1\n#include "common.h"\n'})
    (recipe / "fastpath.toml").write_text(
        '[groups.all]\ntargets = ["_tiny"]\nfiles = ["*"]\n'
        'one_by_one = [["common.h"], ["common.h", "passes.h"], ["passes.h"]]\n'
    )
    assert tiny.run("batches", TARGET, "--torch", "0.9").returncode == 0
    stored = json.loads((recipe / "batches.json").read_text())
    assert {(*batch["files"], *batch["own_headers"]) for batch in stored["batches"]} == {
        *(("both.cpp", "common.h", "passes.h"), ("emitter.cpp", "passes.h"), ("plain.cpp", "common.h"))
    }
    assert {"fixup.cpp", "set.cpp"} <= set(stored["left_alone"])
    built = tiny.run("build", TARGET, "--torch", "0.9", "--out", tmp_path)
    assert built.returncode == 0, built.stderr
    work = next(Path(tiny.env["TORCHPORT_CACHE"]).glob("work/torch-0.9-*"))
    assert len(list(work.glob("out/fastpath/*.pch"))) == 3
    values = tiny.run("run", TARGET, "--with", tmp_path, "--", "python", "-c", "import torch; print(torch.values())")
    assert values.stdout.strip() == VALUES, values.stderr
