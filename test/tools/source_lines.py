"""Errors and crashes name their line: in any thread, from a separate debugging file, and in a Python script."""
import os
import re
import shutil
import sys

import mistakes
from support import Skip

SOURCE = "test/programs/crashes.c"


def build(opaline):
    return opaline.compile(SOURCE, flags="-O0 -pthread -w -Wl,--build-id")


def place(name):
    return mistakes.places(name, SOURCE)[0]


def skip_unless_crashes_are_ours(opaline):
    if opaline.sanitized:
        raise Skip("the sanitizer has its own handler")
    if not opaline.linux_calls or os.uname().machine != "x86_64":
        raise Skip("it needs Linux's view of threads on x86-64")


def test_an_error_names_its_line(opaline):
    program = build(opaline)
    for name, status in [("error", 6), ("abort", 7)]:
        opaline.run("mpirun -n 2", program, name).expect(status, f"; the call is at {place(name)}")
    assert f"; the call is at {place('early')}" in opaline.run(program, "early").err


def test_each_kind_of_crash_names_its_line(opaline):
    skip_unless_crashes_are_ours(opaline)
    program = build(opaline)
    for name in ("send", "pointer", "threads", "overflow", "heap"):
        opaline.run("mpirun -n 2", program, name).expect(134 if name == "heap" else 139, place(name))
    opaline.run("mpirun --check -n 2", program, "thread_overflow").expect(139, place("overflow"))


def test_a_crash_ends_with_its_own_fault(opaline):
    """The second signal that gdb sees is the one that a core would record."""
    skip_unless_crashes_are_ours(opaline)
    if not shutil.which("gdb"):
        raise Skip("it needs gdb")
    commands = ["run", "continue", "print $_siginfo.si_code", "backtrace 1"]
    result = opaline.run("gdb -nx -batch -readnever", [f"-ex={command}" for command in commands], "--args",
                         build(opaline), "overflow")
    assert place("overflow") in result.err and re.search(r"\$1 = [12]\n#0 .* recurse ", result.out), result


def test_lines_come_from_a_separate_file(opaline):
    program = build(opaline)

    def has_line(options=""):
        return place("error") in opaline.run("mpirun -n 2", options, program, "error").expect(6).err

    if not opaline.shared:
        raise Skip("the plain build covers it")
    build_id = re.search(r"Build ID: (\w+)", opaline.run("readelf -n", program).out)[1]
    opaline.run("objcopy --only-keep-debug", program, "lines.debug").expect(0)
    opaline.run("objcopy --strip-all --add-gnu-debuglink=lines.debug", program).expect(0)
    assert has_line()

    contents = (opaline.directory / "lines.debug").read_bytes()
    opaline.write("lines.debug", contents + b"of another build")
    assert not has_line()

    opaline.write(f"debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug", contents)
    assert has_line(f"--mca watch_debug_directory {opaline.directory}/debug")


SCRIPT = """import ctypes, sys, time
mpi, world, char = ctypes.CDLL(sys.argv[1]), ctypes.c_void_p(0x101), ctypes.c_void_p(0x243)
def send(dest):
    mpi.MPI_Send(b"x", 1, char, dest, 0, world)
def crash():
    ctypes.string_at(8)
mpi.MPI_Init(None, None)
exec(sys.argv[2], globals()) if sys.argv[2] else time.sleep(1000)
mpi.MPI_Finalize()
"""


def test_python_gets_the_line_of_its_script(opaline):
    skip_unless_crashes_are_ours(opaline)
    if not opaline.shared:
        raise Skip("Python needs a shared library")
    python = [sys.executable, opaline.write("script.py", SCRIPT), opaline.prefix / "lib/libmpi_abi.so.1"]
    opaline.run("mpirun -n 1", python, ["send(99)"]).expect(6, "; the call is at script.py:4")
    opaline.run("mpirun -n 1 --check", python, ["send(0)"]).expect(1, "which rank 0 sent at script.py:4")
    opaline.run("mpirun -n 1", python, ["crash()"]).expect(139, "crash at script.py:6")
    opaline.run("mpirun -n 1 --timeout 4", python, [""]).expect(110, "outside MPI, in ", "<module> at script.py:8")
