"""With Clang, mpi.h compares a buffer's C type with its datatype."""
import re
import shutil

from support import ROOT, Skip

SOURCE = ROOT / "test/programs/buffer_types.c"


def compile_with_clang(opaline, flags):
    if not shutil.which("clang"):
        raise Skip("clang is not installed")
    return opaline.run("mpicc -cc=clang -c -o types.o -Wall -Wextra -Wpedantic", flags, str(SOURCE)).expect(0).err


def test_only_the_calls_with_unfitting_types_get_a_warning(opaline):
    marked = [number for number, line in enumerate(SOURCE.read_text().splitlines(), 1) if "/* warning */" in line]
    for language in "c", "c++":
        err = compile_with_clang(opaline, f"-x {language}")
        assert [int(number) for number in re.findall(r":(\d+):\d+: warning: ", err)] == marked, err
        assert err.count("[-Wtype-safety]") == len(marked), err

        # The overloads have no symbols of their own.
        undefined = opaline.run("nm -u types.o").expect(0).out.split()
        assert {"MPI_Send", "MPI_Put"} <= set(undefined), undefined
        assert not [name for name in undefined if name.startswith("_Z") or name == "MPI_Bcast"], undefined


def test_a_macro_turns_the_checks_off(opaline):
    assert compile_with_clang(opaline, "-DOPALINE_NO_TYPE_CHECKS") == ""
