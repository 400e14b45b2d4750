"""btl/openib on a real Soft-RoCE device, in the guest of contrib/lab/rdma-guest. One boot runs many jobs."""
import os
import platform
import re
import shutil

from counters import statistics
from cuda_double import compile_with_driver
from internals import compile_with_internals
from libfabric import QUICK_START
from support import ROOT, Result, Skip

SECONDS_FOR_A_JOB, SECONDS_FOR_ALL = 240, 1200
AREA = 192 << 10


def transfers(opaline):
    if not opaline.has_component("btl", "openib") or platform.machine() != "x86_64" or \
            not all(map(shutil.which, ("qemu-system-x86_64", "apt-get"))):
        raise Skip("it needs btl/openib, and Debian on x86-64 with QEMU")
    if opaline.sanitized and "TEST_SANITIZED_GUEST" not in os.environ:
        raise Skip("too slow under the sanitizers; set TEST_SANITIZED_GUEST")
    return compile_with_internals(opaline, "test/programs/rdma/transfers.c")


def job(program, name, settings="", ranks=2, before=""):
    settings = {"btl": "self,openib", "btl_openib_statistics": "1", **dict(it.split("=") for it in settings.split())}
    options = " ".join(f"--mca {key} {value}" for key, value in settings.items())
    return f"{before} timeout {SECONDS_FOR_A_JOB} mpirun -n {ranks} {options} {program} {name}"


def meddled(opaline, program, way, byte=0):
    """The program's command, with a library that changes what verbs does."""
    library = opaline.directory / "meddle"
    if not library.exists():
        opaline.compile("test/programs/rdma/meddle.c", flags="-shared -fPIC", wrapper="cc")
    return f"env LD_PRELOAD={library} MEDDLE={way} MEDDLE_BYTE={byte} ASAN_OPTIONS=verify_asan_link_order=0 {program}"


def in_guest(opaline, jobs):
    """Runs the values of a dictionary in order, and gives each key its Result."""
    script = opaline.write("jobs", "".join(f"({command}) >out 2>err; echo \"$?\"; cat out; echo @@; cat err; echo @@@\n"
                                           for command in jobs.values()))
    env = {"XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", os.path.expanduser("~/.cache")),
           "RDMA_GUEST_TIMEOUT": str(SECONDS_FOR_ALL)}
    out = opaline.run(ROOT / "contrib/lab/rdma-guest", "bash", script, env=env,
                      seconds=SECONDS_FOR_ALL + 600).expect(0).out
    found = re.findall(r"(\d+)\n(.*?)@@\n(.*?)@@@\n", out, re.DOTALL)
    assert len(found) == len(jobs), out
    return {key: Result(int(status), out, err) for key, (status, out, err) in zip(jobs, found)}


def test_mpi_suites(opaline):
    """A sample of test/mpi: each job costs the emulator seconds."""
    transfers(opaline)
    tight = ("btl_openib_receive_buffers=4 btl_openib_send_buffers=1 btl_openib_send_queue=4 "
             "btl_openib_max_inline_data=0 opal_spin_time=0 opal_yield_time=0")
    cases = [("messages", "every_size", "", 2), ("messages", "truncation_spares_what_follows", tight, 2),
             ("messages", "synchronous_send_waits_for_its_receive", "", 2),
             ("matching", "follows_the_model", tight, 3), ("datatypes", "messages_follow_the_model", "", 2),
             ("collectives", "follow_the_model", "", 3), ("collectives", "between_two_groups", "", 2),
             ("windows", "post_and_start_pass_values_round_a_ring", "", 3),
             ("window_accesses", "an_epoch_completes_while_its_target_computes", "", 2)]
    programs = {file: opaline.compile(f"test/mpi/{file}.c", "test/harness/harness.c",
                                      flags=f"-I{ROOT}/test/harness -pthread -lm") for file in {it[0] for it in cases}}
    results = in_guest(opaline, {case: job(programs[case[0]], *case[1:]) for case in cases})
    for case, result in results.items():
        assert result.status == 0 and all(statistics(result)["packets"]), (case, result)
    assert all(count > 1 << 20 for count in statistics(results[cases[0]])["rdma_read"])
    assert all(statistics(results[cases[-2]])["rdma_written"])


def test_no_transfer_sees_stale_memory(opaline):
    program = transfers(opaline)
    hooks = {"userfaultfd": "", "none": "memory=^userfaultfd",
             **({} if opaline.sanitized else {"patcher": "memory=patcher"})}
    results = in_guest(opaline, {
        **{hook: job(program, "replaced_memory", setting) for hook, setting in hooks.items()},
        "blind": job(meddled(opaline, program, "keep_registrations"), "replaced_memory", "memory=^userfaultfd"),
        "forks": job(program, "read_only_memory_and_forks", before="RDMAV_FORK_SAFE=1")})
    for hook in hooks:
        figures = statistics(results[hook])
        unseen = ["stale raw_madvise", "stale raw_munmap"] if hook == "patcher" else []
        assert results[hook].lines == unseen and figures["hook"] == [hook] * 2, results[hook]
        assert figures["rdma_read"][1] > 57 * (128 << 10) and all(figures["hits"]) == (hook != "none"), figures
    assert len(results["blind"].expect(0).lines) >= (11 if opaline.sanitized else 14), results["blind"]
    assert statistics(results["forks"])["rdma_read"] == [0, 4 * (192 << 10)]


def test_what_the_device_holds_goes_in_time(opaline):
    transfers(opaline)
    program = opaline.compile("test/programs/rdma/lifetimes.c", "test/harness/harness.c",
                              flags=f"-I{ROOT}/test/harness")
    agent = opaline.write("agent", '#!/bin/sh\nshift\nexec sh -c "$*"\n', 0o755)
    filler = opaline.write("filler", bytes(60 << 20))
    group = ("mount -t cgroup2 none /sys/fs/cgroup && cd /sys/fs/cgroup && echo +memory >cgroup.subtree_control && "
             "mkdir job && echo 100M >job/memory.max && echo $BASHPID >job/cgroup.procs && cd / && "
             f"cat {filler} >/dev/null &&")
    lasting = "rcache_idle_seconds=1000"
    results = in_guest(opaline, {
        "pins": job(program, "pins_end_with_their_memory", lasting),
        "shared": job(f"--host a:2,b:1 --bind-to none {program}", "a_shared_window_follows_another",
                      f"btl=self,sm,openib plm_rsh_agent={agent} {lasting}", ranks=3),
        **{way: job(meddled(opaline, program, way), "a_fork_under_a_window") for way in ("new_kernel", "old_kernel")},
        "queues": job(meddled(opaline, program, "full_device"), "queues_after_buffers", lasting),
        "ended": job(program, "queue_pairs_end_with_their_peers", "btl_openib_statistics=0", ranks=1),
        "group": job(program, "a_full_control_group_refuses", "btl=self,sm btl_openib_statistics=0", before=group)})
    assert not results.pop("ended").expect(0).err
    assert results.pop("group").expect(0).err.count("no memory for a forked child") == 2
    figures = {key: statistics(result) for key, result in results.items()}
    assert figures["shared"]["hits"][1] == 2 and figures["shared"]["rdma_read"][2] == 4 * AREA, figures["shared"]
    assert figures["new_kernel"]["rdma_written"] == [2 * AREA] * 2, figures["new_kernel"]
    old = figures["old_kernel"]
    assert all(old["refusals"]) and old["rdma_written"] == [0, 0] and old["rdma_read"] == [0, 3 * AREA], old
    assert min(figures["queues"]["evictions"]) >= 15, figures["queues"]


def test_transfers(opaline):
    program = transfers(opaline)
    figures = {key: statistics(result) for key, result in in_guest(opaline, {
        "reused": job(program, "reused_buffer", "btl=^sm"),
        "long": job(program, "longer_than_one_request", "btl_openib_if_include=mlx5_0,RXE0:1"),
        "unpinned": job(program, "two_mebibytes", before="ulimit -l 2048;"),
        "flood": job(program, "flood", "pml_ob1_eager_budget=128k pml_ob1_extra_budget=0 "
                                       "btl_openib_receive_buffers=32", ranks=9),
        "gpu": job(compile_with_driver(opaline, "networks.c"), "messages_collectives_and_windows", "osc=rdma"),
        "threads": job(program, "threads", "opal_spin_time=0 opal_yield_time=0"),
        "remote": job(program, "remote_memory", "btl_openib_atomics=true")}).items()}
    reused, unpinned, remote = figures["reused"], figures["unpinned"], figures["remote"]
    assert reused["rdma_read"] == [0, 20 << 17] and reused["packet_bytes"][0] < 1000, reused
    assert reused["hits"] == [19, 19] and reused["misses"] == [1, 1], reused
    assert figures["long"]["rdma_read"] == [0, (8 << 20) + 12345], figures["long"]
    assert unpinned["refusals"][0] and unpinned["rdma_read"] == [0, 0] and unpinned["packet_bytes"][0] > 2 << 20
    assert min(figures["threads"]["rdma_read"]) >= 8 * (192 << 10), figures["threads"]
    assert min(figures["gpu"]["rdma_written"]) > 512 << 10 and figures["gpu"]["atomics"] == [2, 2], figures["gpu"]
    assert any(figures["flood"]["stalls"][1:]), figures["flood"]
    assert min(remote["rdma_read"] + remote["rdma_written"]) > 192 << 10 and remote["atomics"] == [15, 15], remote


def test_windows_use_two_adapters(opaline):
    """The adapters are the ends of a veth pair. They are first in different subnets, and then in one."""
    transfers(opaline)
    program = opaline.compile("test/programs/rdma/windows.c", "test/harness/harness.c", flags=f"-I{ROOT}/test/harness")
    agent = opaline.write("agent", '#!/bin/sh\nshift\nexec sh -c "$*"\n', 0o755)
    pair = ("sysctl -q net.ipv4.conf.all.accept_local=1; rdma link delete rxe0; ip address flush dev dummy0; "
            "ip link add v0 mtu 9000 type veth peer name v1 mtu 9000; ip link set v0 up; ip link set v1 up; "
            "ip address add 192.0.2.1/24 dev v0; ip address add 198.51.100.1/24 dev v1; "
            "rdma link add rxe0 type rxe netdev v0; rdma link add rxe1 type rxe netdev v1;")
    one_subnet = "ip address flush dev v1; ip address add 192.0.2.2/24 dev v1;"
    figures = {key: statistics(result) for key, result in in_guest(opaline, {
        "apart": job(program, "a_long_accumulate_is_not_the_adapters", before=pair),
        "near": job(f"--bind-to hwthread --map-by hwthread {meddled(opaline, program, 'crossed_processors')}",
                    "a_long_accumulate_is_not_the_adapters", before=one_subnet),
        "hosts": job(f"--host a:1,b:2 --bind-to none {program}", "need_no_help_from_the_target",
                     f"btl=self,sm,openib plm_rsh_agent={agent}", ranks=3)}).items()}
    assert figures["near"]["port"] == ["rxe1:1", "rxe0:1"], figures["near"]
    assert figures["apart"]["port"] == ["rxe0:1"] * 2 and figures["apart"]["atomics"] == [2, 2], figures["apart"]

    # Rank 1 maps the memory of rank 2, and still goes through that rank's adapter, as rank 2 itself does.
    hosts = figures["hosts"]
    assert hosts["port"] == ["rxe0:1", "rxe0:1", "rxe1:1"] and min(hosts["atomics"]) >= 2 * 2 * 5, hosts


def test_libfabric_on_verbs(opaline):
    """Unlike the providers of test/ofi, this one pins pages, so a stale registration would move the wrong bytes."""
    program = transfers(opaline)
    if not opaline.has_component("btl", "ofi"):
        raise Skip("it needs btl/ofi")
    settings = "btl=self,ofi btl_ofi_provider_include=verbs btl_ofi_statistics=1"
    short_queues = "FI_UNIVERSE_SIZE=8"  # Soft-RoCE's completion queues are too short for the default.
    results = in_guest(opaline, {
        "stale": job(program, "replaced_memory", settings, before=f"{QUICK_START}{short_queues}"),
        "remote": job(program, "remote_memory", settings, before=short_queues)})
    stale, remote = statistics(results["stale"]), statistics(results["remote"])
    assert not results["stale"].out and stale["provider"] == ["verbs;ofi_rxm/rxe0"] * 2, results["stale"]
    assert stale["rdma_read"][1] > 57 * (128 << 10) and all(stale["hits"]) and all(stale["invalidations"]), stale
    assert min(remote["rdma_read"] + remote["rdma_written"]) > 192 << 10, remote


def test_connections_are_proven(opaline):
    """A request that was changed, or comes from another queue pair, opens nothing. Nor does a false reply."""
    program = transfers(opaline)
    forgeries = {("request", -1): "(refused)", ("request", 8): "(refused)",
                 ("request_from_other_queue", 0): "(refused)", ("reply", -1): "did not prove that it is the rank"}
    results = in_guest(opaline, {
        "shown": job(meddled(opaline, program, "show_hellos"), "all_send_to_the_last", ranks=3),
        **{forgery: job(meddled(opaline, program, *forgery), "all_send_to_the_last") for forgery in forgeries}})
    for forgery, cause in forgeries.items():
        assert results[forgery].status not in (0, 124) and cause in results[forgery].err, (forgery, results[forgery])

    # Two clients of one rank have its label in common, which is too short to be a key, and nothing else that is random.
    requests = [bytes.fromhex(line.split()[1]) for line in results["shown"].expect(0).lines
                if line.startswith("request")]
    runs = [hello[at:at + 16] for hello in requests for at in range(len(hello) - 15)]
    repeated = {run for run in runs if runs.count(run) > 1 and len(set(run)) > 13}
    assert len(requests) >= 2 and not repeated, (requests, repeated)


def test_one_host_does_not_listen_until_it_meets_another(opaline):
    """The second job has a host name of its own, and neither has TCP."""
    transfers(opaline)  # This skips the test where the guest cannot or should not run.
    look = f"{opaline.compile('test/programs/converse.c')} 'rdma resource show cm_id; :'"
    meet, shared = opaline.compile("test/programs/meet.c"), "btl=self,sm,openib btl_openib_statistics=0"
    elsewhere = f"unshare --uts sh -c 'hostname other; {job(meet, 'call port', shared)}'"
    results = in_guest(opaline, {"shared": job(look, "", shared), "rdma": job(look, ""),
                                 "met": f"{job(meet, 'serve port', shared)} & {elsewhere} && wait $!"})
    assert "LISTEN" not in results["shared"].expect(0).out and "LISTEN" in results["rdma"].expect(0).out, results
    assert "server met 2 on other" in results["met"].expect(0).out, results


def test_each_fault_gives_one_message(opaline):
    program = transfers(opaline)
    preload = meddled(opaline, program, "deny_reads")
    faults = {
        ("ulimit -l is 64 KiB", "set it to unlimited"): job(program, "reused_buffer", before="ulimit -l 64;"),
        ("rxe0:1 is in btl_openib_if_exclude", ""): job(program, "reused_buffer", "btl_openib_if_exclude=dummy0"),
        ("(remote access error)", "check that no window or buffer is freed"): job(preload, "reused_buffer"),
        ("(remote access error)", ""): job(program, "a_put_to_a_send_buffer"),
        ("rank 1", "signal 9"): job(program, "a_rank_is_killed"),
        ("has closed its RDMA connection", "see its output"): job(program, "a_rank_drops_its_connections"),
        ("rxe0:1 is down", "check its cable"): job(program, "reused_buffer", before="ip link set dummy0 down;")}
    results = in_guest(opaline, {
        "tolerant": job(f"--with-ft ulfm {preload}", "a_failed_get_is_reported", "btl_openib_statistics=0"), **faults})
    tolerant = results.pop("tolerant")
    assert tolerant.out == "rank 1 goes on\n" and "(remote access error)" in tolerant.err, tolerant
    for (cause, remedy), result in results.items():
        assert result.status not in (0, 124) and result.err.count(cause) == 1 and remedy in result.err, result
        assert len(result.err.splitlines()) == 1, result.err
