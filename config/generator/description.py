"""Reads the description of the API. ../api/README.md gives the format."""
from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from kinds import BUFFERS, HANDLES, NUMBERS, OBJECTS, TOOL_TYPES, VERBATIM

# [out|inout] KIND[?] [NAME][[LENGTH]] [@CONDITION...]
PARAMETER = re.compile(r"(?:(out|inout) )?(\w+)(\?)?(?: (\w+))?(?:\[(\w*)\])?((?: @\w+)*)")
ATTRIBUTES = {"call", "with", "collective", "returns", "quiet", "unsupported", "variadic", "deprecated",
              "early", "role", "window", "persistent", "frees", "ready"}
ROLES = {"neighbors", "constructor", "access", "synchronize", "expose", "start", "complete", "end"}
COMMUNICATING_CHAPTERS = ("message", "collective", "window", "file", "dynamic", "partitioned")
LOCAL_CHAPTERS = ("communicator", "datatype", "topology")


@dataclass(frozen=True)
class Parameter:
    kind: str
    name: str
    direction: str = "in"
    nullable: bool = False
    length: str | None = None  # None if it has no brackets, and empty if they are
    conditions: tuple[str, ...] = ()
    callback: bool = False
    two_widths: bool = False  # its type is wider in the _c form
    added: bool = False  # by a collective's nonblocking or persistent form

    @property
    def is_array(self) -> bool:
        return self.length is not None and self.kind != "string"


def prefixed(prefix: str, name: str) -> str:
    """MPI_ and Send make MPI_Send. An extension's name starts with X_, and makes MPIX_Comm_revoke."""
    is_extension = name.upper().startswith("X_") and prefix.upper().endswith("MPI_")
    return (prefix[:-1] if is_extension else prefix) + name


@dataclass(frozen=True)
class Function:
    """One function of mpi.h. An entry of the description gives up to six: three forms, each in two widths."""
    name: str  # without MPI_
    chapter: str
    parameters: tuple[Parameter, ...]
    attributes: dict[str, str] = field(default_factory=dict)
    call: str = ""  # the implementation
    large: bool = False  # it is the _c form
    form: str = ""  # of a collective: blocking, nonblocking or persistent

    @property
    def title(self) -> str:
        return prefixed("MPI_", self.name)

    @property
    def visible(self) -> list[Parameter]:
        """The parameters that this width has."""
        return [p for p in self.parameters if self.large or "large" not in p.conditions]

    def amount_of(self, buffer: Parameter) -> tuple[Parameter, Parameter] | None:
        """The count and the datatype that follow a buffer. For an atomic operation, both are its datatype."""
        following = [p for p in self.visible[self.visible.index(buffer):] if p.kind not in BUFFERS]
        datatype = next((p for p in following if p.kind == "type"), None)
        if buffer.kind not in BUFFERS or not datatype or following[0].kind not in ("count", "type"):
            return None
        return following[0], datatype

    @property
    def role(self) -> str:
        """What the call does, for the diagnostics. It is empty if they need not know."""
        if "role" in self.attributes:
            return self.attributes["role"]
        if self.form:
            return "collective"
        return "message" if self.chapter == "message" else ""

    @property
    def is_persistent(self) -> bool:
        return self.form == "persistent" or "persistent" in self.attributes

    @property
    def is_intercepted(self) -> bool:
        """Whether the diagnostics see it: it may make progress, use a buffer, or create or free an object."""
        if self.chapter in ("tool", "removed") or self.attributes.keys() & {"unsupported", "returns", "quiet"}:
            return False
        if self.role or "window" in self.attributes or self.chapter in COMMUNICATING_CHAPTERS:
            return True
        return any(p.kind == "request" or (p.kind in OBJECTS and p.direction != "in") for p in self.parameters)

    @property
    def is_in_table(self) -> bool:
        """Whether bindings call it through ompi_calls. Of a local call on an object, only the thread is checked."""
        is_local = self.chapter in LOCAL_CHAPTERS and any(p.kind in HANDLES for p in self.parameters)
        return self.is_intercepted or (is_local and "unsupported" not in self.attributes)

    @property
    def entry(self) -> str:
        """What a binding calls."""
        if not self.is_in_table:
            return self.call
        return f"ompi_calls.{self.name.removesuffix('_c') if self.large else self.name}"


@dataclass
class Api:
    functions: list[Function]
    constants: list[tuple[str, str, str]]  # C type, name, value
    callbacks: dict[str, str]  # from the name of a type to the rest of its line


def entries(path: Path) -> Iterator[str]:
    """The lines of a file without its comments, each joined with the indented lines that continue it."""
    text = re.sub(r"(?m)^#.*$", "", path.read_text())
    return (entry for entry in re.sub(r"\n +", " ", text).splitlines() if entry)


def read_assignments(text: str) -> dict[str, str]:
    """Reads words of the form NAME or NAME=VALUE."""
    return {name: value for name, _, value in (word.partition("=") for word in text.split())}


def read_parameter(text: str, callbacks: dict[str, str]) -> Parameter:
    match = PARAMETER.fullmatch(text)
    if not match:
        raise ValueError(f"cannot read the parameter '{text}'")
    direction, kind, nullable, name, length, conditions = match.groups()
    if kind not in {*HANDLES, *NUMBERS, *BUFFERS, *VERBATIM, *TOOL_TYPES, *callbacks, "string", "status"}:
        raise ValueError(f"there is no kind '{kind}'")

    two_widths = NUMBERS[kind].has_two_widths if kind in NUMBERS else f"{kind}_c" in callbacks
    return Parameter(kind=kind, name=name or kind, direction=direction or "in", nullable=bool(nullable), length=length,
                     conditions=tuple(conditions.replace("@", "").split()), callback=kind in callbacks,
                     two_widths=two_widths)


def read_attributes(text: str) -> dict[str, str]:
    attributes = read_assignments(text)
    if unknown := attributes.keys() - ATTRIBUTES:
        raise ValueError(f"there is no attribute '{min(unknown)}'")
    if "role" in attributes and attributes["role"] not in ROLES:
        raise ValueError(f"there is no role '{attributes['role']}'")
    if attributes.get("collective") == "":
        raise ValueError("collective needs the name of an operation, as in collective=bcast")
    return attributes


def forms_of(function: Function) -> Iterator[Function]:
    if "collective" not in function.attributes:
        yield function
        return

    request = Parameter("request", "request", "out", added=True)
    info = Parameter("info", "info", nullable=True, added=True)
    yield replace(function, form="blocking")
    yield replace(function, form="nonblocking", name=f"I{function.name.lower()}",
                  parameters=(*function.parameters, request))
    yield replace(function, form="persistent", name=f"{function.name}_init",
                  parameters=(*function.parameters, info, request))


def read_functions(entry: str, chapter: str, callbacks: dict[str, str]) -> Iterator[Function]:
    match = re.fullmatch(r"(\w+)\((.*)\)(.*)", entry)
    if not match:
        raise ValueError("expected NAME(PARAMETERS) ATTRIBUTES")

    name = match[1]
    parameters = tuple(read_parameter(text, callbacks) for text in match[2].split(", ") if text)
    attributes = read_attributes(match[3])
    function = Function(name, chapter, parameters, attributes, call=attributes.get("call", f"ompi_{name.lower()}"))

    for form in forms_of(function):
        yield form
        if any(p.two_widths for p in form.parameters):
            yield replace(form, name=f"{form.name}_c", large=True)


def read_constants(path: Path) -> Iterator[tuple[str, str, str]]:
    """A line such as [MPI_Comm] gives the C type of the constants that follow it."""
    c_type = ""
    for entry in entries(path):
        if entry.startswith("["):
            c_type = entry.strip("[]")
        else:
            yield from ((c_type, name, value) for name, value in read_assignments(entry).items())


def read_api(directory: Path) -> Api:
    callbacks = {name: rest for name, _, rest in (line.partition(" ") for line in entries(directory / "callbacks.def"))}
    api = Api(functions=[], constants=list(read_constants(directory / "constants.def")), callbacks=callbacks)

    for path in sorted(directory.glob("*.api")):
        for entry in entries(path):
            try:
                api.functions += read_functions(entry, path.stem, callbacks)
            except ValueError as error:
                raise SystemExit(f"{path}: {entry.partition('(')[0]}: {error}") from error
    return api
