"""One file, and ranks on two hosts."""
from hosts import on_hosts
from support import ROOT


def test_views_pointers_and_locks(opaline):
    flags = f"-I{ROOT}/test/harness -pthread"
    views, files = (opaline.compile(f"test/mpi/{name}.c", "test/harness/harness.c", flags=flags, output=f"{name}.exe")
                    for name in ("file_views", "files"))
    jobs = [f"{views} random_views_match_the_model", f"{views} far_offsets",
            f"{files} the_shared_pointer_gives_each_place_once", f"{files} atomic_accesses_never_mix"]
    on_hosts(opaline, "sh -c", [" && ".join(f"mpirun --host a:2,b:1 {job}" for job in jobs)]).expect(0)
