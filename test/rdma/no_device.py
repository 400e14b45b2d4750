"""btl/openib on a host that has no RDMA device."""
import glob

from support import Skip


def ring(opaline):
    if glob.glob("/dev/infiniband/uverbs*") or not opaline.has_component("btl", "openib"):
        raise Skip("it needs btl/openib, and a host without a device")
    return opaline.compile("examples/ring.c")


def test_it_costs_nothing_unless_it_is_asked_for(opaline):
    program = ring(opaline)
    assert opaline.info("option:verbs") == "yes"
    assert not opaline.run("mpirun -n 2 --mca btl_openib_allow_ib 1", program).expect(0).err
    if opaline.shared:
        assert "libibverbs" not in opaline.run("mpirun -n 2", program, env={"LD_DEBUG": "files"}).expect(0).err


def test_asking_for_it_gives_one_message(opaline):
    program = ring(opaline)
    for btl, status in (("self,openib", 1), ("self,sm,openib", 0)):
        result = opaline.run("mpirun -n 3 --mca btl", btl, program).expect(status, "check ibv_devinfo")
        assert result.err.count("has no RDMA device") == 1, result.err
