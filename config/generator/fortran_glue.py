"""Generates the C functions that Fortran calls. Each converts its arguments, and calls the C binding.

The text is the same for every ABI: ompi/bindings/fortran/dialect.h supplies what differs.
"""
from __future__ import annotations

import re
from collections.abc import Iterator

from c_header import DISTINCT_HANDLES, signature
from description import Api, Function, Parameter, prefixed
from fortran_forms import (WITH_C_POINTER, binding_label, f08_functions, f08_suffix, has_ierror, has_request,
                           integer_type, is_asynchronous, is_bind_c, is_choice, is_from_mpi1, mpif_functions,
                           parameters)
from kinds import HANDLES, LONG_STRING, NUMBERS, WITH_ERROR_HANDLERS
from text import c_bool, c_function, c_parameters, when

STRINGS = ("string", "strings", "string_lists")
# These are written by hand in ompi/bindings/fortran, and take the arguments of the Fortran call.
BY_HAND = ("Comm_spawn", "Comm_spawn_multiple", "Grequest_start", "Info_get", "Info_get_string", "Register_datarep",
           "Session_get_nth_pset")
KEEP_LEADING_BLANKS = ("Add_error_string", "Comm_set_name", "Type_set_name", "Win_set_name")
# These use only the first element of a buffer, so the gaps of an array section do not matter to them.
ADDRESS_ONLY = ("Get_address", "Free_mem", "Win_detach", "Fetch_and_op", "Compare_and_swap")


def declare(function: Function, p: Parameter) -> str:
    if p.callback:
        return f"ompi_f_procedure_t *{p.name}"
    if is_choice(p):
        return f"void *{p.name}"
    if p.kind in STRINGS:
        return f"char *{p.name}"
    return f"{integer_type(function, p)} *{p.name}"


def section_use(function: Function, p: Parameter) -> str:
    """How the call uses a buffer, as an ompi_f_use_t."""
    if function.chapter == "partitioned" or (is_asynchronous(function) and not has_request(function)):
        return "OMPI_F_LASTING"
    if p.direction == "in" and p.kind != "region":
        return "OMPI_F_READ"
    return "OMPI_F_WRITTEN_LATER" if has_request(function) else "OMPI_F_WRITTEN"


def may_replace_datatype(function: Function) -> bool:
    """Whether a buffer's count and datatype describe all of it, and nothing else. A reduction, say, has two buffers."""
    return function.chapter not in ("collective", "topology", "partitioned") or \
        function.attributes.get("collective") == "bcast"


class Glue:
    """Builds one function. A converted argument is named after its parameter, with an underscore.

    A method for a kind of parameter adds the statements before and after the call, and returns the argument to pass.
    """

    def __init__(self, function: Function, f08: bool, bind_c: bool = False) -> None:
        self.function = function
        self.f08 = f08
        self.bind_c = bind_c  # Its buffers may come with the standard's descriptors.
        self.parameters = parameters(function)
        self.string_lengths = [f"{p.name}_length" for p in self.parameters if p.kind in STRINGS]  # hidden arguments
        self.before: list[str] = []
        self.after: list[str] = []
        self.section_count = 0
        self.replaced: dict[str, str] = {}  # the arguments for a count and a datatype that a section's own replace

    def handle(self, p: Parameter) -> str:
        prefix, name = HANDLES[p.kind].prefix, p.name
        if p.kind == "file":
            c_type, to_c, to_fortran = "c_file_t", f"c_File_f2c(*{name})", f"c_File_c2f({name}_)"
        else:
            c_type, to_c, to_fortran = "c_handle_t", f"F2C({prefix}, *{name})", f"C2F({prefix}, {name}_)"
        if p.direction == "in":
            return to_c

        # A handle that is still 0 has not been set. But a null file may be 0 too, so success also counts for a file.
        self.before.append(f"{c_type} {name}_ = {'0' if p.direction == 'out' else to_c};")
        if self.function.name != "Cancel":  # Its request is an input in Fortran, and may be a constant.
            self.after.append(f"if ({name}_{when(p.kind == 'file', ' || !rc_')}) *{name} = {to_fortran};")
        return f"&{name}_"

    def array_length(self, p: Parameter) -> str:
        if any(q.name == p.length for q in self.parameters):
            return f"*{p.length}"
        if p.length in ("incoming", "outgoing"):
            return f"ompi_f_degree(*comm, {c_bool(p.length == 'outgoing')})"
        return when("sent" in p.conditions, "sendbuf_ == C_IN_PLACE ? 0 : ") + "ompi_f_peer_count(*comm)"

    def handle_array(self, p: Parameter) -> str:
        prefix, name = HANDLES[p.kind].prefix, p.name
        source = "NULL" if p.direction == "out" else name
        destination = "NULL" if p.direction == "in" else name
        self.before += [f"ompi_f_handles_t {name}_;",
                        f"ompi_f_take_{prefix}(&{name}_, {source}, {self.array_length(p)});"]
        self.after.append(f"ompi_f_give_{prefix}(&{name}_, {destination});")
        return f"{name}_.items"

    def number(self, p: Parameter) -> str:
        if p.kind == "index":  # It starts as MPI_UNDEFINED, so that nothing is converted if the call fails early.
            self.before.append(f"*{'outcount' if p.is_array else p.name} = MPI_UNDEFINED;")
            self.after.append(f"ompi_f_count_from_one({p.name}, {'*outcount' if p.is_array else '1'});")
        if p.kind == "weight":
            return f"ompi_f_weights({p.name})"
        return p.name if p.is_array or p.direction != "in" else f"*{p.name}"

    def string_input(self, p: Parameter) -> str:
        keep_leading_blanks = c_bool(self.function.name in KEEP_LEADING_BLANKS)
        self.before.append(f"char *{p.name}_ = ompi_f_string({p.name}, {p.name}_length, {keep_leading_blanks});")
        self.after.append(f"free({p.name}_);")
        return f"{p.name}_"

    def string_output(self, p: Parameter) -> str:
        name = p.name
        room = f"{p.length or 'MPI_MAX_DATAREP_STRING'} + 1"  # No other ABI's limit is above ours.
        self.after.append(f"if (!rc_) ompi_f_pad({name}, {name}_length, {name}_);")
        if p.length == LONG_STRING:
            self.before.append(f"char *{name}_ = opal_alloc({room}, 1);")
            self.after.append(f"free({name}_);")
        else:
            self.before.append(f"char {name}_[{room}];")
        return f"{name}_"

    def section(self, p: Parameter) -> str:
        """The expression that gives the address of one of mpi_f08's buffers. See f08/section.h."""
        function = self.function
        array = f"(ompi_f_array_t){{{p.name}, {'is_standard_' if self.bind_c else 'false'}}}"
        if function.name in ADDRESS_ONLY or function.name.endswith("_end"):
            return f"ompi_f_first_element({array})"

        section = f"&sections_[{self.section_count}]"
        self.section_count += 1
        use = section_use(function, p)
        following = self.parameters[self.parameters.index(p) + 1:][:2]
        if not may_replace_datatype(function) or [q.kind for q in following] != ["count", "type"]:
            return f"ompi_f_open({section}, {array}, {use})"

        count, datatype = following
        self.replaced[count.name] = f"({integer_type(function, count)})({section})->count"
        self.replaced[datatype.name] = f"F2C(Type, ({section})->datatype)"
        return f"ompi_f_open_typed({section}, {array}, {use}, *{count.name}, *{datatype.name})"

    def choice(self, p: Parameter) -> str:
        address = self.section(p) if self.f08 else f"ompi_f_buffer({p.name})"
        self.before.append(f"void *{p.name}_ = {address};")
        return f"{p.name}_"

    def detached_address(self, p: Parameter) -> str:
        """Only mpi_f08 returns the address of a detached buffer. In the other forms the argument has no room for it."""
        if not self.f08:
            self.before.append(f"(void){p.name};")
            return "&(void *){0}"
        self.after.append(f"if (!rc_ && *{p.name} == (MPI_Aint)C_AUTOMATIC) "
                          f"*{p.name} = (MPI_Aint)F08_SENTINEL_ADDRESS(F_AUTOMATIC);")
        return p.name

    def argument(self, p: Parameter) -> str:
        if p not in self.parameters:
            return "0"
        if p.name in self.replaced:
            return self.replaced[p.name]
        if p.kind in HANDLES:
            return self.handle_array(p) if p.is_array else self.handle(p)
        if p.kind in NUMBERS:
            return self.number(p)
        if is_choice(p):
            return self.choice(p)
        if p.name == "buffer_addr":
            return self.detached_address(p)
        if p.kind == "string":
            return self.string_input(p) if p.direction == "in" else self.string_output(p)
        return {"status": f"ompi_f_status({p.name})", "ranges": f"(int (*)[3]){p.name}"}.get(p.kind, p.name)

    def hand_written_call(self) -> str:
        """Some calls must tell the library their language, or convert by a rule of their own. Else this is empty."""
        function = self.function
        names = [p.name for p in self.parameters]
        title = f'"MPI_{function.name}"'
        large = c_bool(function.large)
        narrow = c_bool(is_from_mpi1(function))
        kind = function.attributes.get("with")

        if function.call == "ompi_create_keyval":
            copy, delete, keyval, state = names
            return f"ompi_f_create_keyval({copy}, {delete}, {keyval}, *{state}, {narrow}, {kind}, {title})"
        if function.call == "ompi_create_errhandler":
            return f"ompi_f_create_errhandler({', '.join(names)}, {kind}, {title})"
        if function.call == "ompi_op_create":
            return f"ompi_f_create_op({', '.join(names)}, {large}, {title})"

        if any(p.kind == "attribute" for p in self.parameters):
            handle, keyval, value = names[:3]
            which = f"{HANDLES[self.parameters[0].kind].tag}, *{handle}, *{keyval}"
            if "flag" in names:
                return f"ompi_f_get_attribute({which}, {value}, flag, {narrow}, {title})"
            return f"ompi_f_set_attribute({which}, *{value}, {narrow}, {title})"

        stem = function.name.removesuffix("_c")
        if stem not in BY_HAND:
            return ""
        arguments = names + self.string_lengths
        if any(p.two_widths for p in self.parameters):
            arguments.append(large)
        return f"ompi_f_{stem.lower()}({', '.join(arguments)})"

    def call_with_sections(self, call: str) -> list[str]:
        """Makes the call only if all its sections could be opened, and closes them afterwards."""
        count = self.section_count
        owner = next((f"{HANDLES[p.kind].tag}, *{p.name}" for p in self.parameters
                      if p.kind in WITH_ERROR_HANDLERS and p.direction == "in"), "OMPI_KIND_NONE, 0")
        request = "request_" if has_request(self.function) else "0"
        check = f'ompi_f_check_sections(sections_, {count}, {owner}, "MPI_{self.function.name}")'
        return [f"ompi_f_section_t sections_[{count}];",
                *self.before,
                f"int rc_ = {check};",
                f"if (!rc_) rc_ = {call};",
                *self.after,
                f"if (!ompi_f_close(sections_, {count}, {request}) && !rc_) rc_ = {check};"]

    def body(self) -> list[str]:
        function = self.function
        call = self.hand_written_call() or f"c_{function.name}({', '.join(map(self.argument, function.visible))})"
        if not has_ierror(function):
            return [f"{when('returns' in function.attributes, 'return ')}{call};"]

        if self.section_count > 0:
            statements = self.call_with_sections(call)
        else:
            statements = [*self.before, f"int rc_ = {call};", *self.after]
        return [*statements, "if (ierror) *ierror = rc_;"]

    def declarations(self) -> str:
        declarations = [declare(self.function, p) for p in self.parameters]
        if has_ierror(self.function):
            declarations.append("int *ierror")
        return c_parameters(declarations + [f"size_t {name}" for name in self.string_lengths])

    def definition(self, symbol: str) -> Iterator[str]:
        result = {"aint": "MPI_Aint", "double": "double"}.get(self.function.attributes.get("returns", ""), "void")
        yield ""
        yield from c_function(f"OPAL_API {result} {prefixed('pmpi_', symbol)}_({self.declarations()})", self.body())

    def bind_c_definitions(self, symbol: str) -> Iterator[str]:
        """Four routines share one body. f08/profiling.c explains why."""
        assert not self.string_lengths, "BIND(C) would pass a string by descriptor"
        names = [p.name for p in self.parameters] + ["ierror"]
        passed = ", ".join(names)
        declared = self.declarations()
        yield ""
        yield from c_function(f"static void {symbol}(bool is_standard_, {declared})", self.body())

        # The two with the standard's names, which tools call and replace, get the compiler's own descriptors.
        yield f"OPAL_API void pmpi_{symbol}_({declared}) {{ {symbol}(false, {passed}); }}"
        yield f"WEAK_NAME(pmpi_{symbol}_, mpi_{symbol}_);"

        # The two that the module calls are BIND(C). The MPI_ one hands the call to a tool, if there is one.
        yield f"OPAL_API void {binding_label(f'PMPI_{symbol}')}({declared}) {{ {symbol}(true, {passed}); }}"
        listed = ", ".join(f"list[{i}]" for i in range(len(names)))
        buffer_bits = sum(1 << i for i, p in enumerate(self.parameters) if is_choice(p))
        yield f"static void {symbol}_of_tool(void **list) {{ mpi_{symbol}_({listed}); }}"
        yield from c_function(f"OPAL_API void {binding_label(f'MPI_{symbol}')}({declared})", [
            f"if (mpi_{symbol}_ == pmpi_{symbol}_) {symbol}(true, {passed});",
            f"else ompi_f_call_tool({symbol}_of_tool, (void *[]){{{passed}}}, {buffer_bits});"])


def shares_mpif_entry(function: Function) -> bool:
    """Whether mpi_f08 can call the function of mpif.h. It passes a handle as an integer, and no ierror as NULL."""
    return not function.large and not any(is_choice(p) or p.name == "buffer_addr" for p in function.parameters)


def synonym(target: str, name: str, profiling_name: str = "") -> str:
    """Gives a routine of the same file a further name, and its profiling form too. No name has its underscore yet."""
    return f"WEAK_NAME(p{target}_, {name}_); STRONG_NAME(p{target}_, {profiling_name or f'p{name}'}_);"


def mpif_routines(api: Api) -> Iterator[str]:
    """What mpif.h and the module mpi call, in any ABI."""
    for function in mpif_functions(api):
        name = function.title.lower()
        yield from Glue(function, f08=False).definition(function.name.lower())
        yield f"FORTRAN_SPELLINGS({name}, {name.upper()});"
        if function.name in WITH_C_POINTER:
            yield synonym(name, f"{name}_cptr")


def mpif_c(api: Api) -> Iterator[str]:
    yield '/* What mpif.h and the module mpi call. Generated. */\n#include "ompi/bindings/fortran/glue.h"'
    yield from mpif_routines(api)
    for name in (function.title.lower() for function in f08_functions(api) if shares_mpif_entry(function)):
        yield synonym(name, f"{name}_f08")


def f08_c(api: Api) -> Iterator[str]:
    yield '/* What only the module mpi_f08 calls. Generated. */\n#include "ompi/bindings/fortran/f08/section.h"'
    for function in f08_functions(api):
        name = function.name.lower() + f08_suffix(function)
        if is_bind_c(function):
            yield from Glue(function, f08=True, bind_c=True).bind_c_definitions(name)
        elif not shares_mpif_entry(function):
            yield from Glue(function, f08=True).definition(name)
            yield f"WEAK_NAME(pmpi_{name}_, mpi_{name}_);"


def c_calls_h(api: Api) -> Iterator[str]:
    """Declares the C binding of any ABI as c_Name, with the types of dialect.h, since mpi.h has MPI_Name with ours."""
    yield "/* The C functions that the Fortran bindings call. Generated. */"
    any_handle = "|".join(handle.c_type for handle in DISTINCT_HANDLES)
    dialect_types = {"MPI_File": "c_file_t", any_handle: "c_handle_t", "MPI_Status": "void",
                     r"MPI_\w+_function(_c)?": "ompi_f_procedure_t"}

    functions = {function.name: function for function in mpif_functions(api) + f08_functions(api)}
    for function in functions.values():
        text = signature(function, "c_")
        for pattern, replacement in dialect_types.items():
            text = re.sub(rf"\b({pattern})\b", replacement, text)
        yield f"{text} C_SYMBOL({function.title});"

    for prefix in (handle.prefix for handle in DISTINCT_HANDLES):
        c_type = "c_file_t" if prefix == "File" else "c_handle_t"
        yield f"{c_type} c_{prefix}_f2c(int handle) C_SYMBOL(MPI_{prefix}_f2c);"
        yield f"int c_{prefix}_c2f({c_type} handle) C_SYMBOL(MPI_{prefix}_c2f);"
