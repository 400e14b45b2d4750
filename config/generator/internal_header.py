"""Generates ompi/object/api.h, which declares the implementation behind each binding.

The bindings and the implementations both include it, so the compiler holds them to one signature.
"""
from __future__ import annotations

from collections.abc import Iterator

from c_header import declare, return_type
from description import Api, Function, Parameter
from kinds import HANDLES, NUMBERS
from text import c_parameters, when

# The parameter that with=ARGUMENT adds. Any other argument is a constant of ompi_kind_t.
EXTRA_PARAMETERS = {"large": "bool large", "abi": "const ompi_abi_t *abi"}


def declare_internal(p: Parameter) -> str:
    pointer = when(p.direction != "in" or p.is_array, "*")
    if p.kind in HANDLES:
        const = when(p.is_array and p.direction == "in", "const ")
        return f"{HANDLES[p.kind].object_type} *{const}{pointer}{p.name}"
    if p.callback:
        return f"ompi_callback_t {p.name}"
    if p.two_widths:
        return f"ompi_counts_t {p.name}" if p.is_array else f"{NUMBERS[p.kind].internal} {pointer}{p.name}"
    return declare(p, large=True)


def internal_parameters(function: Function) -> list[str]:
    parameters = [declare_internal(p) for p in function.parameters if not p.added]
    if extra := function.attributes.get("with"):
        parameters.append(EXTRA_PARAMETERS.get(extra, "ompi_kind_t kind"))
    if function.form:
        parameters.append("ompi_deferred_t *later")
    return parameters


def declarator(function: Function, name: str) -> str:
    return f"{return_type(function)} {name}({c_parameters(internal_parameters(function))})"


def api_h(api: Api) -> Iterator[str]:
    yield "/* The function behind each binding. Generated from config/api. */"
    yield '#ifndef OMPI_OBJECT_API_H\n#define OMPI_OBJECT_API_H\n\n#include "ompi/object/types.h"\n'

    # Several functions may share an implementation. The one after which it is named comes first, and declares it.
    declared = set()
    for function in sorted(api.functions, key=lambda f: "call" in f.attributes):
        if "unsupported" not in function.attributes and function.call.isidentifier() and function.call not in declared:
            declared.add(function.call)
            yield f"OPAL_API {declarator(function, function.call)};"

    yield "\n/* Leads to the functions above, or to the diagnostics' wrappers around them. */\ntypedef struct {"
    yield from (f"    {declarator(f, f'(*{f.name})')};" for f in api.functions if f.is_in_table and not f.large)
    yield "} ompi_calls_t;\nOPAL_API extern ompi_calls_t ompi_calls;\n\n#endif"
