"""mpirun --check, hang reports and backtraces."""
import functools
import signal

import mistakes
from hosts import on_hosts
from support import Skip

GO_ON = {"types": "MPI_DOUBLE the 8 bytes that rank 0 sent as MPI_INT",
         "changed": "a send buffer changed: that of MPI_Isend",
         "overlap": "receive buffers overlap", "incomplete": "never completed",
         "unreceived": "never received: 0 bytes with tag 9", "unflushed": "before MPI_Win_unlock_all"}
FATAL = {"call": "disagree on the call", "root": "disagree on the root", "operation": "with MPI_MAX",
         "signature": "8 bytes of MPI_FLOAT", "block": "disagree on the type signature"}
DEADLOCKS = {"cycle": "rank 0 -> 1 -> 0", "finalized": "in MPI_Finalize", "elsewhere": "in MPI_Barrier"}
# The options, the mistakes, and what the report must say.
RUNS = [("--check", GO_ON), *(("--check", {name: said}) for name, said in (FATAL | DEADLOCKS).items()),
        ("--check-synchronous", {"buffering": "deadlock: "})]


def expect_lines(err, found):
    for name, said in found.items():
        assert err.count(said) == 1, (name, err)
        assert all(place in err for place in mistakes.places(name)), (name, err)


def test_each_mistake_is_found_at_its_line(opaline):
    program = mistakes.build(opaline)
    off = "--mca memchecker ^asan"  # which would stop at the overlap first
    jobs = [opaline.start("mpirun -n 2", off, options, program, list(found)) for options, found in RUNS]
    for job, (_, found) in zip(jobs, RUNS):
        expect_lines(opaline.finish(job).expect(1).err, found)


def test_each_mistake_is_found_across_hosts(opaline):
    if opaline.sanitized:
        raise Skip("the plain build covers it")
    program = mistakes.build(opaline)
    script = "".join(f"(mpirun --host a,b {options} {program} {' '.join(found)} 2>err{i}; echo $?) &\n"
                     for i, (options, found) in enumerate(RUNS))
    assert on_hosts(opaline, "sh -c", [script + "wait"]).expect(0).lines == ["1"] * len(RUNS)
    for i, (_, found) in enumerate(RUNS):
        expect_lines((opaline.directory / f"err{i}").read_text(), found)


def test_lines_are_found_with_no_index_of_addresses(opaline):
    """As in programs that Clang has compiled."""
    program = mistakes.build(opaline)
    opaline.run("objcopy --remove-section .debug_aranges", program).expect(0)
    opaline.run("mpirun --check -n 2", program, "unfreed").expect(0, *mistakes.places("unfreed"))


def test_a_correct_program_passes(opaline):
    run = functools.partial(opaline.run, "mpirun --check")
    program = mistakes.build(opaline)
    assert run("-n 4", program, "slow gaps").expect(0).err == ""
    assert run("-n 2", program, "buffering flushed harmless").expect(0).err == ""
    run("-n 2", program, "unfreed").expect(0, "note: ranks 0-1: never freed", *mistakes.places("unfreed"))


def test_the_wait_of_a_files_thread_is_no_deadlock(opaline):
    assert opaline.run("mpirun --check -n 2", mistakes.build(opaline), "computes").expect(0).err == ""


def test_a_hang_report_groups_the_ranks(opaline):
    job = opaline.start("mpirun -n 8", mistakes.build(opaline), "stall")
    for _ in range(8):
        job.stdout.readline()
    expected = ["  rank 0: outside MPI",
                f"  ranks 1-7: in MPI_Recv at {mistakes.places('stall')[0]}, receiving with tag 5 on MPI_COMM_WORLD, "
                "waiting for rank 0",
                "  rank 2: an unmatched message of 8 bytes with tag 7 on MPI_COMM_WORLD, from rank 1",
                "  ranks 0-7: a pending receive of 4 bytes with tag 8 on MPI_COMM_WORLD, from its own rank +1"]
    seen = []
    while seen[-4:] != expected:  # on a busy machine, a rank may be late for the first question
        assert len(seen) < 100, seen
        seen.append(job.stderr.readline().rstrip("\n") if seen and seen[-1] and "pending" not in seen[-1]
                    else job.send_signal(signal.SIGQUIT) or "asked")
        if "outside MPI" in seen[-1]:
            seen[-1] = seen[-1].partition(", in ")[0]  # hangs.py tests the rest
    assert job.poll() is None
    job.terminate()
    opaline.finish(job).expect(143)


def test_a_timeout_brings_a_hang_report(opaline):
    result = opaline.run("mpirun -n 3 --timeout 4", mistakes.build(opaline), "cycle")
    result.expect(110, f"ranks 0-2: in MPI_Recv at {mistakes.places('cycle')[0]}", "waiting for its own rank +1")


def test_a_crash_shows_its_line_once(opaline):
    if opaline.sanitized:
        raise Skip("AddressSanitizer has its own handler")
    err = opaline.run("mpirun -n 3", mistakes.build(opaline), "crash").expect(139, "signal 11", "main at ").err
    assert err.count(f"crash at {mistakes.places('crash')[0]}") == 1, err
