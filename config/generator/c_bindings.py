"""Generates the C bindings. Each has this shape:

    int PMPI_Name(PARAMETERS)
    {
        variables    an object for each handle, and a 64-bit number for each count that the call returns
        checks       look the handles up and check the arguments; a failure goes to done
        rc_ = the implementation(...);
        results      turn objects back into handles, and 64-bit numbers into the caller's type
    done:
        cleanups
        return MPI_SUCCESS, or the error after its handler has run
    }

The binding's own names end in an underscore, so that none clashes with a parameter: comm_ is the object of comm.
"""
from __future__ import annotations

from collections.abc import Iterator

from c_header import DISTINCT_HANDLES, STATUS_CONVERSIONS, conversions, signature
from description import Api, Function, Parameter, prefixed
from kinds import BUFFERS, HANDLES, NUMBERS, TOOL_TYPES, WITH_ERROR_HANDLERS
from text import c_bool, c_function, indented, when

# What each @CONDITION of the description is in C.
CONDITIONS = {
    "root": "ompi_is_root(comm_, root)",
    "leaf": "root >= 0",  # this rank sends to the root, or receives from it
    "member": "root != MPI_PROC_NULL",  # this rank takes part
    "sent": "sendbuf != MPI_IN_PLACE",
    "received": "recvbuf != MPI_IN_PLACE",
    "incoming": "ompi_indegree(comm_)",
    "outgoing": "ompi_outdegree(comm_)",
    "never": "false",
    "large": "true",
}
# The lengths of arrays that are not a parameter or a constant.
LENGTHS = {"peers": "comm_->peer_count", "members": "comm_->size",
           "incoming": "ompi_indegree(comm_)", "outgoing": "ompi_outdegree(comm_)"}
# For each kind of rank: the test that a valid one passes, its error class, and what else the message says it may be.
RANKS = {
    "dest": ("ompi_is_peer(comm_, {0}) || {0} == MPI_PROC_NULL", "MPI_ERR_RANK", " or MPI_PROC_NULL"),
    "source": ("ompi_is_peer(comm_, {0}) || {0} == MPI_ANY_SOURCE || {0} == MPI_PROC_NULL", "MPI_ERR_RANK",
               ", MPI_ANY_SOURCE or MPI_PROC_NULL"),
    "root": ("ompi_is_valid_root(comm_, {0})", "MPI_ERR_ROOT", ""),
}


def length_of(p: Parameter) -> str:
    return LENGTHS.get(p.length or "", p.length or "")


def error_owner(function: Function) -> Parameter | None:
    """The parameter whose error handler gets the call's errors."""
    return next((p for p in function.visible if p.kind in WITH_ERROR_HANDLERS and p.direction != "out"
                 and not p.is_array), None)


def is_valid_handle(p: Parameter, handle: str, found: str) -> str:
    """The test for a handle, given what its look-up has found."""
    test = f"({found} && {found}->committed)" if p.kind == "type" else found
    return test + when(p.nullable, f" || {handle} == {HANDLES[p.kind].null}")


class Binding:
    """Builds one function. A method for a kind of parameter adds its statements, and returns the argument to pass."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.parameters = function.visible
        self.owner = error_owner(function)

        # A call such as MPI_Session_init has no owner yet, and takes the handler for its errors as an argument.
        self.created = None if self.owner else next((p for p in self.parameters if p.kind in WITH_ERROR_HANDLERS), None)
        self.handler = next((p for p in self.parameters if p.kind == "errhandler" and self.created), None)

        self.is_unchecked = function.chapter == "tool"  # MPI_T checks its own arguments, and any output may be NULL.
        self.variables: list[str] = []
        self.checks: list[str] = []
        self.results: list[str] = []
        self.cleanups: list[str] = []

    def require(self, p: Parameter, valid: str, failure: str = "") -> None:
        """Adds a check. `failure` describes the error and yields its class, unless `valid` puts that in rc_ itself."""
        if "never" in p.conditions or self.is_unchecked:
            return
        guard = "".join(f"{CONDITIONS[name]} && " for name in p.conditions if name != "large")
        self.checks.append(f"if (OPAL_UNLIKELY({guard}!({valid}))) {{")
        if failure:
            self.checks.append(f"    rc_ = {failure};")
        self.checks += ["    goto done;", "}"]

    def require_pointer(self, p: Parameter) -> None:
        """An array may be NULL if it is empty, so it is checked only if the arguments give its length."""
        error = HANDLES[p.kind].error if p.kind == "request" else "MPI_ERR_ARG"
        failure = f'ompi_null_argument({error}, "{p.name}")'
        if not p.is_array:
            self.require(p, p.name, failure)
        elif p.length and not p.length.startswith("MPI_"):
            self.require(p, f"{p.name} || {length_of(p)} <= 0", failure)

    def allow_null_datatype(self, p: Parameter) -> None:
        """At the edge of a grid, programs send nothing to MPI_PROC_NULL with MPI_DATATYPE_NULL."""
        index = self.parameters.index(p)
        following = self.parameters[index + 1:]
        if not following or following[0].kind not in ("source", "dest"):
            return
        count, peer = self.parameters[index - 1].name, following[0].name
        self.checks += [
            f"if (OPAL_UNLIKELY(!{p.name}_) && {peer} == MPI_PROC_NULL && {p.name} == MPI_DATATYPE_NULL && !{count})",
            f"    {p.name}_ = ompi_predefined_type(MPI_BYTE);"]

    def look_up(self, p: Parameter, handle: str) -> str:
        early = self.function.attributes.get("early")
        if p.kind == "comm" and early is not None:
            return f"ompi_find_early_comm((uintptr_t){handle}, {c_bool(early == 'groups')})"
        return f"ompi_find((uintptr_t){handle}, {HANDLES[p.kind].tag})"

    def handle(self, p: Parameter) -> str:
        handle, name = HANDLES[p.kind], p.name
        self.variables.append(f"{handle.object_type} *{name}_ = NULL;")

        if p.direction != "in":
            self.require_pointer(p)
            if self.is_unchecked:
                self.results.append(f"if ({name})")
            self.results.append(f"*{name} = {name}_ ? ({handle.c_type})ompi_handle_of({name}_) : {handle.null};")

        if p.direction != "out":
            value = name if p.direction == "in" else f"*{name}"
            self.checks.append(f"{name}_ = {self.look_up(p, value)};")
            if p.kind == "type":
                self.allow_null_datatype(p)
            self.require(p, is_valid_handle(p, value, f"{name}_"),
                         f'ompi_bad_handle({handle.tag}, "{name}", -1, (uintptr_t){value})')

        if p.direction == "in":
            return f"{name}_"
        return f"{name} ? &{name}_ : NULL" if self.is_unchecked else f"&{name}_"

    def look_up_elements(self, p: Parameter, length: str) -> None:
        name, tag = p.name, HANDLES[p.kind].tag
        guard = " && ".join(CONDITIONS[condition] for condition in p.conditions) or "true"
        is_completion = p.kind == "request" and p.nullable
        start = f"ompi_find_most_requests({name}, {length}, {name}_)" if is_completion else "0"
        self.checks.append(f"for (int64_t i_ = {start}; {guard} && i_ < {length}; i_++) {{")
        loop_body = len(self.checks)

        if p.direction == "out":
            self.checks.append(f"{name}_[i_] = NULL;")
        else:
            self.checks.append(f"{name}_[i_] = ompi_find((uintptr_t){name}[i_], {tag});")
            element = Parameter(p.kind, name)  # It has no conditions, since the loop tests those.
            self.require(element, is_valid_handle(p, f"{name}[i_]", f"{name}_[i_]"),
                         f'ompi_bad_handle({tag}, "{name}", i_, (uintptr_t){name}[i_])')
        self.checks[loop_body:] = [*indented(self.checks[loop_body:]), "}"]

    def handle_array(self, p: Parameter) -> str:
        handle, name, length = HANDLES[p.kind], p.name, length_of(p)
        self.require_pointer(p)
        if self.is_unchecked:  # There the length is passed by address, and the call changes it.
            self.variables.append(f"int {name}_size_ = {length} ? *{length} : 0;")
            length = f"{name}_size_"

        self.variables.append(f"{handle.object_type} *{name}_room[OMPI_HANDLES_ON_STACK], **{name}_ = {name}_room;")
        self.checks += [f"if ({length} > OMPI_HANDLES_ON_STACK)",
                        f"    {name}_ = opal_realloc(NULL, (size_t){length}, sizeof({handle.object_type} *));"]
        self.cleanups += [f"if ({name}_ != {name}_room)", f"    free({name}_);"]
        self.look_up_elements(p, length)

        index = next((q.name for q in self.parameters if q.kind == "index" and q.direction == "out" and not q.is_array),
                     None)
        if p.direction == "inout" and index:  # A call such as MPI_Waitany frees only the element that it reports.
            self.results += [f"if (*{index} >= 0 && *{index} < {length} && !{name}_[*{index}])",
                             f"    {name}[*{index}] = {handle.null};"]
        elif p.direction != "in":
            unset = f"{name}[i_]" if p.direction == "out" else handle.null
            self.results += [f"for (int64_t i_ = 0; {when(self.is_unchecked, f'{name} && ')}i_ < {length}; i_++)",
                             f"    {name}[i_] = {name}_[i_] ? ({handle.c_type})ompi_handle_of({name}_[i_]) : {unset};"]
        return f"{name}_"

    def number_array(self, p: Parameter) -> str:
        self.require_pointer(p)
        if not p.two_widths:
            return p.name
        if error := NUMBERS[p.kind].negative_error:
            self.require(p, f'!(rc_ = ompi_check_counts(OMPI_COUNTS({p.name}), {length_of(p)}, {error}, "{p.name}"))')
        return f"OMPI_COUNTS({p.name})"

    def number_output(self, p: Parameter) -> str:
        name = p.name
        self.require_pointer(p)
        if not p.two_widths:
            return name

        self.variables.append(f"int64_t {name}_ = 0;")
        if p.direction == "inout":
            self.checks.append(f"{name}_ = *{name};")
        is_narrow = not self.function.large and NUMBERS[p.kind].small == "int"
        value = f"ompi_narrow({name}_)" if is_narrow else f"{name}_"
        self.results += ["if (rc_ == MPI_SUCCESS)", f"    *{name} = {value};"]
        return f"&{name}_"

    def number_input(self, p: Parameter) -> str:
        name = p.name
        if p.kind in RANKS:
            valid, error, others = RANKS[p.kind]
            self.require(p, valid.format(name), f'ompi_bad_rank({error}, "{name}", {name}, comm_, "{others}")')
        elif p.kind == "anytag":
            self.require(p, f"{name} >= 0 || {name} == MPI_ANY_TAG", f'ompi_negative(MPI_ERR_TAG, "{name}", {name})')
        elif error := NUMBERS[p.kind].negative_error:
            self.require(p, f"{name} >= 0", f'ompi_negative({error}, "{name}", {name})')
        return name

    def may_be_in_place(self, p: Parameter) -> str:
        if p.kind != "inplace":
            return "false"
        has_root = any(other.kind == "root" for other in self.parameters)
        return "!comm_->remote_group" + when(has_root, " && comm_->rank == root")

    def buffer(self, p: Parameter) -> str:
        """Checks a buffer against the count and the datatype that follow it, if they do."""
        described_by = self.function.amount_of(p)
        if not described_by or described_by[0].kind != "count":
            return p.name

        count, datatype = described_by
        amount = f"ompi_largest(OMPI_COUNTS({count.name}), {length_of(count)})" if count.is_array else count.name
        single_type = "NULL" if datatype.is_array else f"{datatype.name}_"
        fits = when(not count.is_array, f" && ompi_size_fits({amount}, {single_type})")

        # MPI_BOTTOM and MPI_IN_PLACE are the two lowest addresses, so one comparison passes any ordinary buffer.
        ordinary = f"((uintptr_t){p.name} > (uintptr_t)MPI_IN_PLACE{fits})"
        in_place = f"({p.name} == MPI_IN_PLACE && {self.may_be_in_place(p)})"
        bottom = f"(!{p.name} && ompi_may_be_bottom({amount}, {single_type}))"
        self.require(p, f"{ordinary} || {in_place} || {bottom}",
                     f'ompi_bad_buffer("{p.name}", {p.name}, {amount}, {single_type})')
        return p.name

    def other_argument(self, p: Parameter) -> str:
        """It is passed as it is."""
        if p.kind == "string":
            needs_pointer = not p.nullable
        elif p.kind == "status":
            needs_pointer = p.direction != "out"  # An output may be MPI_STATUS_IGNORE.
        else:
            needs_pointer = p.kind in ("pointer", "attribute", *TOOL_TYPES) and p.direction != "in"

        if needs_pointer:
            self.require_pointer(p)
        return p.name

    def argument(self, p: Parameter) -> str:
        if p.kind in HANDLES:
            return self.handle_array(p) if p.is_array else self.handle(p)
        if p.kind in NUMBERS and p.is_array:
            return self.number_array(p)
        if p.kind in NUMBERS:
            return self.number_input(p) if p.direction == "in" else self.number_output(p)
        if p.kind in BUFFERS:
            return self.buffer(p)
        if p.callback:
            return f"(ompi_callback_t){{(void (*)(void)){p.name}, &ompi_native_abi, {c_bool(self.function.large)}}}"
        return self.other_argument(p)

    def check_order(self, p: Parameter) -> int:
        """A check must come after those of the arguments on which it relies."""
        if p in (self.owner, self.handler):
            return 0
        if p.kind == "root":
            return 1
        if p.kind in BUFFERS:
            return 4
        return 3 if p.is_array else 2

    @staticmethod
    def absent_argument(p: Parameter) -> str:
        """What the form without _c passes for a parameter that only the _c form has."""
        if p.direction == "in":
            return "0"
        return "NULL" if p.is_array else "&(int64_t){0}"

    def call(self) -> str:
        function = self.function
        converted = {p: self.argument(p) for p in sorted(self.parameters, key=self.check_order)}
        arguments = [converted.get(p) or self.absent_argument(p) for p in function.parameters if not p.added]

        if extra := function.attributes.get("with"):
            arguments.append({"large": c_bool(function.large), "abi": "&ompi_native_abi"}.get(extra, extra))
        if function.form == "blocking":
            arguments.append("NULL")
        elif function.form:
            arguments.append(f"&(ompi_deferred_t){{&request_, {c_bool(function.form == 'persistent')}}}")
        return f"{function.entry}({', '.join(arguments)})"

    def owner_object(self) -> str:
        owner = f"{self.owner.name}_" if self.owner else "NULL"
        if self.function.chapter != "file":
            return owner
        return f"ompi_file_owner({owner if self.owner and self.owner.kind == 'file' else 'NULL'})"

    def raise_error(self) -> str:
        """The expression that calls the error handler. The error context that is set first, on the left, counts."""
        if "quiet" in self.function.attributes:
            return "rc_"

        expression = f'ompi_raise({self.owner_object()}, rc_, "{self.function.title}")'
        if not self.owner:
            groups = [p for p in self.parameters if p.kind == "group" and p.direction == "in"]
            for group in reversed(groups):
                expression = f"(ompi_set_error_context_to_session_of((uintptr_t){group.name}), {expression})"
        if self.handler and self.created:
            created = HANDLES[self.created.kind]
            set_context = f"ompi_set_error_context_handler({self.handler.name}_, {created.tag}, {created.null})"
            expression = f"({set_context}, {expression})"
        return expression

    def unsupported_body(self) -> list[str]:
        comm = "NULL"
        if self.owner and self.owner.kind == "comm" and self.owner.direction == "in":
            comm = f"ompi_find((uintptr_t){self.owner.name}, OMPI_KIND_COMM)"
        quiet = c_bool("quiet" in self.function.attributes)
        return [*(f"(void){p.name};" for p in self.parameters),
                f'return ompi_unsupported({comm}, "{self.function.title}", {quiet});']

    def body(self) -> list[str]:
        if "unsupported" in self.function.attributes:
            return self.unsupported_body()

        call = self.call()
        if "returns" in self.function.attributes:
            return [f"return {call};"]

        label = ["done:"] if any("goto" in line for line in self.checks) else []
        return ["int rc_;", *self.variables, *self.checks, f"rc_ = {call};", *self.results, *label, *self.cleanups,
                f"return OPAL_LIKELY(rc_ == MPI_SUCCESS) ? MPI_SUCCESS : {self.raise_error()};"]


def definition(head: str, name: str, body: list[str]) -> Iterator[str]:
    yield ""
    yield from c_function(head, body)
    yield f"OMPI_WEAK_ALIAS({prefixed('MPI_', name)});"


def handle_conversions() -> Iterator[str]:
    """A handle's C type is a pointer, but its value is a 32-bit number, so each conversion is a cast."""
    for handle in DISTINCT_HANDLES:
        for name, result, argument in conversions(handle):
            yield from definition(f"{result} PMPI_{name}({argument} handle)", name,
                                  [f"return ({result})(intptr_t)handle;"])


def status_conversions() -> Iterator[str]:
    """A status is laid out alike in all languages."""
    for name, parameters in STATUS_CONVERSIONS.items():
        yield from definition(f"int PMPI_{name}({parameters})", name, [
            "if (!from || !to)",
            f'    return ompi_raise(NULL, ompi_null_argument(MPI_ERR_ARG, "a status"), "MPI_{name}");',
            "memcpy(to, from, sizeof(MPI_Status));",
            "return MPI_SUCCESS;"])


def chapter_c(api: Api, chapter: str) -> Iterator[str]:
    yield f"/* Generated from config/api/{chapter}.api. */"
    yield '#include "ompi/bindings/c/native.h"'
    for function in api.functions:
        if function.chapter == chapter:
            yield from definition(signature(function, "PMPI_"), function.name, Binding(function).body())

    if chapter == "environment":
        yield from handle_conversions()
        yield from status_conversions()
