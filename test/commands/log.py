"""FRAMEWORK_base_verbose."""
import re

from hosts import on_hosts
from support import ROOT


def log_of(opaline, options, ranks=2):
    """The lines of rank 0, without their prefix."""
    result = opaline.run(f"mpirun -n {ranks}", options, opaline.compile("examples/ring.c")).expect(0)
    return re.findall(r"(?m)^\[\S+:\d+ rank 0\] (.*)$", result.err)


def test_each_peer_has_its_transport_named(opaline):
    assert "btl: sm reaches rank 1 of this job, on this host" in log_of(opaline, "--mca btl_base_verbose 1")
    lines = log_of(opaline, "--mca btl_base_verbose 100 --mca btl ^sm")
    assert "btl: tcp reaches rank 1 of this job, on this host" in lines, lines
    assert "btl: tcp is connected to rank 1 at 127.0.0.1 through lo, with no encryption" in lines, lines
    assert any(line.startswith("btl: sm is left out by btl = ^sm") for line in lines), lines


def test_a_component_that_declines_says_why(opaline):
    lines = log_of(opaline, "--mca btl_base_verbose component --mca btl_tcp_if_include nowhere0")
    assert any(line.startswith("btl: tcp declines") and "nowhere0" in line for line in lines), lines


def test_only_the_framework_that_is_asked_speaks(opaline):
    lines = log_of(opaline, "--mca pml_base_verbose 1")
    assert lines[0] == "pml: using ob1, whose priority is 20" and all(line.startswith("pml: ") for line in lines), lines
    assert log_of(opaline, "--mca pml_base_verbose none --mca btl_base_verbose 0") == []
    opaline.run("mpirun --mca btl_base_verbose loud true").expect(1, "btl_base_verbose", "whole number")


def test_each_peer_has_its_protocols_named(opaline):
    for settings, wanted in [
        ("btl=^sm", "65536 bytes over tcp, and then rendezvous"),
        ("btl=^sm btl_tcp_eager_limit=1m pml_ob1_node_eager_limit=1k", "1048576 bytes over tcp, and then rendezvous"),
        ("btl_sm_single_copy_mechanism=none pml_ob1_eager_limit=1m", "65536 bytes over sm, and then rendezvous"),
        ("pml_ob1_eager_limit=3k", "3072 bytes over sm"),
        ("btl_sm_eager_limit=5k pml_ob1_rdma_eager_limit=1k", "5120 bytes over sm"),
        ("btl_sm_eager_limit=2m pml_ob1_eager_limit=1m", "1048576 bytes over sm"),
    ]:
        options = " ".join("--mca " + setting.replace("=", " ") for setting in settings.split())
        lines = log_of(opaline, f"--mca pml_base_verbose 1 {options}")
        assert any(line.startswith(f"pml: rank 1 on VCI 0: eager up to {wanted}") for line in lines), (settings, lines)


def test_a_collective_names_its_algorithm(opaline):
    program = opaline.compile(opaline.write("sum.c", """#include <mpi.h>
        int main(void) { int sum = 1; MPI_Init(NULL, NULL);
                         MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
                         return MPI_Finalize(); }
    """))
    for options, wanted in [("trace", "recursive doubling"),
                            ("60 --mca coll_tuned_allreduce_algorithm 1", "the linear")]:
        opaline.run("mpirun -n 2 --mca coll tuned --mca coll_base_verbose", options, program).expect(
            0, f"coll: tuned does allreduce by {wanted}", "coll: tuned has planned allreduce among 2 ranks")
    opaline.run("mpirun -n 2 --mca coll_sm_threshold 0 --mca coll_base_verbose 60", program).expect(
        0, "coll: sm has shared memory", "coll: sm does allreduce by an allgather and a local reduction")
    assert "allreduce" not in opaline.run("mpirun -n 2 --mca coll_base_verbose 10", program).expect(0).err


def test_algorithms_within_a_node(opaline):
    program = opaline.compile(opaline.write("scans.c", """#include <mpi.h>
        enum { LONG = 1 << 16 };
        static int in[LONG], out[LONG];
        int main(void) { MPI_Request request; MPI_Init(NULL, NULL);
                         MPI_Scan(in, out, LONG, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
                         MPI_Iexscan(in, out, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
                         MPI_Wait(&request, MPI_STATUS_IGNORE);
                         MPI_Gather(in, 1, MPI_INT, out, 1, MPI_INT, 0, MPI_COMM_WORLD);
                         return MPI_Finalize(); }
    """))
    opaline.run("mpirun -n 9 --mca coll_base_verbose 60", program).expect(
        0, "does scan by a pipelined chain", "does exscan by recursive doubling", "does gather by the linear")
    opaline.run("mpirun -n 9 --mca coll_base_verbose 60 --mca coll_tuned_window 8", program).expect(
        0, "does gather by a binomial tree")


def test_a_launch_names_its_steps(opaline):
    result = on_hosts(opaline, "mpirun --host a,b --mca plm_base_verbose 5 true").expect(0)
    steps = re.findall(r"(?m)^\[\S+:\d+\] plm: (.*)$", result.err)
    wanted = ["job 1 may use 2 hosts", "the daemon on b is ready", "job 1 is mapped", "launching 2 ranks on 2 hosts",
              "a job's ranks on b have all ended", "job 1 has ended",
              "the last job has ended; telling the daemons to exit", "all ranks and daemons have ended"]
    assert [step for step in steps if step in wanted] == wanted and any("using rsh" in step for step in steps), result
    assert any(step.endswith(" runs ssh to start the daemon on b") for step in steps), result


def test_each_daemon_names_its_steps(opaline):
    """Host a starts the daemon of b, before it has got any parameters with the job."""
    options = "--host a,b --mca plm_rsh_radix 1 --mca plm_base_verbose 1"
    result = on_hosts(opaline, "mpirun", options, opaline.compile("examples/ring.c")).expect(0)
    for rank, host in enumerate("ab"):
        logins = ["starting the daemon on b with ssh", "the daemon on b has connected"] if host == "a" else []
        wanted = [f"connected to its parent, as node {rank + 1} ({host})", *logins,
                  "job 1 has 1 of its 2 ranks on this node", "job 1 is registered with the PMIx server",
                  f"started rank {rank} as process", f"rank {rank} has connected by PMIx",
                  "the ranks on this node have reached a fence", "the fence has ended",
                  f"rank {rank} has ended with status 0", "job 1 is done on this node", "exiting"]
        steps = iter(re.findall(rf"(?m)^\[{host}:\d+\] plm: daemon: (.*)$", result.err))
        assert all(any(step.startswith(start) for step in steps) for start in wanted), result
    assert "daemon: asking node 2 for the modex of rank 1" in result.err, result


def test_a_failed_launch_names_its_steps(opaline):
    options = "--mca plm_base_verbose 60 --mca rmaps_base_verbose 1 --bind-to none"
    result = opaline.run("mpirun -n 1", options, "false").expect(1)
    for step in ["rmaps: 1 ranks on ", "are not bound", "has ended with status 1 and signal 0",
                 "plm: the first failure sets the exit status to 1", "plm: terminating all ranks with signal 15"]:
        assert step in result.err, result


def test_fast_boxes_go_to_the_peers_that_are_busy(opaline):
    program = opaline.compile("test/programs/busy_peers.c", "test/harness/harness.c", flags=f"-I{ROOT}/test/harness")
    options = "--mca orte_yield_when_idle false --mca btl self,sm --mca btl_sm_wide_ring 512k --mca btl_base_verbose 1"

    def boxes_to_rank_0(ranks, boxes):
        log = opaline.run(f"mpirun -n {ranks} {options} --mca btl_sm_fbox_max {boxes}", program, "phases").expect(0).err
        return re.findall(r"sends to rank 0 on VCI 0 through a fast box of (\d+) bytes", log)

    # In each of five phases the two peers that had none are busy. Then two more peers are busy than have wide ones.
    assert len(boxes_to_rank_0(5, 2)) >= 10
    assert boxes_to_rank_0(9, 8).count(str(512 << 10)) >= 8
