"""mpirun under an interactive shell on a terminal, where it must behave as any other program."""
import contextlib
import fcntl
import os
import re
import select
import struct
import termios
from pathlib import Path

from support import is_running, wait_until

SHELL = "PS1='ready> ' exec bash --norc --noediting -i"
ASK = "sh -c 'echo rank $$ $PPID.; [ $PMI_RANK = 1 ] && exec sleep 1000; while read x; do echo \"got <$x>\"; done'"


class Shell:
    def __init__(self, opaline):
        self.master, slave = os.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 31, 97, 0, 0))
        self.seen = ""
        self.process = opaline.start("bash -c", [f"{SHELL} <>{os.ttyname(slave)} >&0 2>&0"],
                                     env={"HISTFILE": "/dev/null"}, stdout=slave, stderr=slave)
        os.close(slave)
        self.expect("ready> ")
        self.type("stty -echo; set -b; echo quiet $?\n", "quiet 0")

    def expect(self, pattern):
        while not (found := re.search(pattern, self.seen)):
            assert select.select([self.master], [], [], 30)[0], f"no {pattern!r} in {self.seen!r}"
            self.seen += os.read(self.master, 65536).decode()
        self.seen = self.seen[found.end():]
        return found

    def type(self, keys, answer=""):
        os.write(self.master, keys.encode())
        return self.expect(answer)

    def ranks(self, count):
        return [int(self.expect(r"rank (\d+) \d+\.")[1]) for _ in range(count)]

    def close(self):
        if self.master is not None:
            os.close(self.master)
        self.master = None
        self.process.wait(60)


def shell(opaline):
    return contextlib.closing(Shell(opaline))


def state(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]


def test_ranks_see_a_terminal_and_typing_ahead_is_kept(opaline):
    with shell(opaline) as user:
        user.type("mpirun -n 1 sh -c 'stty size <&1; [ -t 0 ] && echo input $?'\n", "31 97\r\ninput 0\r\n")
        user.type("mpirun -n 2 sleep 0.7\necho ahead $?\n", "ahead 0")
        user.type("mpirun -n 1 sh -c '[ -t 1 ]; echo piped $?' | cat\n", "piped 1")
        user.type("mpirun -n 3 seq 20000 | tail -n 1; mpirun -n 1 seq 20000; echo all $?\n", "19999\r\n20000\r\nall 0")
        user.type("mpirun -n 1 python3 -c 'import os; print(6 * 7); os.abort()'\n", "42\r\n")


def test_a_rank_reads_and_is_stopped_and_interrupted(opaline):
    for wrapper in "", "timeout 1000":
        with shell(opaline) as user:
            user.type(f"mpirun -n 2 {wrapper} {ASK}\n")
            ranks = user.ranks(2)
            user.type("one\n", "got <one>")
            user.type("\x1a", "Stopped")
            wait_until(lambda: all(state(rank) == "T" for rank in ranks), "the ranks are stopped")
            user.type("fg\n", "mpirun -n 2")
            user.type("two\n", "got <two>")
            user.type("\x03", "ready> ")
            user.type("echo status $?\n", "status 130")
            wait_until(lambda: not any(map(is_running, ranks)), "the ranks are gone")


def test_ctrl_c_ends_a_script_s_loop(opaline):
    opaline.write("loop", "for round in 1 2; do mpirun -n 2 \"$@\"; touch went-on; done\n")
    with shell(opaline) as user:
        for command, keys, answer in ("sh -c 'echo rank $$ 0.; exec sleep 1000'", "", ""), (ASK, "a\n", "got <a>"):
            user.type(f"bash loop {command}\n")
            user.ranks(2)
            user.type(keys, answer)
            user.type("\x03", "ready> ")
            user.type("echo status $?\n", "status 130")
    assert not (opaline.directory / "went-on").exists()


def test_in_the_background(opaline):
    with shell(opaline) as user:
        user.type("mpirun -n 2 sh -c 'sleep 0.2; echo quietly $?' &\n", "(?s)quietly 0.*quietly 0.*Done")
        user.type("mpirun -n 1 sh -c 'read x; read y </dev/tty; echo \"got <$x$y>\"' &\n", "Stopped")
        user.type("fg\n", "mpirun -n 1")
        user.type("a\nb\n", "got <ab>")
        user.type("stty tostop; mpirun -n 1 expr 6 \\* 7 &\n", "Stopped")
        assert "42\r\n" not in user.seen
        user.type("fg\n", "42\r\n")


def test_a_disowned_job_outlives_its_terminal(opaline):
    with shell(opaline) as user:
        user.type("mpirun -n 1 sh -c 'echo rank $$ 0.; until [ -e closed ]; do sleep 0.02; done; seq 100000; sleep 0.2;"
                  " touch finished' & disown\n")
        user.ranks(1)
    opaline.write("closed", "")
    wait_until((opaline.directory / "finished").exists, "the job has finished")
