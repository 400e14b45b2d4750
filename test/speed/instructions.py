"""The short paths keep to their budgets. Counts of instructions repeat where times do not."""
import os
import platform
import re

from support import Skip

BUDGETS = {"send": 240, "receive": 450, "barrier": 240, "allreduce": 470}  # from the caller's line and back


def test_short_calls_keep_to_their_budgets(opaline):
    flags = " ".join(opaline.build_flags)
    if platform.machine() != "x86_64" or opaline.sanitized or not re.search(r"-O[23]", flags):
        raise Skip("the budgets are for an optimised build on x86-64")
    if not opaline.has_component("memchecker", "valgrind"):
        raise Skip("it needs Valgrind")
    if len(os.sched_getaffinity(0)) < 2:
        raise Skip("it needs two processors, since a rank that sleeps would have to be woken")
    program = opaline.compile("test/programs/short_calls.c")
    opaline.run("mpirun --mca opal_spin_time 100000000 --mca orte_yield_when_idle false",
                "-n 1 valgrind -q --tool=callgrind --callgrind-out-file=counts", program, ": -n 1", program).expect(0)
    least = {}
    for dump in map(lambda path: path.read_text(), opaline.directory.glob("counts.*")):
        name, count = re.search(r"Client Request: (\w+)", dump)[1], int(re.search(r"(?m)^summary: (\d+)", dump)[1])
        least[name] = min(count, least.get(name, count))
    assert least.keys() == BUDGETS.keys() and all(0 < least[name] <= BUDGETS[name] for name in least), least
