"""mpirun in a Slurm job: the scheduler's signals, the batch node, several mpiruns, and heterogeneous jobs."""
import re

from hosts import run_steps, under_slurm

# `job NAME RANKS OPTIONS SCRIPT ACTION` runs the script as a batch job in the directory NAME, and the action once its
# ranks run. The script records mpirun's status, if it lives that long. Four jobs fit in the cluster at once.
JOBS = """
running() { [ "$(ls running.* 2>/dev/null | wc -l)" -ge "$1" ]; }
ended() { [ -z "$(squeue -h -j "$id")" ]; }
job() (
    mkdir "$1" && cd "$1" && echo 99 >"../$1.status" || exit
    id=$(sbatch --parsable $3 -o "../$1.out" -e "../$1.err" --wrap "$4; echo \\$? >../$1.status")
    await running "$2"; eval "$5"; await ended
)
"""
BOTH_NODES, UNRECORDED = "-N2 -n2", 99


def saved(ranks, term=0, usr1=0, xcpu=0):
    return [f"saved after {term} TERM, {usr1} USR1, {xcpu} XCPU"] * ranks


def run_jobs(opaline, script, **env):
    opaline.compile("test/programs/checkpoint.c")
    return run_steps(opaline, f"{JOBS}{script}\nwait; await clean", runner=under_slurm, env=env)


def signals_arrive_once(opaline, **env):
    """A checkpoint takes longer than odls_base_sigkill_timeout."""
    step = run_jobs(opaline, f"""
        job cancelled 2 '{BOTH_NODES}' 'mpirun ../checkpoint 4' 'scancel $id' &
        job term 2 '{BOTH_NODES}' 'mpirun ../checkpoint 2' 'scancel -s TERM $id' &
        job leaver 2 '{BOTH_NODES}' 'mpirun sh -c "../checkpoint 2 leave >>log; sleep 2"' 'scancel -s TERM $id' &
        job quit 2 '{BOTH_NODES}' 'mpirun sh -c "trap : XCPU; ../checkpoint 1; true"' '
            scancel -s QUIT $id; await grep -q doing ../quit.err; scancel -s XCPU $id' &
        job full 2 '{BOTH_NODES}' 'exec mpirun ../checkpoint 1' 'scancel --full -s USR1 $id' &
        job one_node 2 '-N1 -n2' 'mpirun ../checkpoint 1' 'scancel -s USR1 $id' &
        job batch 2 '{BOTH_NODES}' 'exec mpirun ../checkpoint 2' 'scancel --batch -s TERM $id' &""", **env)
    assert step("term") == saved(2, term=1)
    step("leaver", 143, "signal 15")
    assert (opaline.directory / "leaver/log").read_text().splitlines() == saved(1, term=1)
    assert step("quit") == saved(2, xcpu=1) and (opaline.directory / "quit.err").read_text().count("are doing") == 1
    assert step("full", UNRECORDED) == step("one_node") == saved(2, usr1=1)
    assert step("batch", UNRECORDED, "on signal 15") == saved(2, term=1)
    assert [line[:11] for line in step("cancelled", UNRECORDED)] == ["saved after"] * 2


def test_signals_when_slurm_reaches_every_process(opaline):
    signals_arrive_once(opaline)


def test_signals_when_slurm_reaches_its_tasks_alone(opaline):
    """Here scancel kills mpirun at once, before the ranks have each other's addresses."""
    signals_arrive_once(opaline, PROCTRACK="pgid")


def test_a_tree_of_daemons_outlives_mpirun(opaline):
    """The daemons of n1 and n2 are mpirun's children, and each has more below it. scancel kills mpirun at once."""
    opaline.compile("test/programs/meet.c")
    tree = "mpirun --mca plm_slurm_radix 2"
    step = run_jobs(opaline, f"""
        step tree salloc -Q -N5 -n5 {tree} --mca plm_base_verbose 1 ./meet all
        job cancelled 5 '-N5 -n5' '{tree} ../checkpoint 1' 'scancel $id' &""", PROCTRACK="pgid", NODES="5")
    assert step("tree", 0, "n2 calls the daemon on n5", "at most 2 connections") == ["5 ranks, 1 hosts"]
    assert [line[:11] for line in step("cancelled", UNRECORDED)] == ["saved after"] * 5


def test_a_stopped_step_is_awaited_and_a_failure_ends_all(opaline):
    opaline.write("slow", "#!/bin/sh\necho $$ >pid.$PMI_RANK; exec ../checkpoint 1000\n", 0o755)
    step = run_jobs(opaline, f"""
        job stopped 2 '{BOTH_NODES}' 'mpirun --mca plm_host_timeout 1 ../checkpoint 0' '
            scancel -s STOP $id; sleep 2; scancel -s CONT $id; touch enough' &
        job crashed 2 '{BOTH_NODES}' 'mpirun ../slow' 'scancel -s TERM $id; sleep 1; kill -KILL $(cat pid.1)' &
        job failed 2 '{BOTH_NODES}' 'mpirun ../checkpoint 1000 leave' 'touch enough' &
        job killed 2 '{BOTH_NODES}' 'mpirun --report-pid pid ../checkpoint 0; until [ -e over ]; do sleep 0.1; done' '
            kill -KILL $(cat pid)
            gone() {{ ! squeue -hs -j $id -o %j | grep -q orted; }}; await gone; touch over' &""")
    assert step("stopped") == saved(2)
    assert step("failed", 9, "rank 0 ") == step("crashed", 137, "rank 1 ") == step("killed") == []


def test_ranks_of_the_batch_node_get_what_children_would(opaline):
    """The job whose srun is broken has a stale step's id, as one that is submitted from a step has."""
    opaline.write("script", """#!/bin/bash
        show='echo $SLURMD_NODENAME step ${SLURM_STEP_ID:+yes} of $SLURM_NTASKS'
        mpirun sh -c "$show" | sort -u
        srun -N1 -n1 -w n1 mpirun -n 1 sh -c 'echo nested $SLURM_STEP_ID'
        APPTAINER_CONTAINER=image mpirun -n 1 sh -c "$show"
        if [ -z "$TEST_NO_LINUX_CALLS" ]; then
            printf 'a\\nb\\n' | while read -r word; do mpirun -n 1 echo $word; done | tr -d '\\n'
            ulimit -Sn 777
            taskset -c 0 mpirun -n 1 sh -c 'echo $(cat $0; ulimit -n; nproc)' <(echo c)
        else
            echo abc 777 1
        fi""", 0o755)
    opaline.write("broken/srun", "#!/bin/sh\necho 'Step limit reached for this job' >&2; exit 1\n", 0o755)
    step = run_steps(opaline, """
        step batch sbatch -Q -N2 -n4 --ntasks-per-node=2 -o log script
        step broken env SLURM_STEP_ID=0 sbatch -Q -N1 -n2 -o broken.log --wrap 'PATH=broken:$PATH mpirun echo up'
        idle() { [ -z "$(squeue -h)" ]; }; await idle""", runner=under_slurm)
    step("batch")
    assert (opaline.directory / "log").read_text().splitlines() == [
        "n1 step yes of 4", "n2 step yes of 4", "nested 1", "n1 step of 4", "abc 777 1"]
    assert re.fullmatch(r".*outside a job step.*Step limit reached.*\nup\nup\n",
                        (opaline.directory / "broken.log").read_text())


def test_several_mpiruns_use_every_node(opaline):
    opaline.write("script", """#!/bin/sh
        for run in 1 2 3 4; do
            mpirun -n 2 sh -c 'echo $SLURMD_NODENAME >>places; until [ $(wc -l <places) = 8 ]; do sleep 0.05; done' &
        done; wait""", 0o755)
    under_slurm(opaline, "salloc -Q -N2 -n8 ./script").expect(0)
    assert sorted((opaline.directory / "places").read_text().split()) == ["n1"] * 4 + ["n2"] * 4


def test_a_heterogeneous_job_is_served_whole(opaline):
    opaline.compile("test/programs/meet.c")
    opaline.write("script", """#!/bin/sh
        mpirun ./meet all; mpirun sh -c 'echo $SLURMD_NODENAME' | sort | tr -d '\\n'; echo
        srun --het-group=1 -n1 mpirun -n 1 printenv SLURMD_NODENAME""", 0o755)
    step = run_steps(opaline, """
        step batch sbatch -Q -o log -w n1 -n1 -c2 : -w n2 -n3 script
        idle() { [ -z "$(squeue -h)" ]; }; await idle
        step whole salloc -Q -w n1 -n2 : -w n2 -n1 mpirun ./meet all""", runner=under_slurm)
    assert (opaline.directory / "log").read_text() == "4 ranks, 1 hosts\nn1n2n2n2\nn2\n"
    assert step("whole") == ["3 ranks, 1 hosts"]
