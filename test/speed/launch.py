"""What a launch costs mpirun and its daemons on 10,000 hosts of 128 ranks; see test/programs/cluster_model/model.h."""
import os
import re
import subprocess

from internals import build_directory
from support import ROOT, Skip

MIB = 1 << 20
# The model counts the heap. This is for all else: code, stacks, TLS and, in a daemon, PMIx. See docs/performance.md.
UNMODELLED = 20 * MIB
MODEL = ROOT / "test/programs/cluster_model"
# Each host has its own copy of the variables of the first list. Those of the second are mpirun's, or never change.
OF_EACH_HOST = ["tree/*.c", *(f"daemon/{name}.c" for name in (
    "agreement", "call", "children", "daemon", "debugger", "ft", "local_job", "login", "pmix_requests", "progress",
    "signals", "standby", "start"))]
SHARED = ["job/*.c", "util/*.c", "process/*.c", "hnp/*.c", "iof/*.c", "ft/*.c", "diagnostics/*.c", "tools/mpirun/*.c",
          "mca/ras/base/*.c", "mca/ras/slurm/*.c", "mca/rmaps/base/*.c", "mca/rmaps/round_robin/*.c", "mca/plm/*/*.c"]
WRAPPED = ["_exit", "waitpid", "kill", "close", "fstat", "orte_topology_export"]


def objects(build, patterns):
    for pattern in patterns:
        for source in sorted((ROOT / "orte").glob(pattern)):
            plain = build / source.relative_to(ROOT).with_suffix(".o")
            if source.name != "wire.c":
                yield plain if plain.exists() else plain.parent / ".libs" / plain.name


def build_model(opaline):
    if opaline.sanitized or not opaline.shared:
        raise Skip("it replaces malloc and parts of a shared library, and swaps variables behind a sanitizer's back")
    build = build_directory(opaline)
    opaline.run(f"ld -r -T {MODEL}/node_state.ld -o host.o", list(objects(build, OF_EACH_HOST))).expect(0)
    libraries = subprocess.check_output("pkg-config --cflags --libs pmix hwloc libevent_core".split(), text=True)
    opaline.run(f"cc -g -O2 -Wall -D_GNU_SOURCE -I{ROOT} -I{build} -o model", sorted(MODEL.glob("*.c")), "host.o",
                list(objects(build, SHARED)), [f"-Wl,--wrap={name}" for name in WRAPPED],
                f"-L{opaline.prefix}/lib -Wl,-rpath,{opaline.prefix}/lib -lopaline-pal -lm", libraries).expect(0)


def run_model(opaline, slots, options="", slurm=False, rounds=1, losses=0, seed=0):
    """Checks the ranks' output, and returns the counts. The hosts' addresses are only names: nothing is sent."""
    env = {"HWLOC_SYNTHETIC": "pack:2 numa:4 l3:2 core:8 pu:1", "TMPDIR": str(opaline.directory),
           "MODEL_ROUNDS": str(rounds), "MODEL_LOSSES": str(losses), "MODEL_SEED": str(seed)}
    if slurm:
        # Jobs with one id keep off each other's cores, and other tests run at the same time in this process.
        env.update(SLURM_JOB_ID=opaline.directory.name[-8:], SLURM_JOB_NODELIST=f"n[00001-{len(slots):05}]",
                   SLURM_TASKS_PER_NODE=",".join(map(str, slots)))
    else:
        opaline.write("hosts", "".join(f"198.18.{i // 250}.{i % 250 + 1}:{count}\n" for i, count in enumerate(slots)))
        options += " --hostfile hosts --mca plm_rsh_agent true"
    result = opaline.run("./model --stdin none --bind-to core", options, "true", env=env)
    assert result.status == 0, f"{options}, seed {seed}: {result.err[-1500:]}"

    dead = set(map(int, re.findall(r"dies: node (\d+)", result.err)))
    steps = {node: [] for node in range(1, len(slots) + 1)}
    for node, step in re.findall(r"node (\d+) step (\d+)\n", result.out):
        steps[int(node)].append(int(step))
    for node, seen in steps.items():
        assert seen == list(range(1, (len(seen) if node in dead else rounds) + 1)), (options, seed, node, seen)
    assert len(set(re.findall(r"is gone: lost the host (\S+):", result.err))) <= len(dead), (options, seed)

    counts = {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", result.err.splitlines()[-1])}
    assert counts["hosts"] == len(slots) and (losses or counts["ranks"] == sum(slots)), counts
    return counts


def check_budgets(counts):
    assert counts["mpirun_heap"] + UNMODELLED <= 256 * MIB and counts["daemon_heap"] + UNMODELLED <= 32 * MIB, counts
    assert counts["connections"] <= 64, counts


def test_10000_hosts_of_128_ranks(opaline):
    build_model(opaline)
    full = [128] * 10000

    # Beyond each daemon's first message, mpirun gets a few from each of its children. No list of ranks travels.
    counts = run_model(opaline, full, "--map-by node", rounds=0)
    check_budgets(counts)
    assert counts["messages"] < 10000 + 500 and counts["bytes_of_last_host"] < 4096, counts

    check_budgets(run_model(opaline, full, "--with-ft ulfm", slurm=True, rounds=0, losses=2))
    counts = run_model(opaline, [16] * 2000, "--with-ft ulfm", slurm=True, rounds=0)
    assert counts["messages"] < 2000 + 500, counts


def test_the_tree_outlives_any_hosts(opaline):
    build_model(opaline)
    first_seed = int(os.environ.get("TEST_SEED", "0")) * 100
    uneven = [1 + number * 7 % 5 for number in range(120)]
    for slurm in False, True:
        run_model(opaline, uneven, "--map-by node", slurm=slurm, rounds=3)
    for seed in range(first_seed, first_seed + 60):
        radix = (1, 2, 3, 5, 32)[seed % 5]
        options = f"--with-ft ulfm --mca plm_rsh_radix {radix} --mca plm_slurm_radix {radix}"
        counts = run_model(opaline, uneven[:12 * min(radix, 10)], options, slurm=seed % 2 == 0, rounds=40,
                           losses=1 + seed % 7, seed=seed)
        assert counts["connections"] <= 2 * radix + 2, (seed, counts)
