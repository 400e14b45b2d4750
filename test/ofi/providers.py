"""btl/ofi on libfabric's own providers. This is a sample; contrib/check-ofi runs all the tests over one."""
from counters import statistics
from hosts import on_hosts
from libfabric import expect_one_line, job, need_ofi, run_jobs

JOBS = "programs/ofi/jobs"
MIX = "mix --steps 80 --max-bytes 300000"


def check_sample(opaline, provider, hosts, seed):
    """Returns the provider's full name."""
    need_ofi(opaline)
    settings = f"btl_ofi_provider_include={provider}"
    cases = {"sizes": ("mpi/messages every_size", 2, hosts),
             "sender": (f"{JOBS} data_moves_while_its_sender_computes", 2, hosts),
             "target": ("mpi/window_accesses an_epoch_completes_while_its_target_computes", 2, "a:2"),
             "gpu": ("gpu messages_collectives_and_windows", 2, hosts),
             "mix": (f"{MIX} --seed {seed}", 3, hosts)}
    results = run_jobs(opaline, {key: job(opaline, case, f"{settings} osc=rdma", ranks, f"--host {where}")
                                 for key, (case, ranks, where) in cases.items()}, on_hosts)
    figures = {key: statistics(result) for key, result in results.items()}

    assert min(figures["sizes"]["rdma_read"]) > 1 << 20 and all(figures["sizes"]["injected"]), figures["sizes"]
    sender = figures["sender"]
    assert sender["rdma_read"] == [0, 1 << 20] and sender["packet_bytes"][0] < 2000, sender
    assert any(figures["target"]["rdma_read"]), figures["target"]
    assert min(figures["gpu"]["packet_bytes"]) > 512 << 10, figures["gpu"]
    assert results["mix"].out.startswith("mix passed") and all(figures["mix"]["packets"]), results["mix"]
    return figures["mix"]["provider"][0]


def test_tcp_under_rxm(opaline):
    assert check_sample(opaline, "tcp;ofi_rxm", "a:1,b:2", seed=2) == "tcp;ofi_rxm/eth0"


def test_tcp(opaline):
    """Before libfabric 1.18, the tcp that needs no ofi_rxm is called net."""
    assert check_sample(opaline, "net,tcp", "a:1,b:2", seed=3) in ("net/eth0", "tcp/eth0")


def test_shm(opaline):
    assert check_sample(opaline, "shm", "a:3", seed=4) == "shm/shm"


def test_what_a_rank_does_by_itself(opaline):
    """These mostly wait, so they run at once."""
    need_ofi(opaline)
    results = run_jobs(opaline, {
        "unchanged": job(opaline, f"{JOBS} the_process_is_left_as_it_was"),
        "computes": job(opaline, f"{JOBS} a_rank_that_computes_is_not_lost", "btl_ofi_timeout=2"),
        "credits": job(opaline, f"{JOBS} credits_bound_what_a_busy_receiver_keeps", before="ASAN_OPTIONS=$ASAN_OPTIONS:"
                       "quarantine_size_mb=0"),
        **{provider: job(opaline, "mpi/messages a_long_wait_sleeps", f"btl_ofi_provider_include={provider}")
           for provider in ("tcp;ofi_rxm", "net,tcp")},
        "sessions": job(opaline, "mpi/sessions before_during_and_after_the_world", ranks=3)}, at_once=True)
    figures = {key: statistics(result) for key, result in results.items()}
    assert figures["credits"]["packet_bytes"][0] >= 32 << 20, figures["credits"]


def test_a_dead_peer(opaline):
    need_ofi(opaline)
    quiet = "btl_ofi_statistics= osc=rdma"
    results = run_jobs(opaline, {
        "killed": job(opaline, f"{JOBS} a_rank_dies_amid_transfers", quiet, 3),
        "tolerated": job(opaline, f"{JOBS} a_rank_dies_amid_transfers", quiet, 3, "--with-ft ulfm"),
        "other job": job(opaline, "mpi/dynamic calls_end_when_a_connected_process_exits", quiet, 1)}, at_once=True)
    expect_one_line(results["killed"], 137, "rank 1", "signal 9")
    assert results["tolerated"].expect(0).lines == ["2 go on"] * 2, results["tolerated"]
    assert not results["other job"].expect(0).err


def test_hosts_that_do_not_reach_each_other(opaline):
    """Host b cannot answer host a. The provider shm reaches no other host, so there TCP takes over if it may."""
    need_ofi(opaline)
    case, hosts = f"{JOBS} short_and_long", "--host a,c"
    shm = "btl_ofi_provider_include=shm btl_ofi_statistics="
    results = run_jobs(opaline, {
        "cut": job(opaline, case, "btl_ofi_timeout=2", options="--host a,b",
                   before="ssh b ip route add blackhole 192.0.2.1;"),
        "shm": job(opaline, case, shm, options=hosts),
        "shm and tcp": job(opaline, case, f"{shm} btl=self,ofi,tcp", options=hosts)}, on_hosts, True, hosts="a b c")
    expect_one_line(results["cut"], 1, "cannot reach rank", "check the network")
    assert results["shm"].status and results["shm"].err.count("reach no other host") == 1, results["shm"]
    assert not results["shm and tcp"].expect(0).err
