"""An ordinary PyTorch extension. Build it with: torchport build BOARD:SYSTEM --extra examples/box_filter"""

from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension

setup(
    name="box-filter",
    version="1.0",
    description="Blurs pictures, in a time that does not grow with the radius",
    license="Apache-2.0",
    packages=["box_filter"],
    install_requires=["torch"],
    ext_modules=[CppExtension("box_filter._C", ["csrc/box_filter.cpp"], extra_compile_args=["-O3"])],
    cmdclass={"build_ext": BuildExtension},
)
