"""mpif.h and the modules mpi and mpi_f08."""
import os

from support import Skip

PROGRAMS = "test/programs/fortran"


def build(opaline, *sources, flags="", wrapper="mpifort"):
    if opaline.info("bindings:use_mpi_f08") != "yes":
        raise Skip("this build has no Fortran bindings")
    return opaline.compile(*sources, flags=f"-O0 -ffree-line-length-none {flags}", wrapper=wrapper)


def every_form(opaline, form, wrapper):
    c_half = opaline.compile(f"{PROGRAMS}/every_form.c", flags="-c", output="c_half.o")
    program = build(opaline, f"{PROGRAMS}/every_form.F90", c_half, flags=f"-DFORM={form}", wrapper=wrapper)
    assert opaline.run("mpirun -n 3", program).expect(0).lines == ["done"] * 3


def test_mpif_h(opaline):
    every_form(opaline, 1, "mpif77")


def test_use_mpi(opaline):
    every_form(opaline, 2, "mpif90")


def test_use_mpi_f08(opaline):
    every_form(opaline, 3, "mpifort")


def test_fixed_form_with_a_profiler(opaline):
    program = build(opaline, f"{PROGRAMS}/old_style.f", wrapper="mpif77")
    assert opaline.run("mpirun -n 2", program).expect(0).lines == [" 20  2  0  4 -1  1 T"] * 2


def test_array_sections(opaline):
    program = build(opaline, f"{PROGRAMS}/sections.f90")
    result = opaline.run("mpirun -n 2", program, os.environ.get("TEST_SEED", "1"))
    assert result.expect(0).lines == ["done"] * 2


def test_the_modules_catch_a_wrong_argument(opaline):
    build(opaline, opaline.write("good.f90", "use mpi_f08\ncall MPI_Barrier(comm=MPI_COMM_WORLD)\nend\n"), flags="-c")
    for text in ("use mpi_f08\ncall MPI_Barrier(MPI_SUM)\nend\n", "use mpi\ncall MPI_Barrier(MPI_COMM_WORLD)\nend\n"):
        opaline.run("mpifort -c", opaline.write("bad.f90", text)).expect(1, "Error")
