"""The manual pages, and the commands' help."""
import os
import re
import shutil

from support import Skip


def man(opaline, name):
    if not shutil.which("man") or not shutil.which("groff"):
        raise Skip("it needs man and groff")
    result = opaline.run("man --warnings -M", opaline.prefix / "share/man", name, env={"MANWIDTH": "1000"}).expect(0)
    assert not result.err, result.err
    return " ".join(result.out.split())


def test_each_function_has_a_page_with_its_prototype(opaline):
    pages, checked = {}, 0
    for header, prefix in ("mpi.h", "MPI"), ("shmem.h", "sh|_my|_num|start_"):
        text = (opaline.prefix / "include" / header).read_text()
        pattern = rf"(?m)^(?:OPALINE_\w+ )*((?!typedef)\w[\w ]*[ *]((?:{prefix})\w*)\(.*\);)$"
        for prototype, name in re.findall(pattern, text):
            path = os.path.realpath(opaline.prefix / f"share/man/man3/{name}.3")
            if path not in pages:
                with open(path) as page:
                    pages[path] = " ".join(page.read().split())
            assert prototype in pages[path], prototype
            assert "no summary" not in pages[path], f"config/api/manual says nothing of {name}"
            checked += 1
    assert checked > 2000


def test_a_function_reads_well(opaline):
    page = man(opaline, "MPI_Iallreduce_c")
    assert "MPI_Allreduce_init_c - combine the ranks' data" in page and "use mpi_f08" in page
    assert "sendbuf (in) the data to send; MPI_IN_PLACE is allowed" in page
    assert "shmem_put - write elements to a PE" in man(opaline, "shmem_ctx_double_put")


def test_each_command_has_a_page_with_its_options(opaline):
    for command in (opaline.prefix / "bin").iterdir():
        assert (opaline.prefix / f"share/man/man1/{command.name}.1").exists(), command
    for command, option in ("mpiexec", "--help"), ("oshmem_info", "--help"), ("mpicc", "-showme:help"):
        page, text = man(opaline, command), opaline.run(command, option).expect(0).out
        lines = re.findall(r"(?m)^  -.*", text)
        assert len(lines) >= 9 and "Examples:" in text and "EXAMPLES" in page
        for line in lines:
            assert " ".join(line.split()) in page, line


def test_a_wrapper_adds_the_compilers_help(opaline):
    text = opaline.run("mpicxx --help").expect(0).out
    assert "mpicxx -O2 solver.cpp" in text
    assert text.endswith(opaline.run(opaline.info("compiler:cxx:command"), "--help").out)
    opaline.run("mpicc -showme:lnk").expect(1, '"lnk"', "link")


def test_the_reference_has_each_parameter(opaline):
    page = man(opaline, "opaline-parameters")
    helps = re.findall(r"(?m):param:(\w+):help:(.*)", opaline.run("ompi_info --all --parsable").expect(0).out)
    assert len(helps) > 100
    for name, text in helps:
        assert f"{name} {' '.join(text.split())}." in page, name
    assert re.search(r"mca_base_param_files [^;]*; or none\. Type string; default empty", page)


def test_the_guides_are_well_formed(opaline):
    guides = list((opaline.prefix / "share/man/man7").iterdir())
    assert "--timeout expired 110" in man(opaline, "mpirun")
    assert len(guides) > 10 and opaline.run("groff -man -Tutf8 -ww -z", guides).expect(0).err == ""
