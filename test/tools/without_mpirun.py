"""The tools in jobs that srun, Hydra or nobody has started, and the hang report at a scheduler's SIGTERM."""
import json
import platform
import signal
from pathlib import Path

import mistakes
import other_mpis
from hosts import run_steps, under_slurm
from support import Skip, wait_until

CHECK, PROFILE = "OMPI_MCA_watch_check=1", "OMPI_MCA_watch_profile=1 OMPI_MCA_watch_profile_directory"
X86_64_PAUSE = 34
HEADING = "what the ranks are doing:"
# `signalled NAME OPTIONS SCRIPT ACTION` is a batch job of four ranks. Slurm ends one at its limit as scancel does.
BATCH = """
signalled() (
    id=$(sbatch --parsable $2 -o "$1.out" -e "$1.err" --wrap "$3; echo \\$? >$1.status")
    echo 99 >"$1.status"; await lines 4 "$1.out"; eval "$4"
    ended() { [ -z "$(squeue -h -j "$id")" ]; }; await ended
)
"""


def errors(opaline, name):
    return (opaline.directory / f"{name}.err").read_text()


def ranks_in_profile(opaline, name):
    profile = json.loads((opaline.directory / name / "profile.json").read_text())
    return sum(rank is not None for rank in profile["ranks"])


def check_hang_report(opaline, name):
    said = errors(opaline, name)
    assert said.count(HEADING) == 1 and "rank 0: outside MPI" in said and "no answer" not in said, said
    assert f"ranks 1-3: in MPI_Recv at {mistakes.places('stall')[0]}" in said, said


def check_tools(opaline, launchers, **options):
    """Each launcher's command ends with the option for the number of ranks.

    Only the slow jobs run beside others, since slurmd may crash when many steps start at the same instant.
    """
    mistakes.build(opaline)
    step = run_steps(opaline, "".join(f"""
        {CHECK} step {name}-deadlock {launch} 4 ./mistakes cycle & sleep 1
        {CHECK} step {name}-clean {launch} 4 ./mistakes harmless
        {CHECK} step {name}-mistakes {launch} 4 ./mistakes changed
        {CHECK} step {name}-types {launch} 2 ./mistakes types
        {CHECK} step {name}-fatal {launch} 4 ./mistakes root
        {PROFILE}={name}-dead step {name}-crash {launch} 4 ./mistakes crash
        {PROFILE}={name} step {name}-profile {launch} 4 ./mistakes changed
        """ for name, launch in launchers.items()) + "wait", **options)

    for name in launchers:
        step(f"{name}-clean")
        assert "opaline:" not in errors(opaline, f"{name}-clean")
        step(f"{name}-mistakes", 1, "ranks 0-3: a send buffer changed", "found 1 mistake")
        step(f"{name}-types", 1, "rank 1: types disagree", *mistakes.places("types"))
        step(f"{name}-deadlock", 1, "opaline: deadlock: rank 0 -> 1 -> 2 -> 3 -> 0", *mistakes.places("cycle"))
        step(f"{name}-fatal", 1, *mistakes.places("root"), "ended the job")
        step(f"{name}-profile", 0, "profile of 4 of 4 ranks")
        assert ranks_in_profile(opaline, name) == 4

        if not opaline.sanitized:  # A sanitizer reports the crash itself.
            crash = errors(opaline, f"{name}-crash")
            assert crash.count("crashed in:") == 1 and mistakes.places("crash")[0] in crash, crash
            assert ranks_in_profile(opaline, f"{name}-dead") == 4


def test_under_srun(opaline):
    launchers = {protocol: f"srun -Q --overlap --mpi={protocol} -N2 -n" for protocol in ("pmix", "pmi2")}
    check_tools(opaline, launchers, runner=lambda *command, **options: under_slurm(
        command[0], "salloc -Q -N2 -n4", *command[1:], **options))


def test_under_hydra(opaline):
    check_tools(opaline, {"hydra": f"{other_mpis.find('bin/mpiexec.hydra')} -hosts a,b -n"})


def test_a_program_on_its_own(opaline):
    program = mistakes.build(opaline)
    opaline.run("env", CHECK, program, "unfreed").expect(0, "opaline: note: ", *mistakes.places("unfreed"))
    opaline.run("env OMPI_MCA_watch_trace=1", program, "unfreed").expect(0, "opaline-profile/report.html")
    assert json.loads((opaline.directory / "opaline-profile/trace.json").read_text())
    opaline.write("file", "")
    assert opaline.run("env", f"{PROFILE}=file/below", program, "unfreed").expect(1, 'cannot write in "file/below"')

    job = opaline.start("env OMPI_MCA_mpi_stream_buffering=1", f"{PROFILE}=killed", program, "stall")
    job.stdout.readline()
    job.terminate()
    opaline.finish(job).expect(-signal.SIGTERM, HEADING)
    assert ranks_in_profile(opaline, "killed") == 1


def test_sigterm_does_not_let_a_program_move_on(opaline):
    program = opaline.compile(opaline.write("ends.c", """
        #include <mpi.h>
        #include <signal.h>
        #include <unistd.h>
        int main(int argc, char **argv)
        {
            MPI_Init(&argc, &argv);
            if (argc > 1)
                raise(SIGTERM);
            else
                pause();
            _exit(7);
        }"""))
    assert not opaline.run("env", CHECK, program, "raise").expect(-signal.SIGTERM).err
    if not opaline.linux_calls or opaline.sanitized or platform.machine() != "x86_64":
        raise Skip("it needs the registers of the interrupted call")

    job = opaline.start("env", CHECK, program)
    wait_until(lambda: Path(f"/proc/{job.pid}/syscall").read_text().startswith(f"{X86_64_PAUSE} "), "it pauses")
    job.terminate()
    opaline.finish(job).expect(-signal.SIGTERM, "rank 0: outside MPI, in pause")


def report_at_the_time_limit(opaline, **env):
    mistakes.build(opaline)
    both = "-N2 -n4 --ntasks-per-node=2"
    step = run_steps(opaline, BATCH + f"""
        signalled pmix '{both}' 'srun --mpi=pmix ./mistakes stall' 'scancel $id' &
        signalled pmi2 '{both}' '{PROFILE}=pmi2 srun --mpi=pmi2 ./mistakes stall' 'scancel -s TERM $id' &
        signalled quit '{both}' 'srun --mpi=pmi2 ./mistakes stall' '
            scancel -s QUIT $id; await grep -q doing quit.err; scancel -s USR1 $id' &
        signalled killed '{both}' 'mpirun --profile killed ./mistakes stall' 'scancel $id' &
        signalled spared '{both}' 'mpirun ./mistakes stall' 'scancel -s TERM $id' &
        wait""", runner=under_slurm, env={"NODES": "6", **env})

    for name, status in {"pmix": 99, "pmi2": 143, "quit": 138, "killed": 99, "spared": 143}.items():
        step(name, status)
        check_hang_report(opaline, name)
    assert ranks_in_profile(opaline, "pmi2") == ranks_in_profile(opaline, "killed") == 4


def test_the_time_limit_when_slurm_reaches_every_process(opaline):
    report_at_the_time_limit(opaline)


def test_the_time_limit_when_slurm_reaches_its_tasks_alone(opaline):
    report_at_the_time_limit(opaline, PROCTRACK="pgid")
