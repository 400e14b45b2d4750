"""Deadlocks beyond plain waits, what only looks like one, and the ranks outside MPI in a hang report."""
import os
import signal
import time

import mistakes
from support import Skip

SOURCE = "test/programs/stuck.c"
UNMAPPED = "--mca btl self,tcp --mca osc rdma"  # A lock is then polled with messages, as on another host.


def build(opaline):
    return opaline.compile(SOURCE, flags="-O0 -pthread")


def places(name):
    return mistakes.places(name, SOURCE)


def read_until(job, *phrases):
    text = ""
    while not all(phrase in text for phrase in phrases):
        line = job.stderr.readline()
        assert line, (phrases, text)
        text += line
    return text


def test_deadlocks_and_their_look_alikes(opaline):
    """The jobs run side by side, since a suspicion takes 10 s."""
    program = build(opaline)

    def start(name, options=""):
        return opaline.start("mpirun --check --timeout 150 -n 2", options, program, name)

    certain = [(name, start(name, options)) for name, options in
               [("locks", ""), ("locks", UNMAPPED), ("holder", ""), ("unposted", ""), ("skipped", ""),
                *[("parked", "")] * opaline.linux_calls]]
    suspected = {name: start(name) for name in ("polls", "sleeper", "signalled")}
    remote_holder = start("holder", UNMAPPED)
    silent = {name: start(name) for name in ("computes", "slow_holder", "stopped")}
    stopped = int(silent["stopped"].stdout.readline())

    for name, job in certain:
        opaline.finish(job).expect(1, "mpirun: deadlock: rank 0 -> ", *places(name))
    os.kill(stopped, signal.SIGSTOP)
    opaline.write("stopped", "")

    read_until(remote_holder, "deadlock", *places("holder"))
    remote_holder.terminate()
    opaline.finish(remote_holder)
    for name, job in suspected.items():
        read_until(job, "mpirun: suspected deadlock: ranks 0-1 ", *places("polls" if name == "polls" else "parked"))

    os.kill(stopped, signal.SIGCONT)
    opaline.write("released", "")
    for _ in range(2):
        os.kill(int(suspected["signalled"].stdout.readline()), signal.SIGUSR1)
    for job in suspected.values():
        opaline.finish(job).expect(0)
    for job in silent.values():
        assert opaline.finish(job).expect(0).err == ""


def test_a_skipped_collective_is_found_though_nothing_hangs(opaline):
    opaline.run("mpirun --check -n 2", build(opaline), "unnoticed").expect(
        1, "rank 1: a collective was skipped", *places("unnoticed"))


def test_a_hang_report_finds_the_ranks_outside_mpi_and_leaves_them_alone(opaline):
    if not opaline.linux_calls or os.uname().machine != "x86_64":
        raise Skip("it needs Linux's view of threads on x86-64")
    job = opaline.start("mpirun -n 2", build(opaline), "outside")
    for _ in range(2):
        job.stdout.readline()
    dozes, spins = places("dozes"), places("spins")
    expected = [f"sleep from doze at {dozes[0]} from outside at {dozes[1]} from main at ",
                f"  rank 1: outside MPI, in spin at {spins[0]} from outside at {spins[1]} from main at "]

    reports = ""
    while not all(text in reports for text in expected):  # on a busy machine, a rank may be late for a query
        assert reports.count("doing") < 10, reports
        job.send_signal(signal.SIGQUIT)
        reports += "".join(job.stderr.readline() for _ in range(3))
    time.sleep(0.2)  # A rank that was disturbed would abort the job meanwhile.
    job.terminate()
    assert "MPI_Abort" not in opaline.finish(job).expect(143).err
