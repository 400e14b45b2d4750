"""Build systems and scripts find Opaline."""
import re
import shutil

from support import ROOT, Skip

PROJECT = ROOT / "test/programs/project"
SUFFIXES = ("c", "cpp", "f90")


def require(opaline, *tools):
    if opaline.info("bindings:use_mpi_f08") != "yes":
        raise Skip("this build has no Fortran bindings")
    if opaline.sanitized:
        raise Skip("the project is not built with the sanitizers")
    for tool in tools:
        if not shutil.which(tool):
            raise Skip(f"{tool} is not installed")


def check_programs(opaline, directory):
    for suffix in SUFFIXES:
        assert opaline.run("mpirun -n 2", f"{directory}/size_{suffix}").expect(0).out == "2\n2\n"


def test_cmake(opaline):
    require(opaline, "cmake", "ninja")
    assert str(opaline.prefix) in opaline.run("cmake -G Ninja -B out -S", PROJECT).expect(0).out
    opaline.run("ninja -C out").expect(0)
    assert "0 tests failed out of 3" in opaline.run("ninja -C out test").expect(0).out


def test_meson(opaline):
    """It asks pkg-config first, and then the wrappers."""
    require(opaline, "meson", "ninja")
    for name, path in ("by_files", opaline.prefix / "lib/pkgconfig"), ("by_wrappers", opaline.directory):
        opaline.run("meson setup", name, PROJECT, env={"PKG_CONFIG_LIBDIR": str(path)}).expect(0)
        opaline.run("ninja -C", name).expect(0)
        check_programs(opaline, name)


def test_pkg_config_in_a_moved_prefix(opaline):
    require(opaline, "pkg-config")
    moved = shutil.copytree(opaline.prefix, opaline.directory / "moved", symlinks=True)

    def flags(name):
        return opaline.run("pkg-config --cflags --libs", name,
                           env={"PKG_CONFIG_PATH": str(moved / "lib/pkgconfig")}).expect(0).out

    for suffix, compiler, names in (("c", "gcc", "ompi ompi-c mpi mpi-c"), ("cpp", "g++", "ompi-cxx mpi-cxx"),
                                    ("f90", "gfortran", "ompi-fort ompi-f77 ompi-f90 mpi-fort")):
        (answer,) = {flags(name) for name in names.split()}
        assert str(opaline.prefix) not in answer
        opaline.run(compiler, PROJECT / f"size.{suffix}", answer, f"-o size_{suffix}").expect(0)
    check_programs(opaline, ".")


def test_autoconf(opaline):
    """As AX_MPI does it: the wrappers by name, and MPI_Init with no header."""
    require(opaline, "autoconf")
    checks = "".join(f"AC_LANG([{language}])\nAC_PROG_{macro}([{wrapper}])\n"
                     f"AC_LINK_IFELSE([{program}], [], [AC_MSG_ERROR([no MPI])])\n"
                     for language, macro, wrapper, program in (
                         ("C", "CC", "mpicc", "AC_LANG_CALL([], [MPI_Init])"),
                         ("Fortran 77", "F77", "mpif77", "AC_LANG_PROGRAM([], [      call MPI_Init])"),
                         ("Fortran", "FC", "mpif90", "AC_LANG_PROGRAM([], [      include 'mpif.h'])")))
    opaline.write("configure.ac", f"AC_INIT([size], [1])\n{checks}")
    opaline.run("autoconf").expect(0)
    assert "for mpif90... mpif90" in opaline.run("./configure").expect(0).out


def test_scripts_find_what_they_look_for(opaline):
    summary, version = opaline.run("ompi_info").expect(0).out, opaline.run("ompi_info --version").expect(0).out
    assert re.search(r"Compatible with Open MPI: \d+\.\d+\.\d+\n", summary) and "Opaline: " in summary
    assert re.fullmatch(r"Opaline v\S+, compatible with Open MPI v\d+\.\d+\.\d+\n", version)
    assert opaline.info("opaline:version:full") in opaline.run("mpicc --showme:version").expect(0).out
    assert opaline.info("ompi:version:full") in version
