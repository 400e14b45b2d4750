"""The prototypes of the hand-written functions behind the bindings, so that the compiler holds both to one form."""
from __future__ import annotations

from collections.abc import Iterator

from c_header import declare, return_type
from description import Api, Function, Parameter
from kinds import HANDLES, NUMBERS

EXTRA_PARAMETERS = {"large": "bool large", "abi": "const ompi_abi_t *abi"}


def declare_internal(p: Parameter) -> str:
    pointer = "*" if p.direction != "in" or p.is_array else ""
    if p.kind in HANDLES:
        const = "const " if p.is_array and p.direction == "in" else ""
        return f"{HANDLES[p.kind].object_type} *{const}{pointer}{p.name}"
    if p.callback:
        return f"ompi_callback_t {p.name}"
    if p.two_widths:
        return f"ompi_counts_t {p.name}" if p.is_array else f"{NUMBERS[p.kind].internal} {pointer}{p.name}"
    return declare(p, True)


def prototype(function: Function) -> str:
    parameters = [declare_internal(p) for p in function.parameters if not p.added]
    if extra := function.attributes.get("with"):
        parameters.append(EXTRA_PARAMETERS.get(extra, "ompi_kind_t kind"))
    if function.form:
        parameters.append("ompi_deferred_t *later")
    return f"OPAL_API {return_type(function)} {function.call}({', '.join(parameters) or 'void'});"


def api_h(api: Api) -> Iterator[str]:
    yield "/* The function behind each binding. Generated from config/api. */"
    yield '#ifndef OMPI_BINDINGS_API_H\n#define OMPI_BINDINGS_API_H\n\n#include "ompi/bindings/types.h"\n'
    declared = set()
    # A function's own entry names its parameters; those that share it come second.
    for function in sorted(api.functions, key=lambda f: "call" in f.attributes):
        if "unsupported" not in function.attributes and function.call.isidentifier() and function.call not in declared:
            declared.add(function.call)
            yield prototype(function)
    yield "\n#endif"
