"""Generates mpi.h and mpi-ext.h, and gives the other generators the C declaration of each function."""
from __future__ import annotations

from collections.abc import Iterator

from description import Api, Function, Parameter, prefixed
from kinds import BUFFERS, HANDLES, NUMBERS, TOOL_ENUMS, TOOL_HANDLES, VERBATIM, Handle
from text import c_parameters, when
from type_checks import type_checks

DISTINCT_HANDLES = list(dict.fromkeys(HANDLES.values()))  # The kinds type and anytype share one.
# The common blocks that hold two of Fortran's constants.
SENTINEL_BLOCKS = {name: f"opaline_{name.lower()}_" for name in ("STATUS_IGNORE", "STATUSES_IGNORE")}


def element_type(p: Parameter, large: bool) -> str:
    """The parameter's C type without any pointer or brackets."""
    if p.kind in HANDLES:
        return HANDLES[p.kind].c_type
    if p.kind in NUMBERS:
        return NUMBERS[p.kind].large if large else NUMBERS[p.kind].small
    if p.kind in BUFFERS:
        return "void"
    if p.callback and p.two_widths and large:
        return f"{p.kind}_c"
    return {"status": "MPI_Status", "string": "char"}.get(p.kind, p.kind)


def declare(p: Parameter, large: bool) -> str:
    if p.kind in VERBATIM:
        return VERBATIM[p.kind].format(p.name)

    element = element_type(p, large)
    const = when(p.direction == "in", "const ")
    if p.is_array and p.kind != "status":
        return f"{const}{element} {p.name}[]"
    if p.kind in (*BUFFERS, "string", "status"):
        return f"{const}{element} *{p.name}"
    is_pointer = p.callback or p.direction != "in"
    return f"{element} {when(is_pointer, '*')}{p.name}"


def return_type(function: Function) -> str:
    kind = function.attributes.get("returns", "int")
    return NUMBERS[kind].small if kind in NUMBERS else kind


def signature(function: Function, prefix: str) -> str:
    parameters = [declare(p, function.large) for p in function.visible]
    if "variadic" in function.attributes:
        parameters.append("...")
    return f"{return_type(function)} {prefixed(prefix, function.name)}({c_parameters(parameters)})"


def conversions(handle: Handle) -> Iterator[tuple[str, str, str]]:
    """The name, result and argument of each. The standard ABI lacks c2f and f2c, but many libraries call them."""
    yield f"{handle.prefix}_toint", "int", handle.c_type
    yield f"{handle.prefix}_fromint", handle.c_type, "int"
    yield f"{handle.prefix}_c2f", "MPI_Fint", handle.c_type
    yield f"{handle.prefix}_f2c", handle.c_type, "MPI_Fint"


STATUS_CONVERSIONS = {
    "Status_c2f": "const MPI_Status *from, MPI_Fint *to",
    "Status_f2c": "const MPI_Fint *from, MPI_Status *to",
    "Status_c2f08": "const MPI_Status *from, MPI_F08_status *to",
    "Status_f082c": "const MPI_F08_status *from, MPI_Status *to",
    "Status_f2f08": "const MPI_Fint *from, MPI_F08_status *to",
    "Status_f082f": "const MPI_F08_status *from, MPI_Fint *to",
}


def types(api: Api) -> Iterator[str]:
    yield "typedef intptr_t MPI_Aint;\ntypedef int64_t MPI_Offset;\ntypedef int64_t MPI_Count;\ntypedef int MPI_Fint;\n"
    yield "typedef struct MPI_Status {\n    int MPI_SOURCE;\n    int MPI_TAG;\n    int MPI_ERROR;"
    yield "    int MPI_internal[5];\n} MPI_Status;\ntypedef MPI_Status MPI_F08_status;\n"

    names = [handle.c_type.removeprefix("MPI_") for handle in DISTINCT_HANDLES] + [f"T_{name}" for name in TOOL_HANDLES]
    for name in names:
        yield f"typedef struct MPI_ABI_{name} *MPI_{name};"

    for enum in TOOL_ENUMS:
        stem = "MPI_T_CB_" if enum.endswith("safety") else "MPI_T_SOURCE_"
        members = ",\n".join(f"    {name} = {value}" for _, name, value in api.constants if name.startswith(stem))
        yield f"\ntypedef enum {enum} {{\n{members}\n}} {enum};"

    yield ""
    for name, definition in api.callbacks.items():
        result, _, parameters = definition.partition(" ")
        yield f"typedef {result} {name}{parameters};"


def constants(api: Api) -> Iterator[str]:
    for c_type, name, value in api.constants:
        if name.startswith(("MPI_T_CB_", "MPI_T_SOURCE_")):  # These are members of the enumerations.
            continue
        if c_type != "int" and not value.startswith("MPI_"):
            value = f"(({c_type.replace('*', ' *', 1)}){value})"
        if value.startswith("-"):
            value = f"({value})"
        yield f"#define {name} {value}"


def fortran_sentinels() -> Iterator[str]:
    for name, block in SENTINEL_BLOCKS.items():
        yield f"extern MPI_Fint {block}[MPI_F_STATUS_SIZE];\n#define MPI_F_{name} (&{block}[0])"
        yield f"#define MPI_F08_{name} ((MPI_F08_status *)(void *){block})"


def prototypes(api: Api, prefix: str) -> Iterator[str]:
    yield ""
    yield from (f"{signature(function, prefix)};" for function in api.functions)
    for handle in DISTINCT_HANDLES:
        yield from (f"{result} {prefix}{name}({argument} handle);" for name, result, argument in conversions(handle))
    yield from (f"int {prefix}{name}({parameters});" for name, parameters in STATUS_CONVERSIONS.items())


def inline_conversions(prefix: str) -> Iterator[str]:
    for handle in DISTINCT_HANDLES:
        name, standard, c_type = prefix + handle.prefix, f"PMPI_{handle.prefix}", handle.c_type
        yield f"OPALINE_INLINE MPI_Fint {name}_c2f({c_type} handle) {{ return {standard}_toint(handle); }}"
        yield f"OPALINE_INLINE {c_type} {name}_f2c(MPI_Fint handle) {{ return {standard}_fromint(handle); }}"
    for name, parameters in STATUS_CONVERSIONS.items():
        yield f"OPALINE_INLINE int {prefix}{name}({parameters}) {{ return opaline_copy_status(from, to); }}"


def beyond_the_abi() -> Iterator[str]:
    """The library exports these symbols too, for callers that take a function's address or have no mpi.h."""
    yield """
/*
 * The standard ABI lacks the conversions to and from Fortran. They are defined here by what it does have, so that a
 * program that uses them still runs on another MPI's libmpi_abi. A profiling tool may define them anew.
 */
#if defined(__GNUC__) && !defined(OPALINE_NO_INLINE)
#define OPALINE_INLINE extern __inline__ __attribute__((__gnu_inline__, __always_inline__, __artificial__))"""
    yield from (f"#pragma weak {block}" for block in SENTINEL_BLOCKS.values())
    yield """
OPALINE_INLINE int opaline_copy_status(const void *from, void *to)
{
    if (!from || !to) {
        PMPI_Comm_call_errhandler(MPI_COMM_SELF, MPI_ERR_ARG);
        return MPI_ERR_ARG;
    }
    __builtin_memmove(to, from, sizeof(MPI_Status));
    return MPI_SUCCESS;
}
"""
    yield from inline_conversions("MPI_")
    yield from inline_conversions("PMPI_")
    yield "#undef OPALINE_INLINE\n#endif"


def mpi_h(api: Api, version: str) -> Iterator[str]:
    yield "/* MPI-5.0 with the standard ABI, for Opaline. Generated. */\n#ifndef MPI_H_ABI\n#define MPI_H_ABI\n"
    yield "#include <stddef.h>\n#include <stdint.h>\n\n#define OPALINE 1"
    for part, number in zip(("MAJOR", "MINOR", "RELEASE"), version.split(".")):
        yield f"#define OPALINE_{part}_VERSION {number}"
    yield '\n#ifdef __cplusplus\nextern "C" {\n#endif\n'
    yield from types(api)
    yield ""
    yield from constants(api)
    yield "\n#ifdef __GNUC__\n#pragma GCC visibility push(default)\n#endif"
    yield from fortran_sentinels()
    yield from prototypes(api, "MPI_")
    yield from prototypes(api, "PMPI_")
    yield from beyond_the_abi()
    yield from type_checks(api, {f.name: [declare(p, f.large) for p in f.visible] for f in api.functions})
    yield "\n#ifdef __GNUC__\n#pragma GCC visibility pop\n#endif\n\n#ifdef __cplusplus\n}\n#endif\n\n#endif"


def mpi_ext_h() -> Iterator[str]:
    yield "/* Open MPI's programs look for the extensions here. mpi.h has most of them. Generated. */"
    yield '#ifndef OMPI_MPI_EXT_H\n#define OMPI_MPI_EXT_H\n\n#include "mpi.h"\n'
    yield "#define OMPI_HAVE_MPI_EXT 1\n#define OMPI_HAVE_MPI_EXT_FTMPI 1\n"
    for name in "ERR_PROC_FAILED", "ERR_PROC_FAILED_PENDING", "ERR_REVOKED", "FT":
        yield f"#define MPI_{name} MPIX_{name}"
    yield "\n#define OMPI_HAVE_MPI_EXT_SHORTFLOAT 1\n#define MPIX_SHORT_FLOAT MPIX_C_FLOAT16"
    yield "#define MPIX_C_SHORT_FLOAT_COMPLEX MPI_COMPLEX4\n#define MPIX_CXX_SHORT_FLOAT_COMPLEX MPI_COMPLEX4"
    yield "\n#define OMPI_HAVE_MPI_EXT_CUDA 1\n#define MPIX_CUDA_AWARE_SUPPORT 1\n"
    yield '#ifdef __cplusplus\nextern "C"\n#endif\nint MPIX_Query_cuda_support(void);'
    yield "\n#endif"
