"""Builds the test double of CUDA's driver (test/programs/gpu/driver.c), and programs that use it."""
from support import ROOT

SOURCES = ROOT / "test/programs/gpu"
INCLUDES = f"-I{ROOT} -I{ROOT}/test/harness -I{SOURCES}"


def build_driver(opaline):
    """Returns the flags that link it. It is built once for each test."""
    library = opaline.directory / "libcuda.so.1"
    if not library.exists():
        sanitizers = [flag for flag in opaline.build_flags if "sanitize" in flag]
        opaline.run("cc -g -O1 -Wall -Wextra -shared -fPIC -pthread -Wl,-soname,libcuda.so.1 -o", library, sanitizers,
                    INCLUDES, SOURCES / "driver.c").expect(0)
    return f"{library} -Wl,-rpath,{opaline.directory}"


def compile_with_driver(opaline, name):
    return opaline.compile(SOURCES / name, "test/harness/harness.c", flags=f"{INCLUDES} {build_driver(opaline)}")
