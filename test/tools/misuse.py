"""mpirun --check finds misused threads, buffers, send modes and topologies."""
import re

from support import ROOT

SOURCE = "test/programs/misuse.c"
GO_ON = {"thread": "other than the main one called MPI_Barrier", "aliased": "or MPI_IN_PLACE",
         "query": "called MPI_Comm_rank", "overtaken": "overlap: that of MPI_Allreduce",
         "exchanged": "its input and its output overlap", "blocks": "from different ranks overlap",
         "folded": "two elements", "packed": "buffers overlap in MPI_Pack",
         "forwarded": "that of the pending MPI_Irecv", "reused": "that of the pending MPI_Isend",
         "before": "a receive buffer changed", "after": "a receive buffer changed",
         "reduced": "a receive buffer changed", "early": "a ready send came too early"}
FATAL = {"concurrent": "concurrent collectives on MPI_COMM_WORLD", "grid": "with dims 2 1, periods 1 0, reorder 0",
         "graph": "with index 1 2, edges 1 1",
         "edges": "from rank 1 to rank 0, the source has 1 and the destination has 0",
         "oneway": "the source has 0 and the destination has 1", "neighbours": "4 bytes of MPI_FLOAT"}


def build(opaline):
    return opaline.compile(SOURCE, flags="-O0 -pthread -rdynamic -D_GNU_SOURCE -w")


def start(opaline, program, level, names):
    return opaline.start("mpirun -n 2 --check --mca memchecker ^asan", program, level, list(names))


def expect_reports(err, found):
    """Each case has one line, with its text and its marked lines, and there is no other report."""
    source = (ROOT / SOURCE).read_text().splitlines()
    reports = [line for line in err.splitlines() if "misuse.c" in line]
    for name, said in found.items():
        marked = [number for number, line in enumerate(source, 1) if re.search(rf"; +/\* .*\b{name}\b.* \*/$", line)]
        assert marked, name
        wanted = [said, *(f"misuse.c:{number}" for number in marked)]
        assert any(all(text in line for text in wanted) for line in reports), (name, err)
    assert len(reports) == len(found), err


def test_each_misuse_is_found_at_its_lines(opaline):
    program = build(opaline)
    runs = [("funneled", GO_ON), ("serialized", {"unserialized": "which MPI_THREAD_SERIALIZED forbids"}),
            ("multiple", {"finalizer": "other than the main one called MPI_Finalize"}),
            *(("multiple", {name: said}) for name, said in FATAL.items())]
    jobs = [start(opaline, program, level, found) for level, found in runs]
    for job, (_, found) in zip(jobs, runs):
        expect_reports(opaline.finish(job).expect(1).err, found)


def test_correct_uses_pass(opaline):
    program = build(opaline)
    runs = {"funneled": "session apart rounds ring", "serialized": "thread query", "multiple": "unserialized"}
    for job in [start(opaline, program, level, names.split()) for level, names in runs.items()]:
        assert opaline.finish(job).expect(0).err == ""


def test_what_may_be_harmless_gets_a_note(opaline):
    notes = {"unstarted": "note: ranks 0-1: a persistent request was never started",
             "answered": "note: rank 0: a send buffer and a receive buffer overlap"}
    expect_reports(opaline.finish(start(opaline, build(opaline), "funneled", notes)).expect(0).err, notes)
