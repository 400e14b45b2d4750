"""Finds the layers, components and commands, and describes them to Autoconf and Automake. autogen.sh runs it.

LAYER/mca/FRAMEWORK/NAME/ is a component, LAYER/tools/NAME/ is a command, and any other C file is part of its layer's
library, unless COMMAND_FOLDERS gives it to commands. A directory with a build.am is built by that file alone. Each
configure.m4 becomes part of configure.
"""
from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

LIBRARIES = {"opal": "libopaline_pal", "orte": "libopaline_rte", "ompi": "libopaline_mpi", "oshmem": "liboshmem"}
WITHOUT_PARAMETERS = {"oshmem"}  # so commands need not load it
# Folders that only commands need. They are built into those, since every rank loads the libraries.
COMMAND_FOLDERS = {**{Path("orte", name): ["mpirun"] for name in ("iof", "hnp", "ft")},
                   Path("orte/diagnostics"): ["mpirun", "orted", "opaline_collector"]}
COMPONENT_UTILITIES = ("opal/mca/base/mca.h", "opal/util/report.h", "opal/util/system.h", "opal/util/text.h")
OUTPUT = Path("config/found")


@dataclass
class Layer:
    name: str
    sources: list[Path] = field(default_factory=list)
    components: dict[str, list[Path]] = field(default_factory=dict)
    commands: dict[str, list[Path]] = field(default_factory=dict)


def read_layer(name: str) -> Layer:
    layer = Layer(name)
    for path in sorted(Path(name).rglob("*.[ch]")):
        parts = path.parts
        if any((parent / "build.am").exists() for parent in path.parents[:-2]):
            continue
        if len(parts) > 4 and parts[1] == "mca" and "base" not in parts[2:4]:
            layer.components.setdefault(f"{parts[2]}_{parts[3]}", []).append(path)
        elif len(parts) > 3 and parts[1] == "tools":
            layer.commands.setdefault(parts[2], []).append(path)
        elif path.parent in COMMAND_FOLDERS:
            for command in COMMAND_FOLDERS[path.parent]:
                layer.commands.setdefault(command, []).append(path)
        else:
            layer.sources.append(path)
    return layer


def with_parameters(layers: list[Layer]) -> list[Layer]:
    """The layers that have frameworks. Each gets a table of them, and every command links them all."""
    return [layer for layer in layers if layer.name not in WITHOUT_PARAMETERS]


def find_all(layers: list[Layer], name: str) -> list[Path]:
    """The files of that name. In each layer the outer ones come first, since the inner may use what they define."""
    return [path for layer in layers for path in sorted(Path(layer.name).rglob(name), key=lambda p: (len(p.parts), p))]


def component_headers(layers: list[Layer]) -> list[Path]:
    """The frameworks' headers and the utilities that a component needs, with all that they include."""
    wanted = [path for layer in layers for path in Path(layer.name).glob("mca/*/*.h") if path.stem == path.parent.name]
    wanted += map(Path, COMPONENT_UTILITIES)
    found: set[Path] = set()
    while wanted:
        path = wanted.pop()
        if path not in found and any(path in layer.sources for layer in layers):
            found.add(path)
            wanted += map(Path, re.findall(r'(?m)^# *include "(.*)"', path.read_text()))
    return sorted(found)


def words(paths: Iterable[Path]) -> str:
    return " \\\n    ".join(map(str, paths))


def automake_component(layer: Layer, name: str) -> Iterator[str]:
    """configure chooses whether the component is part of its layer's library, a plug-in, or left out."""
    library, sources = LIBRARIES[layer.name], words(layer.components[name])
    yield f"if BUILTIN_{name}\n{library}_la_SOURCES += {sources}"
    yield f"{library}_la_LIBADD += $(mca_{name}_LIBS)\nendif"
    yield f"if PLUGIN_{name}\npkglib_LTLIBRARIES += mca_{name}.la\nmca_{name}_la_SOURCES = {sources}"
    yield f"mca_{name}_la_LDFLAGS = $(plugin_flags)"
    yield f"mca_{name}_la_LIBADD = $({layer.name}_libraries) $(mca_{name}_LIBS)\nendif"


def automake(layers: list[Layer]) -> Iterator[str]:
    yield f"top_libraries = $({with_parameters(layers)[-1].name}_libraries)"
    for layer in layers:
        table = [OUTPUT / f"{it.name}.c" for it in with_parameters([layer])]
        yield f"{LIBRARIES[layer.name]}_la_SOURCES = {words([*table, *layer.sources])}"

    chapters = [Path(f"ompi/bindings/c/generated_{path.stem}.c") for path in sorted(Path("config/api").glob("*.api"))]
    yield f"c_bindings = {words(chapters)}"
    inputs = [*Path("config/api").rglob("*.*"), *Path("config/generator").glob("*.py")]
    yield f"generator_inputs = {words(sorted(inputs))}"
    yield f"component_headers = {words(component_headers(layers))}"

    yield from (f"include {path}" for path in find_all(layers, "build.am"))
    for layer in layers:
        for name in layer.components:
            yield from automake_component(layer, name)
        for name, sources in layer.commands.items():
            yield f"bin_PROGRAMS += {name}\n{name}_SOURCES = {words([OUTPUT / 'layers.c', *sources])}"
            yield f"{name}_LDADD = $(top_libraries)\n{name}_LDFLAGS = $(program_flags)"


def autoconf(layers: list[Layer]) -> Iterator[str]:
    yield from (f"m4_include([{path}])" for path in find_all(layers, "configure.m4"))
    yield from (f"OPAL_COMPONENT([{name}])" for layer in layers for name in layer.components)


def layer_table(layer: Layer) -> Iterator[str]:
    code = "".join(path.read_text() for path in layer.sources)
    frameworks = re.findall(r"(?m)^MCA_FRAMEWORK\((\w+)", code)
    # A component that the library's own code defines, as ompi/win does for osc, is always built in.
    permanent = ["_".join(names) for names in re.findall(r"(?m)^MCA_COMPONENT\((\w+), (\w+)", code)]
    yield '#include "opal/mca/base/mca.h"\n'
    yield from (f"extern const mca_framework_t mca_{name}_framework;" for name in frameworks)
    yield from (f"extern const mca_component_t mca_{name}_component;" for name in [*layer.components, *permanent])
    yield "static const mca_framework_t *const frameworks[] = {"
    yield from (f"    &mca_{name}_framework," for name in frameworks)
    yield "    NULL};\nstatic const mca_component_t *const components[] = {"
    yield from (f"#if MCA_BUILTIN_{name}\n    &mca_{name}_component,\n#endif" for name in layer.components)
    yield from (f"    &mca_{name}_component," for name in permanent)
    yield f"    NULL}};\nOPAL_API const mca_layer_t {layer.name}_layer = {{frameworks, components}};"


def every_layer(layers: list[Layer]) -> Iterator[str]:
    yield '#include "opal/mca/base/mca.h"\n'
    yield from (f"extern const mca_layer_t {layer.name}_layer;" for layer in layers)
    yield f"const mca_layer_t *const mca_every_layer[] = {{{''.join(f'&{it.name}_layer, ' for it in layers)}NULL}};"


def write(name: str, lines: Iterable[str]) -> None:
    """Leaves an unchanged file alone, so that make does not run Automake and configure again."""
    path, text = OUTPUT / name, "\n".join(lines) + "\n"
    if not path.exists() or path.read_text() != text:
        path.write_text(text)


def main() -> None:
    layers = [read_layer(name) for name in LIBRARIES if Path(name).is_dir()]
    OUTPUT.mkdir(exist_ok=True)
    write("sources.am", automake(layers))
    write("components.m4", autoconf(layers))
    write("layers.c", every_layer(with_parameters(layers)))
    for layer in with_parameters(layers):
        write(f"{layer.name}.c", layer_table(layer))


if __name__ == "__main__":
    main()
