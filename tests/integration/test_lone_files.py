"""Precompiled headers and cold flags for files that are in no batch, with the real compiler."""

from pathlib import Path

from helpers import TARGET
from tiny_project import VALUES, write_recipe


def test_a_file_starts_only_from_headers_that_it_includes_anyway_and_only_cold_ones_get_their_flags(tiny, tmp_path):
    def users(name, count, text):
        return {f"{name}{index}.cpp": f"{text}int {name}{index}() {{ return 0; }}\n" for index in range(count)}

    passes, common = '#include "passes.h"\n', '#include "common.h"\n'
    changes = users("one", 2, passes) | users("both", 3, passes + common) | users("set", 3, "#define MODE 1\n" + passes)
    changes["cold.cpp"] = "#if !defined(__OPTIMIZE_SIZE__) || !defined(FIRST)\n#error It is cold.\n#endif\n"
    changes["first.h"] = "#define FIRST\n"
    changes["old_lock.cpp"] = "#ifndef OWN_FLAG\n#error It keeps its flags without its header.\n#endif\n"
    changes["cold_not.cpp"] = "#ifdef __OPTIMIZE_SIZE__\n#error It is hot.\n#endif\n"
    (write_recipe(tiny.folder, "0.12", changes) / "fastpath.toml").write_text(
        'groups = {}\nprecompiled_headers = [["passes.h"], ["common.h"], ["common.h", "passes.h"]]\n'
        '[[flags]]\nfiles = ["cold*.cpp"]\nadd = ["-O0"]\ninstruction_set = "armv8-a"\n'
        '[[flags]]\nfiles = ["cold*.cpp"]\nadd = ["-Oz"]\nbut_not = ["cold_not.cpp"]\nlinks_last = true\n'
        'header = "first.h"\n[[flags]]\nfiles = ["old_lock.cpp"]\nadd = ["-DOWN_FLAG"]\nheader = "absent.h"\n'
    )
    built = tiny.run("build", TARGET, "--torch", "0.12", "--out", tmp_path)
    assert built.returncode == 0, built.stderr
    out = next(Path(tiny.env["TORCHPORT_CACHE"]).glob("work/torch-0.12-*")) / "out"
    started = {path.name.removesuffix(".cpp.o") for path in out.glob("lone/**/*.o")}
    # plain.cpp is the only one that includes just common.h, which is too few.
    assert started == {"emitter", "one0", "one1", "both0", "both1", "both2", "cold", "old_lock"}
    assert len(list(out.glob("fastpath/*.pch"))) == 2
    # After passes.h, fixup.cpp would call the other overload.
    values = tiny.run("run", TARGET, "--with", tmp_path, "--", "python", "-c", "import torch; print(torch.values())")
    assert values.stdout.strip() == VALUES, values.stderr
