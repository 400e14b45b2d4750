"""Generates ompi_calls, the table through which the bindings call, and the wrappers that the diagnostics put in it.

A wrapper describes its call in an ompi_call_t (ompi/diagnostics/call.h), and shows that to the diagnostics before and
after it calls the implementation.
"""
from __future__ import annotations

from collections.abc import Iterator

from description import Api, Function, Parameter
from internal_header import internal_parameters
from kinds import BUFFERS, OBJECTS
from text import c_parameters

# The ompi_call_kind_t of each role of the description.
CALL_KINDS = {
    "": "OMPI_CALL_OTHER",
    "message": "OMPI_CALL_MESSAGE",
    "collective": "OMPI_CALL_COLLECTIVE",
    "neighbors": "OMPI_CALL_NEIGHBOURS",
    "constructor": "OMPI_CALL_CONSTRUCTOR",
    "access": "OMPI_CALL_ACCESS",
    "synchronize": "OMPI_CALL_SYNCHRONISE",
    "expose": "OMPI_CALL_EXPOSE",
    "start": "OMPI_CALL_START",
    "complete": "OMPI_CALL_COMPLETE",
    "end": "OMPI_CALL_END",
}
BUFFER_USES = {"in": "OMPI_READ", "out": "OMPI_WRITTEN", "inout": "OMPI_READ | OMPI_WRITTEN"}
# The outputs by which a completion call says which requests it reports on, and their fields in ompi_call_t.
COMPLETION_FIELDS = {"flag": "flag", "indx": "index", "outcount": "outcount", "array_of_indices": "indices"}
# The arguments of a topology's constructor that ompi_topology_arguments_t holds.
TOPOLOGY_FIELDS = ("ndims", "nnodes", "indegree", "outdegree", "reorder", "dims", "periods", "remain_dims", "indx",
                   "edges", "sources", "destinations")
# The arguments of a call for a window, and their fields in ompi_window_call_t.
WINDOW_FIELDS = {"rank": "rank", "target_rank": "rank", "target_disp": "disp", "target_count": "count",
                 "target_datatype": "type", "datatype": "type", "assert": "assertions", "flag": "flag", "base": "base"}


class Wrapper:
    """Builds the wrapper of one function."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.parameters = [p for p in function.parameters if not p.added]
        self.names = {p.name for p in self.parameters}

    def find(self, kind: str, *directions: str) -> Parameter | None:
        return next((p for p in self.parameters if p.kind == kind and p.direction in directions), None)

    def peer_of(self, buffer: Parameter) -> str:
        """The rank with which the buffer's data is exchanged, or MPI_ANY_SOURCE if there is no single one."""
        if buffer.direction == "inout" and "source" in self.names:  # MPI_Sendrecv_replace has two
            return "dest == MPI_PROC_NULL && source != MPI_PROC_NULL ? MPI_ANY_SOURCE : dest"
        candidates = ("target_rank", "source" if buffer.direction == "out" else "dest")
        return next((name for name in candidates if name in self.names), "MPI_ANY_SOURCE")

    @staticmethod
    def blocks_of(counts: Parameter, after_counts: Parameter, datatype: Parameter) -> str:
        """The counts, displacements and types of a buffer that has a block for each peer."""
        if after_counts == datatype:
            displacements = "{0}"
        elif after_counts.two_widths:
            displacements = after_counts.name
        else:
            displacements = f"OMPI_COUNTS({after_counts.name})"
        return f"{{{counts.name}, {displacements}, {datatype.name if datatype.is_array else 'NULL'}}}"

    def buffer_argument(self, buffer: Parameter) -> str | None:
        """Describes a buffer by the counts, displacements and types that follow it, or is None if there are none."""
        described_by = self.function.amount_of(buffer)
        if not described_by:
            return None

        count, datatype = described_by
        if count == datatype:  # An atomic operation has one element, and no count.
            amount = "1"
        elif count.is_array:
            amount = "0"
        else:
            amount = count.name

        single_type = "NULL" if datatype.is_array else datatype.name
        fields = [BUFFER_USES[buffer.direction], f"{{(void *){buffer.name}, {amount}, {single_type}}}"]
        if count.is_array:
            fields.append(self.blocks_of(count, self.parameters[self.parameters.index(count) + 1], datatype))
        return f"{{{', '.join(fields)}, .peer = {self.peer_of(buffer)}}}"

    def buffer_arguments(self) -> list[str]:
        if self.function.role == "expose":
            return ["{.data = {base, size, NULL}}"]
        if self.function.chapter == "datatype":
            return []
        buffers = (self.buffer_argument(p) for p in self.parameters if p.kind in BUFFERS)
        return [buffer for buffer in buffers if buffer]

    def collective_fields(self) -> Iterator[str]:
        has_displacements = any(p.is_array and p.kind in ("displacement", "aint") for p in self.parameters)
        yield f".collective = OMPI_{self.function.attributes['collective'].upper()}"
        yield f".has_displacements = {int(has_displacements)}, .new_request = later ? later->request : NULL"

    def object_fields(self) -> Iterator[str]:
        created = next((p for p in self.parameters if p.kind in OBJECTS and p.direction == "out" and not p.is_array),
                       None)
        parameters = {"comm": self.find("comm", "in"), "op": self.find("op", "in"), "root": self.find("root", "in"),
                      "window": self.find("win", "in"), "new_request": self.find("request", "out"), "created": created}
        for field, parameter in parameters.items():
            if parameter:
                yield f".{field} = {parameter.name}"

        if "frees" in self.function.attributes:
            freed = self.parameters[0]
            yield f".freed = {freed.name}"
            if freed.kind == "win":
                yield f".window = *{freed.name}"

    def window_field(self) -> str:
        """An atomic operation has one element, and a call with no rank is for all members."""
        fields = {"action": f"OMPI_WINDOW_{self.function.attributes['window'].upper()}",
                  "rank": "MPI_ANY_SOURCE", "count": "1"}
        fields.update((field, name) for name, field in WINDOW_FIELDS.items() if name in self.names)
        return f".window_call = &(ompi_window_call_t){{{', '.join(f'.{k} = {v}' for k, v in fields.items())}}}"

    def request_fields(self, requests: Parameter) -> Iterator[str]:
        by_value = requests.direction == "in" and not requests.is_array
        yield f".requests = (ompi_request_t **){'&' if by_value else ''}{requests.name}"
        yield f".request_count = {requests.length if requests.is_array else 1}"
        yield from (f".{field} = {name}" for name, field in COMPLETION_FIELDS.items() if name in self.names)

    def topology_field(self) -> str:
        fields = [f".{name} = {name}" for name in TOPOLOGY_FIELDS if name in self.names]
        if "indegree" in self.names:
            fields.append(".is_adjacent = true")
        return f".topology = &(ompi_topology_arguments_t){{{', '.join(fields)}}}"

    def fields(self) -> Iterator[str]:
        function = self.function
        yield f'.name = "{function.title}", .kind = {CALL_KINDS[function.role]}'
        if function.is_persistent:
            yield ".persistent = true"
        if "ready" in function.attributes:
            yield ".is_ready_send = true"
        if function.chapter == "topology" and function.role == "constructor":
            yield self.topology_field()
        if function.form:
            yield from self.collective_fields()
        yield from self.object_fields()
        if "window" in function.attributes:
            yield self.window_field()

        if buffers := self.buffer_arguments():
            yield f".buffer_count = {len(buffers)}, .buffers = {{{', '.join(buffers)}}}"
        requests = self.find("request", "in", "inout")
        if requests and function.role in ("start", "complete"):
            yield from self.request_fields(requests)
        elif "flag" in self.names and self.find("logical", "out"):
            yield ".flag = flag"
        if status := self.find("status", "out"):
            yield f".has_statuses = true, .statuses = {status.name}"

    def arguments(self) -> Iterator[str]:
        """The wrapper's own, but for the status: the diagnostics may supply one where the program ignores it."""
        status = self.find("status", "out")
        for declaration in internal_parameters(self.function):
            name = declaration.replace("*", " ").partition("[")[0].split()[-1]
            yield "call_.statuses" if status and name == status.name else name

    def definition(self) -> Iterator[str]:
        function = self.function
        yield f"\nstatic int intercept_{function.name}({c_parameters(internal_parameters(function))})\n{{"
        if not function.is_intercepted:
            yield f'    ompi_check_local_call("{function.title}");'
            yield f"    return {function.call}({', '.join(self.arguments())});\n}}"
            return

        yield "    ompi_call_t call_ = {\n        " + ",\n        ".join(self.fields()) + "};"
        yield "    ompi_call_enter(&call_);"
        yield "    if (call_.invalid.length)"
        yield "        ompi_call_report_invalid(&call_);"
        yield f"    return ompi_call_leave(&call_, {function.call}({', '.join(self.arguments())}));"
        yield "}"


def call_table_c(api: Api) -> Iterator[str]:
    functions = [function for function in api.functions if function.is_in_table and not function.large]
    yield "/* Generated from config/api. */"
    yield '#include "ompi/diagnostics/call.h"\n#include "ompi/mca/pml/pml.h"\n#include "ompi/runtime/runtime.h"\n'
    yield '#pragma GCC diagnostic ignored "-Wmissing-field-initializers"\n'

    # An implementation such as ompi_pml.send is known only once the components are chosen.
    yield "ompi_calls_t ompi_calls = {"
    yield from (f"    .{function.name} = {function.call}," for function in functions if function.call.isidentifier())
    yield "};"

    for function in functions:
        yield from Wrapper(function).definition()

    yield "\nvoid ompi_calls_fill(bool intercepted)\n{"
    yield from (f"    ompi_calls.{function.name} = {function.call};" for function in functions
                if not function.call.isidentifier())
    yield "    if (!intercepted)\n        return;"
    yield from (f"    ompi_calls.{function.name} = intercept_{function.name};" for function in functions)
    yield "}"
