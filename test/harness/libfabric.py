"""For the tests of btl/ofi. Providers choose network interfaces by themselves, so every job runs in namespaces.

TEST_LIBFABRIC names another libfabric.so.1 than the system's.
"""
import os

from cuda_double import compile_with_driver
from hosts import alone
from support import ROOT, Result, Skip

LIBRARY = os.environ.get("TEST_LIBFABRIC", "libfabric.so.1")
SECONDS_FOR_A_JOB = 100

# libfabric searches the kernel's symbols for GPU drivers, which takes longer than most of these jobs do.
QUICK_START = "mount --bind /dev/null /proc/kallsyms\n"


def need_ofi(opaline):
    if not opaline.has_component("btl", "ofi"):
        raise Skip("it needs btl/ofi")
    opaline.env.update(OMPI_MCA_btl_ofi_library=LIBRARY, STRICT_LIBRARY=LIBRARY)


def build(opaline, name):
    """A file of TESTs, such as mpi/messages, the random program, or that for a GPU. It is built once for each test."""
    program = opaline.directory / name.replace("/", "-")
    if program.exists():
        return program
    if name == "gpu":
        return compile_with_driver(opaline, "networks.c").rename(program)
    if name == "mix":
        return opaline.compile(*sorted(ROOT.glob("test/programs/mix/*.c")), flags="-O0 -pthread", output=program)
    return opaline.compile(f"test/{name}.c", "test/harness/harness.c", flags=f"-O0 -I{ROOT}/test/harness -pthread -lm",
                           output=program, wrapper="oshcc" if name.startswith("shmem") else "mpicc")


def build_shim(opaline):
    return opaline.compile("test/programs/ofi/strict.c", flags="-shared -fPIC -ldl", output="strict.so", wrapper="cc")


def job(opaline, case, settings="", ranks=2, options="", before=""):
    """The command for a case such as "mpi/messages every_size", over btl/ofi unless the settings say otherwise."""
    name, _, arguments = case.partition(" ")
    settings = {"btl": "self,ofi", "btl_ofi_statistics": "1", **dict(it.split("=") for it in settings.split())}
    words = " ".join(f"--mca {key} '{value}'" for key, value in settings.items() if value)
    mpirun = f"mpirun --timeout {SECONDS_FOR_A_JOB} -n {ranks} {options} {words}"
    return f"{before} {mpirun} {build(opaline, name)} {arguments}"


def run_jobs(opaline, jobs, runner=alone, at_once=False, **options):
    """Runs the values of a dictionary, and gives each key its Result."""
    lines = [f"(mkdir job{i} && cd job{i} && {{ {command}; }} >out 2>err; echo $? >status) {'&' if at_once else ''}\n"
             for i, command in enumerate(jobs.values())]
    runner(opaline, "bash", opaline.write("jobs", QUICK_START + "".join(lines) + "wait\n"), **options).expect(0)

    def result(directory):
        status, out, err = ((directory / name).read_text() for name in ("status", "out", "err"))
        return Result(int(status), out, err)
    return {key: result(opaline.directory / f"job{i}") for i, key in enumerate(jobs)}


def expect_one_line(result, status, *phrases):
    assert len(result.expect(status, *phrases).err.splitlines()) == 1, result.err
