"""A CppExtension project that uses most of what setuptools offers, and just enough of a PyTorch to link it with."""

import uuid

from helpers import sha256, tar_of

TORCH = "0.0.7"
_TORCH_FILES = {
    "LICENSE": "Do as you like.\n",
    "torch/__init__.py": "",
    "torch/include/torch/extension.h": "#include <Python.h>\nint from_c10(), from_torch_cpu(), from_torch_python();\n",
    **{f"{name}.cpp": f"int from_{name}() {{ return {len(name)}; }}\n" for name in ("c10", "torch", "torch_cpu")},
    "torch_python.cpp": "int from_torch_python() { return 12; }\n",
}
_RECIPE = """
name = "torch"
version = "{version}"
builder = "extension"
python = ">=3.9"
licences = ["LICENSE"]
packages = {{ torch = "src/torch" }}
wheel = {{ summary = "Tiny", licence = "MIT" }}
sources = [{{ places = [{{ origin = "url", path = "{address}", sha256 = "{sha256}" }}] }}]
"""

PROJECT = {
    "pyproject.toml": """\
[build-system]
requires = ["setuptools", "torch"]
build-backend = "setuptools.build_meta"

[project]
name = "My.Ops"
version = "1.2+board"
description = "Some \u201coperators\u201d"
license = "MIT"
dependencies = ["torch", "filelock", "left-pad>=2", "pywin32; platform_machine == 'x86_64'"]
optional-dependencies = { plots = ["matplotlib"] }
scripts = { my-ops = "my_ops:main" }

[tool.setuptools]
packages = { find = { where = ["src"] } }
package-data = { my_ops = ["*.in"] }
""",
    "setup.py": """\
import os, platform
import torch
from setuptools import setup
from torch.utils.cpp_extension import CUDA_HOME, BuildExtension, CppExtension, CUDAExtension

here = os.path.dirname(os.path.abspath(__file__))
with open(os.path.join(here, "src/my_ops/built.py"), "w") as file:
    file.write(f"WITH = {[str(torch.__version__), platform.machine()]}")
Extension = CUDAExtension if torch.cuda.is_available() and CUDA_HOME else CppExtension
assert torch.__version__ < (0, 0, 10)

class Build(BuildExtension):
    def build_extensions(self):
        self.extensions[0].define_macros.append(("LATE", 5))
        super().build_extensions()

setup(
    ext_modules=[
        Extension(
            "my_ops._C",
            ["c src/module [1].cpp", "c src/plain.c"],
            include_dirs=[os.path.join(here, "my include"), "/usr/include/eigen3"],
            define_macros=[("TEXT", '''"$HOME {a} `b` it's; $(c)"'''), ("BARE", None)],
            undef_macros=["NDEBUG"],
            extra_compile_args={"cxx": ["-std=c++20", "-DLEVEL=3", "-fopenmp", "-march=native"], "nvcc": ["--bad"]},
            extra_link_args=["-fopenmp", "-Wl,--version-script=exports.map"],
        ),
        CppExtension("my_ops._ops", ["c src/ops.cpp"], py_limited_api=True, extra_compile_args=["-I", "my include"]),
    ],
    cmdclass={"build_ext": Build.with_options(use_ninja=False)},
    options={"bdist_wheel": {"py_limited_api": "cp39"}},
)
""",
    "LICENSE": "Mine.\n",
    "exports.map": "{ global: PyInit_*; local: *; };\n",
    "my include/seven.h": "#define SEVEN 7\n",
    "c src/plain.c": "int plain(void) { int class = 1; return class; }\n",
    "c src/ops.cpp": '#include <torch/extension.h>\n#include "seven.h"\nint op() { return SEVEN * from_c10(); }\n',
    "c src/module [1].cpp": """\
#include <torch/extension.h>
#include "seven.h"
#ifdef NDEBUG
#error "undef_macros was lost"
#endif
extern "C" int plain();
static PyObject* values(PyObject*, PyObject*) {
  return Py_BuildValue("[siiiiiiii]", TEXT, BARE, LEVEL, LATE, SEVEN, plain(), from_torch_cpu(), from_torch_python(),
                       int(__cplusplus / 100));
}
static PyMethodDef methods[] = {{"values", values, METH_NOARGS, nullptr}, {}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_C", nullptr, -1, methods};
#define PASTE(a, b) a##b
#define INIT(name) PASTE(PyInit_, name)
PyMODINIT_FUNC INIT(TORCH_EXTENSION_NAME)() { return PyModule_Create(&definition); }
""",
    "src/my_ops/__init__.py": "from my_ops._C import values\n",
    "src/my_ops/table.in": "package data\n",
    "tests/__init__.py": "",
    "tests/expected.py": """VALUES = ["$HOME {a} `b` it's; $(c)", 1, 3, 5, 7, 1, 9, 12, 2020]\n""",
    "tests/test_values.py": "import my_ops\nfrom .expected import VALUES\n\n"
    "def test_values():\n    assert my_ops.values() == VALUES, my_ops.values()\n",
    "tests/test_plots.py": "import matplotlib\n",
}


def write_torch(folder):
    """Its source is new each time, so no earlier result can pass for it."""
    recipe = folder / f"torch-{TORCH}"
    recipe.mkdir()
    archive = recipe / "tiny.tar"
    files = {**_TORCH_FILES, "unique": uuid.uuid4().hex}
    archive.write_bytes(tar_of({f"tiny/{name}": text for name, text in files.items()}))
    text = _RECIPE.format(version=TORCH, address=archive.as_uri(), sha256=sha256(archive.read_bytes()))
    for name in ("c10", "torch", "torch_cpu", "torch_python"):
        text += f'[[extensions]]\npath = "torch/lib/lib{name}.so"\nsources = ["{name}.cpp"]\n'
    (recipe / "recipe.toml").write_text(text)


def write_project(folder, files):
    """As an editor on Windows saves them."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(
            text, encoding="utf-8-sig" if name.endswith((".py", ".toml")) else "utf-8", newline="\r\n"
        )
    return folder
