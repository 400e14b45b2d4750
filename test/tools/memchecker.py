"""What Valgrind and AddressSanitizer report, with the library's help."""
import re

import mistakes
from hosts import on_hosts
from support import ROOT, Skip

VALGRIND = "valgrind -q --error-exitcode=9 --leak-check=full"
READABLE = "-gdwarf-4"  # Valgrind 3.19 cannot read Clang's DWARF 5
REPORTS = {"touch": "Invalid read", "unset": "Uninitialised byte", "small": "Unaddressable byte",
           "fetched": "Invalid read", "written": "Uninitialised byte"}


def need_valgrind(opaline):
    if opaline.sanitized or not opaline.has_component("memchecker", "valgrind"):
        raise Skip("this build cannot run under Valgrind")


def expect_reports(err):
    reports = re.split(r"(?m)^==\d+== $", err)[:-1]
    for name, said in REPORTS.items():
        place = rf"\((\S+/)?{re.escape(mistakes.places(name)[0])}\)"  # with Clang, the file has its directory
        assert any(said in report and re.search(place, report) for report in reports), (name, err)
    assert len(reports) == len(REPORTS), err


def test_valgrind_names_the_line(opaline):
    need_valgrind(opaline)
    program = mistakes.build(opaline, READABLE)
    expect_reports(opaline.run("mpirun -n 1", program, *REPORTS, ": -n 1", VALGRIND, program, *REPORTS).expect(9).err)


def test_valgrind_names_the_line_across_hosts(opaline):
    need_valgrind(opaline)
    program = mistakes.build(opaline, READABLE)
    words = ["mpirun --host a,b -n 1", program, *REPORTS, ": -n 1", VALGRIND, program, *REPORTS]
    expect_reports(on_hosts(opaline, *words).expect(9).err)


def test_correct_programs_are_silent_under_valgrind(opaline):
    need_valgrind(opaline)
    result = opaline.run("mpirun -n 2", VALGRIND, mistakes.build(opaline, READABLE), "gaps flushed helped").expect(0)
    assert (result.err, result.lines) == ("", ["40003 3"] * 2)
    for file, name in [("collectives", "between_two_groups"), ("messages", "persistent_requests_restart")]:
        flags = f"-I{ROOT}/test/harness -pthread -lm {READABLE}"
        program = opaline.compile(f"test/mpi/{file}.c", "test/harness/harness.c", flags=flags)
        assert opaline.run("mpirun -n 2", VALGRIND, program, name).expect(0).err == ""


def test_asan_names_the_line(opaline):
    program = mistakes.build(opaline, "-fsanitize=address")
    assert opaline.run("mpirun -n 2", program, "gaps helped").expect(0).err == ""
    for name, said in [("touch", "use-after-poison"), ("small", "heap-buffer-overflow")]:
        opaline.run("mpirun -n 2", program, name).expect(1, said, *mistakes.places(name))
