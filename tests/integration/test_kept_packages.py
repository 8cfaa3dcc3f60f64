"""An image's own pip and NumPy."""

from small_wheels import checks_that, pure_wheel

NEIGHBOUR = 'board = "pynq-z2"\nsystem = "pynq-3.0"\npython = "3.9"\nnumpy = "1.21.5"\n'
KEPT = "installation.numpy_is_still_the_systems"


def test_the_images_old_pip_uses_its_numpy_and_replaces_what_is_too_old(tiny, tmp_path):
    pure_wheel(tmp_path, "app", "1", {"app.py": "import numpy"}, ["numpy", "typing-extensions>=4.10"])
    pure_wheel(tmp_path, "typing_extensions", "4.99", {"typing_extensions.py": "NEW = True"})
    script = """
        python -c "import app, pip, typing_extensions as t; print(pip.__version__[:4], app.numpy.__version__, t.NEW)"
        PYTHONPATH= python -c "import importlib.metadata as m; print(m.version('typing_extensions'))"
    """
    words = ["run", "zcu104:pynq-3.0", "--with", tmp_path, "--allow-unisolated", "--", "sh", "-c", script]
    result = tiny.run(*words, cwd=tmp_path)
    assert result.stdout == "22.0 1.21.5 True\n4.3.0\n", result.stderr


def test_a_neighbouring_python_has_a_numpy_and_replacing_it_is_noticed(tiny, tmp_path):
    (tmp_path / "target.toml").write_text(NEIGHBOUR)
    words = ["test", tmp_path, "--target", tmp_path / "target.toml", "--allow-unisolated", "--json"]
    pure_wheel(tmp_path, "app", "1", {"app.py": ""}, ["numpy"])
    result = tiny.run(*words)
    assert KEPT in checks_that("passed", result) and result.returncode == 0

    pure_wheel(tmp_path, "app", "1", {"numpy/__init__.py": ""}, ["numpy"])
    assert list(checks_that("failed", tiny.run(*words))) == [KEPT]


def test_a_wheel_is_installed_although_the_system_has_that_version(tiny, tmp_path):
    (tmp_path / "target.toml").write_text(NEIGHBOUR)
    pure_wheel(tmp_path, "numpy", "1.19.5", {"numpy/__init__.py": "print('from the folder')"})
    words = ["run", tmp_path / "target.toml", "--with", tmp_path, "--allow-unisolated"]
    result = tiny.run(*words, "--", "python", "-c", "import numpy", cwd=tmp_path)
    assert result.stdout == "from the folder\n", result.stderr
