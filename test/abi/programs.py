"""Programs that were built with Open MPI and MPICH, through the adapters."""
from other_mpis import SONAMES, build
from support import Skip

RANKS = [f"{rank} of 3 on Opaline" for rank in range(3)]


def check_translation(opaline, abi, flags=""):
    program = build(opaline, abi, "test/programs/other_abi.c", flags=flags)
    result = opaline.run("mpirun -n 3", program).expect(0)
    assert result.lines == RANKS and not result.err


def test_open_mpi(opaline):
    check_translation(opaline, "openmpi")


def test_open_mpi_at_a_low_address(opaline):
    check_translation(opaline, "openmpi", "-no-pie")


def test_mpich(opaline):
    check_translation(opaline, "mpich")


def test_one_job_of_three_abis(opaline):
    rings = [build(opaline, abi, "examples/ring.c", output=abi) for abi in SONAMES]
    native = opaline.compile("examples/ring.c")
    result = opaline.run("mpirun -n 1", rings[0], ": -n 1", rings[1], ": -n 1", native).expect(0)
    assert result.out == opaline.run("mpirun -n 3", native).expect(0).out


def test_a_prebuilt_profiler_sees_each_call_once(opaline):
    if opaline.sanitized:
        raise Skip("nothing can be preloaded in this build")
    for abi in SONAMES:
        tool = build(opaline, abi, "test/programs/profiler.c", flags="-shared -fPIC")
        lines = opaline.run(f"mpirun -n 2 -x LD_PRELOAD={tool}", build(opaline, abi, "examples/ring.c")).expect(0).lines
        assert lines.count("sends 1, receives 1") == 2


def test_cxx(opaline):
    def run(abi, soname, size):
        source = opaline.write("a.cpp", "#include <mpi.h>\n#include <stdio.h>\nint main() { int n; MPI_Init(0, 0); "
                               f"{size}; printf(\"%d\\n\", n); return MPI_Finalize(); }}")
        program = build(opaline, abi, source, flags="-w -fno-sanitize=vptr", compiler="g++", sonames=[soname])
        return opaline.run("mpirun -n 2", program)

    assert run("openmpi", "libmpi_cxx.so.40", "MPI_Comm_size(MPI_COMM_WORLD, &n)").expect(0).out == "2\n2\n"
    run("mpich", "libmpichcxx.so.12", "n = MPI::COMM_WORLD.Get_size()").expect(127, "needs the C++ bindings")
