"""The tests as a whole."""
import re

from support import ROOT


def functions_named(opaline, source, flags):
    """After preprocessing, so that macros count as what they become; mpi.h itself and strings do not count."""
    text = opaline.run("mpicc -E -D_GNU_SOURCE", [f"-I{ROOT}/test/harness"], flags, source).expect(0).out
    parts = re.split(r'(?m)^# \d+ "(.*)".*$', text)
    code = "".join(part for path, part in zip(parts[1::2], parts[2::2]) if path.startswith(f"{ROOT}/test/"))
    return set(re.findall(r"\bMPI_\w+", re.sub(r'''"(\\.|[^"\\])*"|'(\\.|[^'\\])*\'''', "", code)))


def test_every_function_is_called_by_a_test(opaline):
    called = set()
    for source in sorted((ROOT / "test").glob("*/*.c")):
        text = source.read_text()
        if "MPI_" in text and not re.search(r'(?m)^#include "(opal|orte|ompi)/', text):
            for flags in opaline.widths(source).values():
                called |= functions_named(opaline, source, flags)
    functions = opaline.functions()
    missing = [name for name in functions if name not in called]
    assert len(functions) > 600
    assert not missing, f"no test calls these {len(missing)} functions: {' '.join(missing)}"
