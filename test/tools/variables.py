"""mpirun --check compares buffers with the memory and the variables that they lie in."""
import shutil

import mistakes
from support import Skip

SOURCE = "test/programs/variables.c"
FOUND = {"small": "needs 16 bytes from byte 4 of the variable row, which has 16",
         "typed": "takes the variable wide as MPI_FLOAT, but it holds long",
         "blocks": "from byte 1 of the variable one, which has 1", "unmapped": "outside the program's memory"}


def compilers(opaline):
    if opaline.sanitized:
        raise Skip("a sanitizer lays out the stack in its own way, and reports these itself")
    return [f"-cc={name}" for name in ("gcc", "clang") if shutil.which(name)]


def test_a_buffer_that_does_not_fit_is_found(opaline):
    for compiler in compilers(opaline):
        program = opaline.compile(SOURCE, flags=f"{compiler} -O0")
        result = opaline.run("mpirun -n 2 --check", program, "wrong").expect(1, "found 4 mistakes")
        for name, said in FOUND.items():
            place = mistakes.places(name, SOURCE)[0]
            assert any(said in line and place in line for line in result.err.splitlines()), (name, result.err)


def test_buffers_that_fit_pass(opaline):
    for compiler in compilers(opaline):
        for level in "-O0", "-O2":
            program = opaline.compile(SOURCE, flags=f"{compiler} {level}")
            assert opaline.run("mpirun -n 2 --check", program, "right").expect(0).err == ""
