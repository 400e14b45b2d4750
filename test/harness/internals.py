"""For tests of what MPI does not show: programs that use opal's own headers, which are not installed."""
from pathlib import Path

from support import ROOT, Skip

LAYERS = "-Wl,--no-as-needed -lopaline-mpi -lopaline-rte -lopaline-pal"  # plug-ins take their symbols from these


def compile_with_internals(opaline, source, flags=""):
    """The program has the harness's main. It needs the build's directory: the prefix's parent, or the current one."""
    for build in (opaline.prefix.parent, Path.cwd()):
        if (build / "opal/opal_config.h").exists():
            return opaline.compile(source, "test/harness/harness.c",
                                   flags=f"-I{ROOT} -I{build} -I{ROOT}/test/harness -pthread {flags} {LAYERS}")
    raise Skip("it needs the directory of the build")
