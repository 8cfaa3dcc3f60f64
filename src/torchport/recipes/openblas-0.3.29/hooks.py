from pathlib import Path

from torchport.cross.job import Job
from torchport.system.files import copy_file, write_if_changed

_SONAME = "libopenblas.so.0"


def after_install(job: Job, prefix: Path) -> None:
    """One library with OpenBLAS's own routines first, and reference LAPACK for the rest."""
    assert job.system
    system_libraries = job.toolchain.library_folders(job.system)[0]
    fortran = copy_file(system_libraries / "libgfortran.so.5", prefix / "lib/libgfortran.so.5")
    archives = [job.source / "libopenblas.a", system_libraries / "liblapack_pic.a"]
    job.run(
        [
            *(
                job.cc,
                "-shared",
                "-o",
                prefix / "lib" / _SONAME,
                f"-Wl,-soname,{_SONAME}",
                "-Wl,-rpath,$ORIGIN",
            ),
            *("-Wl,--allow-multiple-definition", "-Wl,--whole-archive", *archives, "-Wl,--no-whole-archive"),
            *(fortran, "-lm", "-lpthread", "-Wl,-z,defs", "-Wl,-z,noexecstack"),
        ]
    )
    (prefix / "lib/libopenblas.so").symlink_to(_SONAME)
    write_if_changed(prefix / "include/openblas_config.h", _config_header(job))
    cblas = (job.source / "cblas.h").read_text().replace('"common.h"', '"openblas_config.h"')
    write_if_changed(prefix / "include/cblas.h", cblas)
    write_if_changed(
        prefix / "lib/pkgconfig/openblas.pc",
        f"Name: openblas\nDescription: BLAS and LAPACK\nVersion: {job.recipe.version}\n"
        "Libs: -L${pcfiledir}/.. -lopenblas\nCflags: -I${pcfiledir}/../../include\n",
    )
    for package, name in (("liblapack3", "lapack"), (f"gcc-{job.toolchain.isa.gcc}-base", "libgfortran")):
        root = job.system if (job.system / "usr/share/doc" / package).is_dir() else job.toolchain.sysroot
        copy_file(root / "usr/share/doc" / package / "copyright", prefix / "licences" / name / "copyright")


def _config_header(job: Job) -> str:
    """As `make install` writes it, which cannot run without reference LAPACK's sources."""
    settings = (job.source / "config.h").read_text().replace("#define ", "#define OPENBLAS_")
    return f"#pragma once\n{settings}{(job.source / 'openblas_config_template.h').read_text()}"
