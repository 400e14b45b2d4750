"""An installation finds its parts by its own place."""
import shutil

READER = r"""#include <mpi.h>
#include <stdio.h>
int main(int argc, char **argv) {
    int provided, index, count, value;
    MPI_T_cvar_handle handle;
    MPI_Comm parent, children;
    MPI_Init(&argc, &argv);
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    MPI_T_cvar_get_index("btl_tcp_timeout", &index);
    MPI_T_cvar_handle_alloc(index, NULL, &handle, &count);
    MPI_T_cvar_read(handle, &value);
    printf("%d\n", value);
    MPI_T_cvar_handle_free(&handle);
    MPI_T_finalize();
    MPI_Comm_get_parent(&parent);
    if (argc > 1)
        MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &children, MPI_ERRCODES_IGNORE);
    return MPI_Finalize();
}"""


def test_a_moved_prefix_uses_its_own_parts(opaline):
    moved = shutil.copytree(opaline.prefix, opaline.directory / "moved", symlinks=True,
                            ignore=shutil.ignore_patterns("man"))
    (moved / "etc/openmpi-mca-params.conf").write_text("btl_tcp_timeout = 61\n")
    opaline.env["PATH"] = f"{moved}/bin:/usr/bin:/bin"
    for command in "ompi_info --path all", "mpicc -show", "oshcc -show":
        said = opaline.run(command).expect(0).out
        assert f"{moved}/lib" in said and f"{opaline.prefix}/" not in said
    program = opaline.compile(opaline.write("reader.c", READER))
    assert opaline.run("mpirun -n 2", program).expect(0).out == "61\n61\n"
    told = {} if opaline.shared else {"OPALINE_PREFIX": str(moved)}
    assert opaline.run(program, "spawn", env=told).expect(0).out == "61\n61\n"
    if opaline.shared:
        loaded = opaline.run("mpirun -n 1", program, env={"LD_DEBUG": "files"}).expect(0).err
        started = [line.split()[-1] for line in loaded.splitlines() if "calling init" in line]
        ours = [path for path in started if "/lib/libopaline" in path or "/lib/opaline/" in path]
        assert ours and all(path.startswith(f"{moved}/") for path in ours), ours


def test_no_library_looks_in_the_original_first(opaline):
    for library in (opaline.prefix / "lib").rglob("*.so"):
        for line in opaline.run("readelf -d", library).expect(0).out.splitlines():
            assert "PATH)" not in line or f"[{opaline.prefix}/" not in line, f"{library}: {line}"
