"""Reads config/api/shmem, whose files describe their own formats, and expands each family into its functions."""
from __future__ import annotations

import re
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path


@dataclass(frozen=True)
class Element:
    """A type, or a size, whose C type is void."""
    name: str = ""
    c_type: str = "void"
    size: str = "0"
    datatype: str = "BYTE"
    same_as: str = ""

    @property
    def is_typed(self) -> bool:
        return self.c_type != "void"


@dataclass(frozen=True)
class Function:
    chapter: str
    result: str
    name: str
    parameters: tuple[str, ...]
    body: tuple[str, ...]
    element: Element
    noreturn: bool
    generic: str  # the generic name that leads here, if any
    selector: int  # the parameter that a generic call goes by, not counting a context
    default_context: bool  # it has a shmem_ctx_ form, or at least a body that may name `ctx`
    family: str  # its name without a type, a size or a context

    @property
    def arguments(self) -> str:
        return ", ".join(re.split(r"[ *]", parameter)[-1] for parameter in self.parameters)

    def prototype(self, name: str) -> str:
        return f"{self.result}{name}({', '.join(self.parameters)})"


def lines_of(path: Path) -> list[str]:
    return [line for line in path.read_text().splitlines() if line.strip() and not line.startswith("#")]


def read_lists(path: Path) -> dict[str, list[Element]]:
    lists: dict[str, list[Element]] = {}
    for line in lines_of(path):
        kind, name, *words = line.split()
        if kind == "type":
            c_type, *rest = (field.strip() for field in line.split("|")[1:])
            lists[name] = [Element(name, c_type, f"sizeof({c_type})", *rest)]
        elif kind == "size":
            lists[name] = [Element(name, size=words[0])]
        else:
            lists[name] = [element for word in words for element in lists[word]]
    return lists


def expand(chapter: str, heading: str, body: list[str], lists: dict[str, list[Element]]) -> list[Function]:
    found = re.fullmatch(r"(.*[ *])([\w<>]+)\((.*)\)(?: : (.*))?", heading)
    if not found:
        raise ValueError(f"not a prototype: {heading}")
    result, name, parameters = found[1], found[2], found[3].split(", ")
    traits = {words[0]: words[1:] for words in map(str.split, (found[4] or "").split(";")) if words}
    if set(traits) - {"for", "each", "context", "generic", "noreturn"}:
        raise ValueError(f"an unknown trait: {heading}")
    elements = [element for word in traits.get("for", []) for element in lists[word]] or [Element()]
    selector = next((index for index, parameter in enumerate(parameters) if "TYPE" in parameter), 0)
    names = {element.name for element in elements if element.name}
    functions = []
    for word, element in product(traits.get("each", [""]), elements):
        def fill(text: str) -> str:
            text = text.replace("<op>", word).replace("<OP>", word.upper()).replace("<N>", size_name)
            return re.sub(r"\bTYPE\b", element.c_type, text.replace("<T_>", type_name))

        type_name, size_name = (element.name + "_", "") if element.is_typed else ("", element.name)
        is_generic = "generic" in traits and not size_name and element.same_as not in names
        generic = fill(name.replace("<T_>", "")) if is_generic else ""
        family = fill(name.replace("<T_>", "").replace("<N>", ""))
        function = Function(chapter, fill(result), fill(name), tuple(map(fill, parameters)), tuple(map(fill, body)),
                            element, "noreturn" in traits, generic, selector, "shmem_ctx_t" not in found[3], family)
        functions.append(function)
        if "context" in traits:
            others = [parameter for parameter in function.parameters if parameter != "void"]
            functions.append(replace(function, name=function.name.replace("shmem_", "shmem_ctx_", 1),
                                     parameters=("shmem_ctx_t ctx", *others), default_context=False))
    return functions


def read_functions(directory: Path) -> list[Function]:
    lists = read_lists(directory / "types.def")
    entries: list[tuple[str, str, list[str]]] = []
    chapter = ""
    for line in lines_of(directory / "functions.def"):
        if line.startswith("["):
            chapter = line.strip("[]")
        elif line.startswith(" "):
            entries[-1][2].append(line)
        else:
            entries.append((chapter, line, []))
    return [function for entry in entries for function in expand(*entry, lists)]
