"""gdb plays a parallel debugger: it reads MPIR's table, attaches to ranks, and stops them for longer than any limit."""
import re
import shutil
import signal
from pathlib import Path

from hosts import run_steps
from libfabric import QUICK_START
from support import Skip, wait_until

GDB = "gdb -nx -q -batch -iex 'set debuginfod enabled off'"
READ_TABLE = """
set $rank = 0
while $rank < MPIR_proctable_size
    set $it = MPIR_proctable[$rank++]
    printf "entry %s %d %s\\n", $it.host_name, $it.pid, $it.executable_name
end
"""
# Each job has a directory of its own, and they all run at once.
JOBS = f"""
gdb() {{ command {GDB} "$@"; }}
job() {{ (mkdir "$1" && cd "$1" && "$1") & }}
started() {{ for rank; do await lines 1 "rank.$rank"; done; }}
stop_rank() {{ gdb -p "$(cut -d' ' -f2 "rank.$1")" -ex "shell touch go; sleep $2" >gdb.out 2>&1; }}
"""


def prepare(opaline):
    if not shutil.which("gdb"):
        raise Skip("it needs gdb")
    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    if scope.exists() and int(scope.read_text()) > (1 if opaline.linux_calls else 0):
        raise Skip("Yama forbids attaching")
    opaline.write("table.gdb", READ_TABLE)
    opaline.write("wrapper", '#!/bin/sh\n"$@"\nexit $?\n', 0o755)
    return opaline.compile("test/programs/debuggee.c")


def check_table(directory, output, program, size):
    """The table must name each rank's own process, even behind a wrapper."""
    ranks = [(directory / f"rank.{rank}").read_text().strip() for rank in range(size)]
    assert re.findall(r"(?m)^entry (.*)", output) == [f"{rank} {program.resolve()}" for rank in ranks], output


def test_tools_find_and_stop_a_job_on_several_hosts(opaline):
    program = prepare(opaline)
    transports = ["tcp", "ofi"] if opaline.has_component("btl", "ofi") else ["tcp"]
    hosts = f"--mca plm_host_timeout 1 --host head:1,a:1 {program} : --host b:2 ../wrapper {program}"
    step = run_steps(opaline, QUICK_START + JOBS + f"""
        launch() {{
            touch go
            gdb -ex 'break MPIR_Breakpoint' -ex starti -ex 'set var MPIR_being_debugged = 1' -ex continue \\
                -x ../table.gdb -ex 'print MPIR_debug_state' -ex 'shell sleep 5; ls rank.* >early' -ex continue \\
                --args mpirun --timeout 4 {hosts} >gdb.out 2>&1
        }}
        attach() {{
            step ../attach mpirun --report-pid pid {hosts} &
            started 0 1 2 3; gdb -p "$(cat pid)" -x ../table.gdb -ex 'shell sleep 3' >gdb.out 2>&1; touch go; wait
        }}
        tcp() {{
            step ../tcp mpirun --check --mca btl_tcp_timeout 1 --host a:1,b:1 {program} &
            started 0 1; stop_rank 1 5; wait
        }}
        ofi() {{
            step ../ofi mpirun --mca btl self,ofi --mca btl_ofi_provider_include tcp --mca btl_ofi_timeout 1 \\
                --host a:1,b:1 {program} &
            started 0 1; stop_rank 1 7; wait
        }}
        for name in launch attach {" ".join(transports)}; do job $name; done; wait""")

    launched = (opaline.directory / "launch/gdb.out").read_text()
    check_table(opaline.directory / "launch", launched, program, 4)
    assert "$1 = 1\n" in launched and "4 ranks are done" in launched and "exited normally" in launched, launched
    assert not (opaline.directory / "launch/early").read_text(), "ranks have left MPI_Init during the breakpoint"

    assert step("attach") == ["4 ranks are done"]
    check_table(opaline.directory / "attach", (opaline.directory / "attach/gdb.out").read_text(), program, 4)
    for name in transports:
        assert step(name) == ["2 ranks are done"] and "detached" in (opaline.directory / name / "gdb.out").read_text()


def test_a_stripped_mpirun_lists_ranks_that_use_no_mpi(opaline):
    prepare(opaline)
    opaline.run("strip -o stripped", opaline.prefix / "bin/mpirun").expect(0)
    symbols = opaline.run("nm -D stripped").expect(0).out
    for name in "proctable proctable_size being_debugged debug_state Breakpoint i_am_starter partial_attach_ok".split():
        assert f" MPIR_{name}\n" in symbols

    # The tool is mpirun's parent, which Yama allows. The third word of an entry is its process id.
    opaline.write("rank", "#!/bin/sh\necho $$ >pid; sleep 2; kill -URG $PPID\n", 0o755)
    result = opaline.run("sh -c", [f"""{GDB} -ex 'handle SIGURG stop' -ex run -ex 'x/dw &MPIR_proctable_size' \\
        -ex 'x/dw *(char ***)&MPIR_proctable + 2' -ex continue --args ./stripped -n 1 ./rank"""]).expect(0)
    assert re.findall(r":\t(\d+)\n", result.out) == ["1", (opaline.directory / "pid").read_text().strip()], result.out


def hold(opaline, options):
    program = prepare(opaline)
    opaline.write("go", "")
    log = opaline.directory / "log"
    with log.open("w") as errors:
        mpirun = opaline.start("mpirun --stop-in-init", options, "./wrapper", program, stderr=errors)
    wait_until(lambda: "kill -USR1" in log.read_text(), "mpirun says how to go on")
    assert f"kill -USR1 {mpirun.pid}\n" in log.read_text() and not list(opaline.directory.glob("rank.*"))
    return mpirun, re.findall(r"(?m)^  rank \d+: gdb (-p \d+)$", log.read_text())


def test_held_ranks_go_on_after_a_debugger_has_come(opaline):
    mpirun, ways = hold(opaline, "--timeout 3 -n 3")
    assert len(ways) == 3
    result = opaline.run("sh -c", [f"{GDB} {ways[1]} -ex 'shell sleep 4; ls rank.*' -ex 'thread 1' -ex backtrace"])
    assert "MPI_Init" in result.out and "debuggee.c" in result.out and "rank.0" not in result.out, result
    assert opaline.finish(mpirun).expect(0).out == "3 ranks are done\n"
    assert ways[1].split()[1] == (opaline.directory / "rank.1").read_text().split()[1]


def test_a_held_rank_goes_on_after_a_signal(opaline):
    mpirun, ways = hold(opaline, "-n 1")
    mpirun.send_signal(signal.SIGUSR1)
    assert len(ways) == 1 and opaline.finish(mpirun).expect(0).out == "1 ranks are done\n"
