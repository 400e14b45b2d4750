"""mpirun --profile."""
import json
import re

from support import ROOT


def test_the_profile_counts_calls_lines_and_pairs(opaline):
    hostile = opaline.write('<script>"&.c', (ROOT / "examples/heat.c").read_text())
    program = opaline.compile(hostile, output="heat")
    assert len(opaline.run("mpirun -n 3 --profile out/here", program).expect(0, "3 of 3 ranks").err.splitlines()) == 5
    profile = json.loads((opaline.directory / "out/here/profile.json").read_text())
    assert (profile["version"], len(profile["ranks"])) == (1, 3)
    assert all(0 < rank["mpi_seconds"] <= rank["seconds"] for rank in profile["ranks"])
    neighbours = [(0, 1), (1, 0), (1, 2), (2, 1)]
    assert sorted(pair[:4] for pair in profile["pairs"]) == [[a, b, 1000, 8000] for a, b in neighbours]
    assert profile["sizes"] == [{"from_bytes": 8, "messages": 4000}]
    lines = [number for number, line in enumerate(hostile.read_text().splitlines(), 1) if "MPI_Sendrecv" in line]
    assert sorted((site["place"], site["calls"]) for site in profile["sites"] if site["call"] == "MPI_Sendrecv") == \
        [(f"{hostile.name}:{number}", 3000) for number in lines]

    page = (opaline.directory / "out/here/report.html").read_text()
    assert json.loads(re.search(r'(?s)application/json">(.*?)</script>', page)[1]) == profile
    assert hostile.name not in page and "http" not in page


def test_a_bad_directory_stops_the_job_first(opaline):
    opaline.write("file", "")
    opaline.run("mpirun --profile file/out touch started").expect(1, "file/out", "Not a directory")
    assert not (opaline.directory / "started").exists()


def test_names_of_cxx_read_as_in_the_source(opaline):
    source = opaline.write("meet.cpp", """#include <mpi.h>
        #include <string>
        namespace team { __attribute__((noinline)) int meet(std::string) { return MPI_Barrier(MPI_COMM_WORLD) + 1; } }
        int main() { MPI_Init(0, 0); team::meet("now"); return MPI_Finalize(); }""")
    opaline.run("mpirun -n 2 --profile out", opaline.compile(source, flags="-g0 -rdynamic", wrapper="mpicxx")).expect(0)
    sites = json.loads((opaline.directory / "out/profile.json").read_text())["sites"]
    assert [site["place"][:15] for site in sites if site["call"] == "MPI_Barrier"] == ["team::meet(std:"]
