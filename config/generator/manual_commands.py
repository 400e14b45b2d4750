"""The manual pages that are made from the docs, and from what the installed commands say of themselves."""
from __future__ import annotations

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from roff import Page, markdown_table

# For each command: its names, a summary, the option that prints its help, and the doc that completes its page.
COMMANDS = (
    ("mpirun mpiexec mpiexec.hydra oshrun", "start the ranks of an MPI or OpenSHMEM job", "--help", "running"),
    ("mpicc mpicxx mpic++ mpiCC mpifort mpif90 mpif77 mpicc_abi mpicxx_abi oshcc oshcxx oshc++ oshCC",
     "compile and link an MPI or OpenSHMEM program", "--showme:help", "building-programs"),
    ("ompi_info oshmem_info", "describe the installation and its parameters", "--help", ""),
    ("opaline_exec", "run a command with Opaline in the place of any other MPI", "--help", ""),
    ("opaline_collector", "the process that merges the ranks' reports in a job without mpirun", "--help", ""),
    ("orted", "the daemon that mpirun starts on each other host", "--help", ""),
)


def ask(command: Path, *options: str) -> str:
    """The command's output, without the installer's own settings. It is empty if it cannot run, as in a cross build."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OMPI_")}
    try:
        return subprocess.run([command, *options], env={**environment, "OMPI_MCA_mca_base_param_files": "none"},
                              stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        print(f"note: {command} does not run here, so the manual lacks what it would have said", file=sys.stderr)
        return ""


def body(doc: Path) -> str:
    """The doc without its title."""
    return doc.read_text(encoding="utf-8").partition("\n")[2].lstrip("\n")


def from_help(text: str) -> Iterator[str]:
    """Turns a help text into Markdown. It has a usage line and a description, then paragraphs, options and examples."""
    for paragraph in text.strip().split("\n\n"):
        first, *rest = lines = paragraph.splitlines()
        if first.startswith("Usage: "):
            yield from ("## Synopsis", f"`{first.removeprefix('Usage: ')}`", "## Description", "\n".join(rest))
        elif first.startswith("Example"):
            yield from ("## Examples", "\n".join(f"  {line}" for line in rest))
        elif first.startswith("  -"):
            rows = re.findall(r"(?m)^  (-\S+(?: [A-Z0-9]\S*)*) +(.*)", paragraph)
            yield from ("## Options", markdown_table(("Option", "Effect"), ((f"`{it}`", does) for it, does in rows)))
        else:
            yield "\n".join(lines)


def command_pages(bindir: Path, docs: Path, guides: list[Page]) -> Iterator[Page]:
    for words, summary, option, doc in COMMANDS:
        names = words.split()
        text = ask(bindir / names[0], option) or f"Usage: {names[0]} [OPTION...]\n`{option}` lists the options."
        parts = [*from_help(text), *([body(docs / f"{doc}.md")] if doc else []), "## See also",
                 ", ".join(f"`{guide.names[0]}`(7)" for guide in guides)]
        yield Page(names, 1, summary, "\n\n".join(parts))


def guide_page(name: str, markdown: str) -> Page:
    title, _, text = markdown.partition("\n")
    text = text.lstrip("\n")
    if not text.startswith("#"):
        text = f"## Description\n\n{text}"
    return Page([f"opaline-{name}"], 7, title.lstrip("# "), text)


def parameter_reference(bindir: Path) -> str:
    """Lists every parameter in Markdown, with a table for each framework."""
    frameworks: dict[str, dict[str, dict[str, str]]] = {}
    report = ask(bindir / "ompi_info", "--parsable", "--param", "all", "all")
    for framework, name, key, value in re.findall(r"(?m)^mca:(\w+):\w+:param:(\w+):(\w+)(?::name)?:(.*)$", report):
        frameworks.setdefault(framework, {}).setdefault(name, {})[key] = value

    def row(name: str, fields: dict[str, str]) -> tuple[str, str]:
        takes = f"One of {fields['choices'].replace(',', ', ')}" if "choices" in fields else f"Type {fields['type']}"
        default = f"`{fields['default']}`" if fields["default"] else "empty"
        synonym = f" Also `{fields['synonym']}`." if "synonym" in fields else ""
        return f"`{name}`", f"{fields['help']}. {takes}; default {default}; level {fields['level']}.{synonym}"

    parts = ["# The parameters of this installation",
             "Set one by `mpirun --mca NAME VALUE`, by the variable `OMPI_MCA_NAME` or in a file, as `mpirun`(1) says. "
             "Levels 1 to 3 are for users, 4 to 6 for tuners and 7 to 9 for developers. A number may end in k, m or g. "
             "`ompi_info --all` shows the values that hold."]
    for framework, parameters in sorted(frameworks.items()):
        parts += [f"## {framework}", markdown_table(("Name", "Meaning"), (row(*it) for it in parameters.items()))]
    return "\n\n".join(parts) + "\n"
