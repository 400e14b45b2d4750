"""Buffers on a GPU, against a test double of CUDA's driver (test/programs/gpu/driver.c)."""
import os
import shutil
import sys
from pathlib import Path

import other_mpis
from cuda_double import INCLUDES, SOURCES, build_driver, compile_with_driver
from support import ROOT, Skip

sys.path.insert(0, str(ROOT / "config/generator"))
import c_header  # noqa: E402
import description  # noqa: E402
import kinds  # noqa: E402


def list_tests(opaline, program):
    return [line.split("|") for line in opaline.run(program, "--list").expect(0).out.splitlines()]


def test_every_allocator_under_the_checker(opaline):
    program = compile_with_driver(opaline, "allocators.c")
    for name in "messages", "reductions_and_windows", "gaps_are_never_written":
        assert not opaline.run("mpirun -n 2 --check", program, name).expect(0).err


def test_waits_counts_and_failures(opaline):
    program = compile_with_driver(opaline, "behaviour.c")
    for name, *_ in list_tests(opaline, program):
        if "spares_the_queries" in name and opaline.sanitized:  # The memchecker asks the driver too.
            continue
        options = "--check" if "deadlock" in name else "--mca staging_pool_size 3m"
        opaline.run("mpirun -n 2", options, program, name).expect(0)
    for options in "--mca btl self,tcp", "--mca pml_ob1_eager_budget 1":
        opaline.run("mpirun -n 2", options, program, "a_failed_send_fails_its_receive").expect(0)


def test_long_and_failing_collectives(opaline):
    """The ways are shared memory with and without a tree, messages, and the stages and the forwarding among hosts."""
    program = compile_with_driver(opaline, "collectives.c")
    agent = opaline.write("agent", '#!/bin/sh\nshift\nexec sh -c "$*"\n', 0o755)
    flat = "-n 3 --mca coll_sm_threshold 0"
    tree = f"{flat} --mca coll_sm_flat_ranks 1 --mca orte_yield_when_idle false"
    messages = "-n 2 --mca coll tuned --mca btl self,tcp"
    hosts = (f"-n 4 --host a:2,b:2 --bind-to none --mca plm_rsh_agent {agent} --mca btl_tcp_if_include lo "
             "--mca coll_sm_threshold 0 --mca coll_tuned_window 1")
    for way in flat, tree, messages, hosts:
        for name in "long_calls_give_the_same_bits_in_any_memory", "a_failed_copy_never_gives_a_wrong_result":
            assert not opaline.run("mpirun", way, program, name).expect(0).err
    enough_for_allgatherv = "mpirun -n 9 --mca coll_sm_threshold 0"
    opaline.run(enough_for_allgatherv, program, "long_calls_give_the_same_bits_in_any_memory").expect(0)
    for way in flat, messages:
        job = f"mpirun {way} --mca staging_pool_size 3m"
        opaline.run(job, program, "long_calls_take_bounded_host_memory").expect(0)


def test_windows_files_and_sends_that_copy(opaline):
    program = compile_with_driver(opaline, "accesses.c")
    for name, *_ in list_tests(opaline, program):
        for btl in ("sm", "tcp") if "one_sided" in name else ("sm",):
            assert not opaline.run(f"mpirun -n 2 --mca btl self,{btl}", program, name).expect(0).err


def run_late_load(opaline, program, options=""):
    build_driver(opaline)
    opaline.run("cc -shared -o libother.so -x c /dev/null").expect(0)
    return opaline.run("mpirun -n 2", options, program, "./libother.so ./libcuda.so.1").expect(0).lines


def test_a_driver_that_is_loaded_late(opaline):
    program = opaline.compile(SOURCES / "late_load.c", flags=f"{INCLUDES} -ldl")
    assert run_late_load(opaline, program) == ["1 1 1"] * 2
    assert run_late_load(opaline, program, "--mca accelerator null") == ["1 0 1"] * 2


def test_calls_do_not_ask_the_loader(opaline):
    """This holds in a static build too."""
    if opaline.sanitized:
        raise Skip("the sanitizers replace dl_iterate_phdr themselves")
    program = opaline.compile(SOURCES / "loader_calls.c", flags="-ldl")
    at_start, later = map(int, opaline.run("mpirun -n 1", program).expect(0).out.split())
    assert at_start > 0 and later == 0


def test_programs_of_other_mpis(opaline):
    for abi in other_mpis.SONAMES:
        program = other_mpis.build(opaline, abi, SOURCES / "late_load.c", flags=f"{INCLUDES} -ldl")
        assert run_late_load(opaline, program) == ["1 1 1"] * 2


def test_fortran(opaline):
    if opaline.info("bindings:use_mpi_f08") != "yes":
        raise Skip("this build has no Fortran bindings")
    program = opaline.compile(SOURCES / "sections.f90", flags=build_driver(opaline), wrapper="mpifort")
    assert opaline.run("mpirun -n 2", program).expect(0).lines == [" 3 3 1 3 1 2", " 3 3 2 3 2 1"]


def test_the_script_for_a_real_gpu(opaline):
    if opaline.sanitized:
        raise Skip("it builds its program without the sanitizers")
    build_driver(opaline)
    driver = {"CUDA_DRIVER": f"{opaline.directory}/libcuda.so.1"}
    said = opaline.run(ROOT / "contrib/check-gpu", opaline.prefix, env=driver).expect(0).out
    assert said.count("64 MiB: a message") == 2 and said.endswith("passed\n")


def test_declarations_agree_with_cuda_h(opaline):
    roots = os.environ.get("CUDA_HOME", "/usr/local/cuda"), Path(shutil.which("nvcc") or "/").parent.parent, "/usr"
    headers = [Path(root, "include") for root in roots if Path(root, "include/cuda.h").exists()]
    if not headers:
        raise Skip("it needs cuda.h")
    opaline.run(f"cc -o declarations -I{ROOT} -I{headers[0]}", SOURCES / "declarations.c").expect(0)
    opaline.run("./declarations").expect(0)


# The tests of test/mpi run again, below a profiling layer that passes each of their buffers as device memory.

LAYER = """#include "cuda_api.h"
#include <mpi.h>
#include <stdio.h>

__attribute__((constructor)) static void initialise(void) { cuInit(0); }

static void *on_device(const void *buffer, const char *function, _Atomic bool *is_noted)
{
    if (buffer == MPI_BOTTOM || buffer == MPI_IN_PLACE)
        return (void *)buffer;
    FILE *notes = *is_noted ? NULL : fopen("functions", "a");
    *is_noted = true;
    if (notes && fprintf(notes, "%s\\n", function))
        fclose(notes);
    return (void *)((uintptr_t)buffer | DEVICE_BIT);
}
"""
# These hand the address back, where the tests would not know it. behaviour.c attaches device memory for sends.
BUFFERS = (*kinds.BUFFERS, "region")
LEFT_ON_HOST = {"Buffer_attach", "Comm_attach_buffer", "Session_attach_buffer", "Free_mem"}
FILES = ("messages", "send_modes", "partitioned", "collectives", "forwarding", "topologies", "datatypes", "windows",
         "window_accesses", "threads", "files", "file_views")
# Even the short collectives of these work on the buffers themselves. The last has counts that differ, which the
# standard forbids, and a copy would then fill the whole room.
IN_PIECES = {"between_two_groups", "long_and_overlapping_calls", "exchanges_and_sums_in_quick_succession",
             "a_block_may_be_shorter_than_its_room"}


def functions_with_buffers():
    """The tool interface and the enquiries about the ABI take values, and not buffers of data."""
    return [function for function in description.read_api(ROOT / "config/api").functions
            if any(p.kind in BUFFERS for p in function.parameters) and not function.large
            and not function.name.startswith(("T_", "Abi_")) and function.name not in LEFT_ON_HOST]


def profiling_layer(functions):
    yield LAYER
    for function in functions:
        arguments = [f"on_device({p.name}, __func__, &is_noted)" if p.kind in BUFFERS else p.name
                     for p in function.parameters]
        yield f"{c_header.signature(function, 'MPI_')}\n{{\n    static _Atomic bool is_noted;"
        yield f"    return P{function.title}({', '.join(arguments)});\n}}"


def test_the_other_tests_with_their_buffers_on_the_device(opaline):
    functions = functions_with_buffers()
    layer = opaline.write("layer.c", "\n".join(profiling_layer(functions)))
    layer_object = opaline.compile(layer, flags=f"{INCLUDES} -c", output="layer.o")
    flags = f"{INCLUDES} {layer_object} {build_driver(opaline)} -pthread -lm"
    for file in FILES:
        program = opaline.compile(f"test/mpi/{file}.c", "test/harness/harness.c", flags=flags)
        for index, (name, counts, btls, settings, large, _) in enumerate(list_tests(opaline, program)):
            fitting = [count for count in counts.split() if int(count) <= 5]
            if large == "1" or not fitting:
                continue
            btls = btls.split() or ["sm", "tcp"]
            options = [word for setting in settings.split(";")[0].split() for word in ("--mca", *setting.split("=", 1))]
            job = f"mpirun -n {fitting[-1]} --mca btl self,{btls[index % len(btls)]}"
            if name in IN_PIECES:
                job += " --mca coll_device_copy_limit 0"
            result = opaline.run(job, options, program, name)
            assert not result.status and not result.err, f"{file}/{name}: {result.err}"

    used = set((opaline.directory / "functions").read_text().split())
    missing = {function.title for function in functions} - used
    assert not missing, sorted(missing)
