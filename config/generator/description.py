"""Reads the description of the API. ../api/README.md gives the format."""
from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from kinds import BUFFERS, HANDLES, NUMBERS, TOOL_TYPES, VERBATIM

PARAMETER = re.compile(r"(?:(out|inout) )?(\w+)(\?)?(?: (\w+))?(?:\[(\w*)\])?((?: @\w+)*)")
ATTRIBUTES = {"call", "with", "collective", "returns", "quiet", "unsupported", "variadic", "deprecated"}


@dataclass(frozen=True)
class Parameter:
    kind: str
    name: str
    direction: str = "in"
    nullable: bool = False
    length: str | None = None
    conditions: tuple[str, ...] = ()
    callback: bool = False
    two_widths: bool = False
    added: bool = False  # by a collective's nonblocking or persistent form

    @property
    def is_array(self) -> bool:
        return self.length is not None and self.kind != "string"


def prefixed(prefix: str, name: str) -> str:
    """MPI_ and Send make MPI_Send. An extension's name starts with X_, and makes MPIX_Comm_revoke."""
    extension = name.upper().startswith("X_") and prefix.upper().endswith("MPI_")
    return (prefix[:-1] if extension else prefix) + name


@dataclass(frozen=True)
class Function:
    name: str  # without MPI_
    chapter: str
    parameters: tuple[Parameter, ...]
    attributes: dict[str, str] = field(default_factory=dict)
    call: str = ""
    large: bool = False
    form: str = ""  # of a collective: blocking, nonblocking or persistent

    @property
    def title(self) -> str:
        return prefixed("MPI_", self.name)

    @property
    def visible(self) -> list[Parameter]:
        """The parameters that this width has."""
        return [p for p in self.parameters if self.large or "large" not in p.conditions]

    @property
    def watched(self) -> bool:
        """Whether the tools see it: it may make progress, use a buffer, or create or free an object."""
        if self.chapter in ("tool", "removed") or self.attributes.keys() & {"unsupported", "returns", "quiet"}:
            return False
        objects = ("comm", "anytype", "op", "group", "info", "win", "file")
        return self.chapter in ("message", "collective", "window", "file", "dynamic", "partitioned") or \
            self.name in ("Finalize", "Session_finalize") or bool(self.form) or \
            any(p.kind == "request" or (p.kind in objects and p.direction != "in") for p in self.parameters)

    @property
    def entry(self) -> str:
        """What a binding calls."""
        return f"ompi_calls.{self.name[:-2] if self.large else self.name}" if self.watched else self.call


@dataclass
class Api:
    functions: list[Function]
    constants: list[tuple[str, str, str]]  # C type, name, value
    callbacks: dict[str, str]


def entries(path: Path) -> Iterator[str]:
    text = re.sub(r"(?m)^#.*$", "", path.read_text())
    return (entry for entry in re.sub(r"\n +", " ", text).splitlines() if entry)


def read_parameter(text: str, callbacks: dict[str, str]) -> Parameter:
    match = PARAMETER.fullmatch(text)
    if not match:
        raise ValueError(f"cannot read the parameter '{text}'")
    direction, kind, nullable, name, length, conditions = match.groups()
    if kind not in {*HANDLES, *NUMBERS, *BUFFERS, *VERBATIM, *TOOL_TYPES, *callbacks, "string", "status"}:
        raise ValueError(f"there is no kind '{kind}'")
    two_widths = NUMBERS[kind].has_two_widths if kind in NUMBERS else f"{kind}_c" in callbacks
    return Parameter(kind, name or kind, direction or "in", bool(nullable), length,
                     tuple(conditions.replace("@", "").split()), kind in callbacks, two_widths)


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
    name, parameters, rest = match.groups()
    attributes = {key: value for key, _, value in (word.partition("=") for word in rest.split())}
    if unknown := attributes.keys() - ATTRIBUTES:
        raise ValueError(f"there is no attribute '{min(unknown)}'")
    function = Function(name, chapter, tuple(read_parameter(p, callbacks) for p in parameters.split(", ") if p),
                        attributes, attributes.get("call", f"ompi_{name.lower()}"))
    for form in forms_of(function):
        yield form
        if any(p.two_widths for p in form.parameters):
            yield replace(form, name=f"{form.name}_c", large=True)


def read_api(directory: Path) -> Api:
    callbacks = (entry.partition(" ") for entry in entries(directory / "callbacks.def"))
    api = Api([], [], {name: rest for name, _, rest in callbacks})
    c_type = ""
    for entry in entries(directory / "constants.def"):
        if entry.startswith("["):
            c_type = entry.strip("[]")
        else:
            api.constants += [(c_type, name, value) for name, _, value in (w.partition("=") for w in entry.split())]
    for path in sorted(directory.glob("*.api")):
        for entry in entries(path):
            try:
                api.functions += read_functions(entry, path.stem, api.callbacks)
            except ValueError as error:
                raise SystemExit(f"{path}: {entry.partition('(')[0]}: {error}") from error
    return api
