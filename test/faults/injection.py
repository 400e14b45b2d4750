"""A few seeds of contrib/faults/inject."""
import os

from hosts import need
from support import ROOT, Skip

FIRST = 100 * int(os.environ.get("TEST_SEED", "1"))


def inject(opaline, count, *options):
    return opaline.run(ROOT / "contrib/faults/inject", f"{FIRST} {FIRST + count - 1} --prefix", opaline.prefix,
                       *options).expect(0).out


def test_on_one_host(opaline):
    assert "kill_ranks" in inject(opaline, 12)


def test_no_memory_on_the_threads_of_the_library(opaline):
    if opaline.sanitized or not opaline.shared:
        raise Skip("nothing can be preloaded in this build")
    assert "6 refuse" in inject(opaline, 6, "--fault refuse_allocation_to_a_thread")


def test_daemons_and_links(opaline):
    need("sshd", "ssh", "ip", "nft")
    faults = "kill_daemon", "stop_daemon", "cut_link_a_while"
    out = inject(opaline, 3, "--hosts", *(f"--fault {fault}" for fault in faults))
    assert all(f"1 {fault}" in out for fault in faults), out
