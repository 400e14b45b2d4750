"""Whom mpirun --profile charges with a wait, what it gives for a job that does not finish, and MPI_Pcontrol."""
import json
import signal

from support import wait_until

SLOW, OTHERS = 3, (0, 1, 2, 4)
SLEPT = 4 * 0.06  # by the slow rank of late.c, in all


def build(opaline):
    return opaline.compile("test/programs/late.c", flags="-pthread")


def load(opaline):
    return json.loads((opaline.directory / "out/profile.json").read_text())


def run(opaline, program, pattern, status=0):
    result = opaline.run("mpirun -n 5 --profile out", program, pattern).expect(status, "profile of ")
    return result, load(opaline)


def check_cause(opaline, program, pattern):
    result, profile = run(opaline, program, pattern)
    caused = [rank["caused_seconds"] for rank in profile["ranks"]]
    assert caused[SLOW] > 2 * SLEPT and all(caused[rank] < caused[SLOW] / 2 for rank in OTHERS), (pattern, caused)
    result.expect(0, f"most awaited: rank {SLOW} ")
    assert all(rank["mpi_seconds"] <= rank["seconds"] for rank in profile["ranks"])
    return profile


def test_a_call_that_needs_several_ranks_waits_for_the_last(opaline):
    program = build(opaline)
    for pattern in ("waitall", "waitany", "testall", "probe", "sendrecv", "threads"):
        waits = {pair[1]: pair[4] for pair in check_cause(opaline, program, pattern)["pairs"] if pair[0] == 0}
        assert waits[SLOW] > SLEPT / 4 and max(waits, key=waits.get) == SLOW, (pattern, waits)


def test_a_rank_that_only_waits_passes_the_charge_on(opaline):
    program = build(opaline)
    for pattern in ("ibarrier", "groups", "fence"):
        check_cause(opaline, program, pattern)

    assert check_cause(opaline, program, "ring")["findings"][0]["ranks"] == "3"

    profile = check_cause(opaline, program, "chain")
    assert profile["ranks"][4]["awaited_seconds"] > SLEPT / 2, "the key of version 1 counts direct waits"
    finding = profile["findings"][0]
    assert (finding["kind"], finding["title"][:14], finding["ranks"]) == ("late", "Rank 3 is late", "3"), finding
    assert profile["sites"][finding["site"]]["call"] == "MPI_Recv" and "way to MPI_Ssend at late.c:" in finding["text"]


def test_the_timeline_and_the_sites_add_up(opaline):
    profile = check_cause(opaline, build(opaline), "barrier")
    timeline, ranks = profile["timeline"], profile["ranks"]
    assert 256 <= timeline["columns"] <= 512 and timeline["ranks_per_row"] == 1
    rounding = 0.02 * timeline["columns"] * timeline["column_seconds"]
    for number, (rank, row) in enumerate(zip(ranks, timeline["rows"])):
        seconds = {name: sum(percents) / 100 * timeline["column_seconds"] for name, percents in row.items()}
        in_mpi = sum(seconds.get(name, 0) for name in ("messages", "collectives", "windows", "files", "other"))
        assert abs(in_mpi - rank["mpi_seconds"]) < rounding, (seconds, rank)
        assert abs(in_mpi + seconds.get("computing", 0) - rank["seconds"]) < rounding, (seconds, rank)
        assert abs(sum(site["row_seconds"][number] for site in profile["sites"]) - rank["mpi_seconds"]) < rounding
    assert sum(timeline["rows"][SLOW]["late"]) / 100 * timeline["column_seconds"] > SLEPT / 2

    barrier = next(site for site in profile["sites"] if site["call"] == "MPI_Barrier")
    assert (barrier["spread"]["ranks"], barrier["spread"]["least_rank"]) == (5, SLOW)
    assert max(ranks, key=lambda rank: rank["late_seconds"]) is ranks[SLOW]


def test_pcontrol_pauses_and_resumes(opaline):
    _, profile = run(opaline, build(opaline), "pcontrol")
    calls = {site["call"]: site["calls"] for site in profile["sites"]}
    assert calls["MPI_Barrier"] == 20 and not calls.keys() & {"MPI_Recv", "MPI_Ssend"} and not profile["pairs"]
    assert all(SLEPT <= rank["paused_seconds"] <= rank["seconds"] - rank["mpi_seconds"] for rank in profile["ranks"])


def check_unfinished(profile):
    assert profile["findings"][0]["kind"] == "unfinished", profile["findings"]
    assert not any(profile["ranks"][rank]["finalized"] for rank in OTHERS)
    assert profile["sites"][0]["call"] == "MPI_Recv" and profile["sites"][0]["seconds"] > 2 * SLEPT, profile["sites"][0]


def test_a_job_that_fails_gives_its_profile(opaline):
    program = build(opaline)
    endings = {"abort": 5, "exit": 5, "kill": 128 + signal.SIGKILL, "save": 128 + signal.SIGKILL}
    if not opaline.sanitized:  # The sanitizers handle a crash themselves.
        endings["crash"] = 128 + signal.SIGSEGV
    for how, status in endings.items():
        result, profile = run(opaline, program, f"end {how}", status)
        check_unfinished(profile)
        if how != "kill":
            result.expect(status, "5 of 5 ranks", "5 did not finalize", f"most awaited: rank {SLOW} ")


def test_a_job_that_is_terminated_gives_its_profile_and_trace(opaline):
    job = opaline.start("mpirun -n 5 --profile out --trace", build(opaline), "end hang")
    assert job.stdout.readline() == "hanging\n"
    job.send_signal(signal.SIGTERM)
    assert opaline.finish(job).expect(128 + signal.SIGTERM, "5 of 5 ranks").out == ""
    check_unfinished(load(opaline))
    events = json.loads((opaline.directory / "out/trace.json").read_text())["traceEvents"]
    assert {event["pid"] - 1 for event in events if event["name"] == "MPI_Recv"} == set(range(5))


def test_a_profile_outlives_mpirun_and_an_old_one_does_not(opaline):
    old = [opaline.write(f"out/{name}", "old") for name in ("profile.json", "report.html", "trace.json")]
    opaline.run("mpirun -n 2 --profile out true").expect(1, "there is no profile")
    assert not any(path.exists() for path in old)

    job = opaline.start("mpirun -n 5 --profile out", build(opaline), "end hang")
    assert job.stdout.readline() == "hanging\n"
    wait_until(old[1].exists, "the page is written while the job runs")
    job.kill()
    opaline.finish(job)
    check_unfinished(load(opaline))
