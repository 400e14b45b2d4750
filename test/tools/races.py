"""What mpirun --check finds in one-sided programs."""
import os
import platform
import random
import re

import mistakes
from support import Skip

SOURCE = "test/programs/one_sided.c"
RACE = "a data race on byte"
FOUND = {"fence": f"{RACE} 8", "pscw": RACE, "shared_locks": RACE, "local_flush": RACE, "put_request": RACE,
         "broadcast": RACE, "message": RACE, "origin": "a data race on a buffer", "elements": "the same basic type",
         "operations": "the same operation", "alignment": "their elements coincide",
         "changed": "a result buffer changed", "types": "MPI_INT at the origin, and MPI_FLOAT at the target",
         "assertion": "MPI_MODE_NOPRECEDE is untrue", "overlap": "windows overlap",
         "unfenced": "a window is freed too early", "free_mem": "freed too early"}
CORRECT = "ordered epochs buffers threads"
# The second takes the paths that windows have across hosts.
WAYS = ("", "--mca osc ^sm --mca btl self,tcp")


def build(opaline, flags=""):
    return opaline.compile(SOURCE, flags=f"-O0 -pthread -w {flags}")


def expect_reports(err, found):
    """Each mistake has one line, which names all its places, and there is no other."""
    for name, said in found.items():
        places = mistakes.places(name, SOURCE)
        lines = [line for line in err.splitlines() if all(re.search(rf"{place}\b", line) for place in places)]
        assert len(lines) == 1 and said in lines[0], (name, err)
    assert f"--check found {len(found)} mistake" in err, err


def test_each_mistake_is_found_at_its_lines(opaline):
    program = build(opaline)
    # If the access comes after the free, ASan ends the job before the checker can report it.
    found = {name: said for name, said in FOUND.items() if name != "free_mem" or not opaline.sanitized}
    for way in WAYS:
        expect_reports(opaline.run("mpirun --check -n 3", way, program, list(found)).expect(1).err, found)


def test_memory_that_is_gone_is_found(opaline):
    if opaline.sanitized or not opaline.linux_calls:
        raise Skip("it needs an allocator that reuses blocks at once, and the bounds of the stack")
    found = {"freed": "was freed before MPI_Win_free", "returned": "a function that has returned"}
    expect_reports(opaline.run("mpirun --check -n 3", build(opaline), list(found)).expect(1).err, found)


def test_correct_patterns_pass(opaline):
    program = build(opaline)
    assert opaline.run("mpirun --check -n 3", program, CORRECT, "many").expect(0).err == ""
    assert opaline.run("mpirun --check -n 3", WAYS[1], program, CORRECT).expect(0).err == ""
    opaline.run("mpirun --check -n 3", program, "freed_when_idle").expect(0, "note: ranks 0-2: a window's memory")


def test_the_sanitizer_finds_races_with_loads_and_stores(opaline):
    if opaline.sanitized or platform.machine() != "x86_64":
        raise Skip("the program needs ThreadSanitizer and no other")
    empty = opaline.write("empty.c", "int main(void) { return 0; }")
    if opaline.run("sh -c", [f"mpicc -fsanitize=thread {empty} -o empty && setarch -R ./empty"]).status != 0:
        raise Skip("ThreadSanitizer does not run here")

    program = build(opaline, "-fsanitize=thread")
    names = ["load_result", "load_window", "other_thread"]
    env = {"TSAN_OPTIONS": "atexit_sleep_ms=0"}
    for way in WAYS:
        command = ("setarch -R mpirun --check -n 3", way, program)
        assert opaline.run(*command, CORRECT, env=env).expect(0).err == ""
        err = opaline.run(*command, names, env=env).expect(66).err
        assert err.count("WARNING: ThreadSanitizer") == len(names), err
        assert all(place in err for name in names for place in mistakes.places(name, SOURCE)), err


class Model:
    """A random program in one epoch of MPI_Win_lock_all, with a set of cells and of earlier events for each access."""
    RANKS, CELLS = 4, 48

    def __init__(self, draw):
        self.draw = draw
        self.lines = ["#include <mpi.h>", "int main(void) { int rank, *cells; static int data[999][16]; MPI_Win win;",
                      "MPI_Datatype type; MPI_Init(0, 0); MPI_Comm_rank(MPI_COMM_WORLD, &rank);",
                      f"MPI_Win_allocate({4 * self.CELLS}, 4, MPI_INFO_NULL, MPI_COMM_WORLD, &cells, &win);",
                      "MPI_Win_lock_all(0, win);"]
        self.known = [set() for _ in range(self.RANKS)]  # the lines of the accesses that a rank knows to be complete
        self.accesses = {}
        for _ in range(150):
            rank, other = draw.sample(range(self.RANKS), 2)
            draw.choices([self.access, self.flush, self.message, self.barrier], [8, 12, 8, 2])[0](rank, other)
        self.lines.append("MPI_Win_unlock_all(win); MPI_Win_free(&win); return MPI_Finalize(); }")

    def access(self, rank, target):
        call = self.draw.choice(["Put", "Get"])
        count, length = self.draw.randint(1, 4), self.draw.randint(1, 3)
        stride = length + self.draw.randint(0, 4)
        start = self.draw.randrange(self.CELLS - count * stride)
        line = len(self.lines) + 1
        self.lines.append(f"if (rank == {rank}) {{ MPI_Type_vector({count}, {length}, {stride}, MPI_INT, &type); "
                          f"MPI_Type_commit(&type); MPI_{call}(data[{line}], {count * length}, MPI_INT, {target}, "
                          f"{start}, 1, type, win); MPI_Type_free(&type); }}")
        cells = {(target, start + block * stride + i) for block in range(count) for i in range(length)}
        self.accesses[line] = {"rank": rank, "target": target, "call": call, "cells": cells,
                               "after": set(self.known[rank])}

    def flush(self, rank, target):
        local = self.draw.random() < 0.3
        self.lines.append(f"if (rank == {rank}) MPI_Win_flush{'_local' * local}({target}, win);")
        self.known[rank] |= {line for line, access in self.accesses.items()
                             if (access["rank"], access["target"]) == (rank, target)
                             and (access["call"] == "Get" or not local)}

    def message(self, rank, to):
        self.lines.append(f"if (rank == {rank}) MPI_Send(0, 0, MPI_INT, {to}, 0, MPI_COMM_WORLD);")
        self.lines.append(f"if (rank == {to}) MPI_Recv(0, 0, MPI_INT, {rank}, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);")
        self.known[to] |= self.known[rank]

    def barrier(self, *_):
        self.lines.append("MPI_Barrier(MPI_COMM_WORLD);")
        self.known = [set().union(*self.known) for _ in self.known]

    def races(self):
        return {(first, second) for first, a in self.accesses.items() for second, b in self.accesses.items()
                if first < second and first not in b["after"] and a["cells"] & b["cells"]
                and "Put" in (a["call"], b["call"])}


def test_random_programs_have_the_races_of_a_naive_model(opaline):
    draw = random.Random(os.environ.get("TEST_SEED", "1"))
    models = (Model(draw) for _ in range(100))
    usable = [model for model in models if 0 < len(model.races()) < 40]  # mpirun shows no more
    for model in usable[:3]:
        program = opaline.compile(opaline.write("drawn.c", "\n".join(model.lines)), flags="-O0")
        err = opaline.run(f"mpirun --check -n {Model.RANKS}", program).expect(1).err
        pairs = re.findall(r"a data race .*drawn.c:(\d+),.*drawn.c:(\d+),", err)
        assert {tuple(sorted(map(int, pair))) for pair in pairs} == model.races(), err
    assert len(usable) >= 3
