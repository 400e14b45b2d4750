"""mpirun --profile and --trace. profile_waits.py has more."""
import datetime
import json
import os
import re
import shutil
import socket

from support import ROOT, Skip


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


def test_the_keys_of_version_1_keep_their_meaning(opaline):
    opaline.compile("examples/heat.c")
    opaline.run("mpirun -n 3 --profile out ./heat").expect(0)
    profile = json.loads((opaline.directory / "out/profile.json").read_text())
    assert (profile["format"], profile["version"], profile["program"]) == ("opaline-profile", 1, "./heat")
    ranks, sites = profile["ranks"], profile["sites"]
    for number, rank in enumerate(ranks):
        assert list(rank)[:4] == ["seconds", "mpi_seconds", "awaited_seconds", "late_seconds"]
        awaited = sum(seconds for _, to, _, _, seconds in profile["pairs"] if to == number)
        assert 0 < awaited and abs(awaited - rank["awaited_seconds"]) < 1e-5

    assert len({(site["call"], site["place"]) for site in sites}) == len(sites)
    assert abs(sum(site["seconds"] for site in sites) - sum(rank["mpi_seconds"] for rank in ranks)) < 1e-4
    assert sum(site["bytes"] for site in sites if site["call"] == "MPI_Sendrecv") == 2 * 4000 * 8
    in_collectives = [sum(site["row_seconds"][number] for site in sites if site["call"] != "MPI_Sendrecv")
                      for number in range(3)]
    for rank, seconds in zip(ranks, in_collectives):
        assert abs(max(in_collectives) - seconds - rank["late_seconds"]) < 0.002 * rank["seconds"] + 1e-5


CALLERS = """#include <mpi.h>
    static void exchange(void) {
        int out = 0, in;
        MPI_Sendrecv(&out, 1, MPI_INT, 0, 0, &in, 1, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    }
    static void often(void) { exchange(); }
    static void seldom(void) { exchange(); }
    int main(void) {
        MPI_Init(0, 0);
        for (int i = 0; i < 50000; i++) {
            if (i % 10) often();
            else seldom();
        }
        return MPI_Finalize();
    }"""


def test_a_site_has_its_callers_and_the_overhead_is_not_the_programs(opaline):
    program = opaline.compile(opaline.write("callers.c", CALLERS), flags="-O0")
    opaline.run("mpirun -n 1 --profile out", program, ["it's", "a b", "c"]).expect(0)
    profile = json.loads((opaline.directory / "out/profile.json").read_text())
    assert profile["command"] == f"{program} 'it'\\''s' 'a b' c"
    date = datetime.datetime.strptime(profile["date"], "%Y-%m-%dT%H:%M:%S%z")
    assert abs(datetime.datetime.now(datetime.timezone.utc) - date) < datetime.timedelta(minutes=30)

    site = next(site for site in profile["sites"] if site["call"] == "MPI_Sendrecv")
    assert (site["place"], site["calls"]) == ("callers.c:4", 50000)
    assert sorted(callers["frames"] for callers in site["callers"]) == \
        [["often at callers.c:6", "main at callers.c:11"], ["seldom at callers.c:7", "main at callers.c:12"]]
    rank = profile["ranks"][0]
    assert rank["host"] == socket.gethostname() and rank["finalized"]
    assert rank["mpi_seconds"] / 4 < rank["overhead_seconds"] < rank["mpi_seconds"]
    assert "overhead" in [finding["kind"] for finding in profile["findings"]]


def test_a_trace_has_each_call_up_to_its_limit(opaline):
    program = opaline.compile("examples/heat.c")
    opaline.run("mpirun -n 3 --trace", program).expect(0, "opaline-profile/trace.json")
    events = json.loads((opaline.directory / "opaline-profile/trace.json").read_text())["traceEvents"]
    profile = json.loads((opaline.directory / "opaline-profile/profile.json").read_text())
    names = {event["pid"]: event["args"]["name"] for event in events if event["name"] == "process_name"}
    assert names == {rank + 1: f"rank {rank} on {socket.gethostname()}" for rank in range(3)}

    calls = [event for event in events if event["ph"] == "X"]
    assert len(calls) == sum(site["calls"] for site in profile["sites"])
    assert sum(call["args"].get("bytes", 0) for call in calls) == sum(site["bytes"] for site in profile["sites"])
    for number, rank in enumerate(profile["ranks"]):
        own = [call for call in calls if call["pid"] == call["tid"] == number + 1]
        assert own[0]["ts"] >= 0 and own[-1]["name"] == "MPI_Finalize"
        assert all(call["ts"] + call["dur"] <= later["ts"] + 1e-4 for call, later in zip(own, own[1:]))
        assert abs(sum(call["dur"] for call in own) / 1e6 - rank["mpi_seconds"]) < 1e-5

    opaline.run("mpirun -n 3 --trace --profile out --mca watch_trace_events 30", program).expect(
        0, f"out/trace.json, with 30 events; {len(calls) - 30} later calls")


def test_the_page_draws_itself(opaline):
    browser = shutil.which("chromium")
    if not browser:
        raise Skip("Chromium is not installed")
    source = opaline.write("<img src=x>.c", (ROOT / "examples/heat.c").read_text())
    opaline.run("mpirun -n 3 --profile out", opaline.compile(source, output="heat"), ["<img src=y>"]).expect(0)
    result = opaline.run(browser, "--headless --disable-gpu --no-first-run --disable-background-networking",
                         "--disable-component-update --disable-sync --enable-logging=stderr --user-data-dir=browser",
                         "--no-sandbox" if os.geteuid() == 0 else "", "--dump-dom",
                         (opaline.directory / "out/report.html").as_uri()).expect(0)
    assert "Uncaught" not in result.err, result.err
    page = result.out.partition("<script")[0]
    assert "<img" not in page and "&lt;img src=x&gt;.c:" in page and "&lt;img src=y&gt;" in page
    assert "<h3>" in page and socket.gethostname() in page and re.search(r'<canvas id="traffic"[^>]* width=', page)
