"""btl/ofi under the rules of efa, cxi and opx, which test/programs/ofi/strict.c enforces around a real provider."""
import re

from counters import statistics
from libfabric import SECONDS_FOR_A_JOB, build_shim, expect_one_line, job, need_ofi, run_jobs

JOBS = "programs/ofi/jobs"
CAUGHT, HARMED = 86, 1

# For each mistake of wrong_client.c: the provider that does not allow it, and how that shows.
MISTAKES = {
    "no_context_mode": ("opx", HARMED, "no provider"),
    "no_mr_mode": ("cxi", HARMED, "no provider"),
    "no_job_key": ("opx", CAUGHT, "job key"),
    "wait": ("efa", HARMED, "no completion queue"),
    "unmapped": ("cxi", CAUGHT, "FI_MR_ALLOCATED"),
    "wide_key": ("cxi", CAUGHT, "key size"),
    "narrow_key": ("efa", CAUGHT, "FI_MR_PROV_KEY"),
    "no_bind": ("cxi", CAUGHT, "enabled before it is bound"),
    "no_enable": ("cxi", CAUGHT, "was not enabled"),
    "no_descriptor": ("efa", CAUGHT, "no valid descriptor"),
    "short_region": ("efa", CAUGHT, "not inside its region"),
    "access": ("efa", CAUGHT, "not registered for this use"),
    "early_close": ("efa", CAUGHT, "lifetime"),
    "other_addressing": ("efa", CAUGHT, "FI_MR_VIRT_ADDR"),
    "other_addressing ": ("cxi", CAUGHT, "is no offset"),
    "no_context": ("opx", CAUGHT, "has no context"),
    "one_context": ("opx", CAUGHT, "have one context"),
    "small_context": ("opx", CAUGHT, "context was changed"),
    "long_inject": ("opx", CAUGHT, "inject size"),
    "long_transfer": ("cxi", CAUGHT, "max_msg_size"),
    "two_threads": ("opx", CAUGHT, "threading"),
    "no_progress": ("efa", HARMED, "refused for ever"),
    "early_reuse": ("efa", HARMED, "wrong data"),
    "ordered_sends": ("opx", HARMED, "out of order"),
    "ordered_writes": ("efa", HARMED, "a write is late"),
    "no_delivery_complete": ("cxi", HARMED, "a write is late"),
    "ordered_read": ("cxi", HARMED, "a read is early"),
}


def test_each_rule_fails_a_wrong_client(opaline):
    need_ofi(opaline)
    client = opaline.compile("test/programs/ofi/wrong_client.c", flags="-ldl -pthread", wrapper="cc")
    command = f"timeout {SECONDS_FOR_A_JOB} {client} {build_shim(opaline)}"
    cases = {**{mistake: (provider, mistake) for mistake, (provider, _, _) in MISTAKES.items()},
             **{provider: (provider, "none") for provider in ("efa", "cxi", "opx")}}
    results = run_jobs(opaline, {key: f"STRICT_AS={provider} {command} {mistake}"
                                 for key, (provider, mistake) in cases.items()}, at_once=True)
    for key, result in results.items():
        _, status, phrase = MISTAKES.get(key, (key, 0, ""))
        assert result.status == status and phrase in result.err, (key, result)


def strict(opaline, provider):
    """Returns a function like `job`, for that provider."""
    need_ofi(opaline)
    shim = build_shim(opaline)

    def strict_job(case, settings="", ranks=2, before=""):
        return job(opaline, case, f"btl_ofi_library={shim} osc=rdma {settings}", ranks,
                   before=f"export STRICT_AS={provider} SLINGSHOT_VNIS=7; {before}")
    return strict_job


def check_sample(opaline, provider, seed):
    strict_job = strict(opaline, provider)
    tight = "btl_ofi_send_buffers=2 btl_ofi_receive_buffers=2 opal_spin_time=0 opal_yield_time=0"
    results = run_jobs(opaline, {
        "mix": strict_job(f"mix --steps 80 --max-bytes 300000 --seed {seed} --threads 2", ranks=3),
        "tight": strict_job(f"mix --steps 30 --max-bytes 300000 --seed {seed + 1}", tight),
        "locks": strict_job("mpi/window_accesses updates_of_a_small_window_are_atomic", ranks=3),
        "gpu": strict_job("gpu messages_collectives_and_windows"),
        "shmem": strict_job("shmem/access random_transfers_match_a_model")})
    figures = {key: statistics(result) for key, result in results.items()}
    assert results["mix"].out.startswith("mix passed") and results["tight"].out.startswith("mix passed"), results
    assert figures["mix"]["provider"][0] == f"{provider}/{provider}0", figures["mix"]
    assert all(all(figures["mix"][name]) for name in ("reordered", "coalesced", "rdma_read")), figures["mix"]
    assert any(figures["shmem"]["rdma_read"]), figures["shmem"]
    return figures


def test_efa(opaline):
    figures = check_sample(opaline, "efa", seed=11)
    assert any(figures["mix"]["hits"]) and not any(figures["locks"]["atomics"]), figures


def test_cxi(opaline):
    figures = check_sample(opaline, "cxi", seed=21)
    assert all(figures["locks"]["atomics"]) and any(figures["shmem"]["rdma_written"]), figures


def test_opx(opaline):
    figures = check_sample(opaline, "opx", seed=31)
    assert not any(figures["mix"]["injected"]) and set(figures["mix"]["hook"]) == {"none"}, figures["mix"]


def test_one_memory_monitor(opaline):
    """With an old kernel's number, no private memory is pinned at all."""
    strict_job = strict(opaline, "efa")
    case, report, old_kernel = f"{JOBS} short_and_long", "STRICT_REPORT=1", "setarch --uname-2.6"
    results = run_jobs(opaline, {
        "ours": strict_job(case, before=report),
        "libfabric's": strict_job(case, before=f"{report} FI_MR_CACHE_MONITOR=userfaultfd"),
        "old": strict_job(case, before=old_kernel),
        "old without forks": strict_job(case, "btl_ofi_want_fork_support=0", before=old_kernel)}, at_once=True)
    figures = {key: statistics(result) for key, result in results.items()}
    assert results["ours"].lines == ["key=none monitor=disabled"] * 2, results["ours"]
    assert results["libfabric's"].lines == ["key=none monitor=userfaultfd"] * 2, results["libfabric's"]
    assert figures["libfabric's"]["hook"] == ["none"] * 2 and figures["libfabric's"]["hits"] == [0, 0], figures
    assert {key: sum(it["rdma_read"]) >> 20 for key, it in figures.items()} == {**dict.fromkeys(figures, 4), "old": 0}


def test_each_fault_gives_one_message(opaline):
    strict_job = strict(opaline, "efa")
    case, quiet = f"{JOBS} short_and_long", "btl_ofi_statistics="
    results = run_jobs(opaline, {
        "read": strict_job(case, quiet, before="STRICT_FAULT=1:read"),
        "mute": strict_job(case, f"{quiet} btl_ofi_timeout=2", before="STRICT_FAULT=1:mute"),
        "no buffers": strict_job(case, quiet, before="STRICT_FAULT=1:pins:65536"),
        "no pins": strict_job(case, quiet, before=f"STRICT_FAULT=0:pins:{3200 << 10}"),
        "no device": strict_job(case, quiet, before="STRICT_DEVICES=0"),
        "forged": strict_job(case, f"{quiet} btl_base_verbose=60", before="STRICT_FAULT=0:forge")}, at_once=True)
    expect_one_line(results["read"], 1, "cannot reach rank 0", "access has failed on efa/efa0 (Permission denied)",
                    "security group")
    expect_one_line(results["mute"], 1, "has not answered on efa/efa0 for 2 seconds (btl_ofi_timeout)", "check fi_info")
    expect_one_line(results["no buffers"], 1, "cannot pin 2048 KiB of buffers", "set ulimit -l to unlimited")
    expect_one_line(results["no pins"], 0, "so data is copied", "set ulimit -l to unlimited")
    expect_one_line(results["no device"], 1, "libfabric has no usable provider", "fi_info")
    assert len(re.findall("drops a packet .* from a stranger", results["forged"].expect(0).err)) >= 40
