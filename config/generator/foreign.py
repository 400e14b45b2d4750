"""The ABIs of other MPIs: their tables, and which parameters carry which of their constants."""
from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from description import Api, Function, Parameter, entries, read_functions

# Constants that one parameter may hold, by the pattern of their names after MPI_.
FAMILIES = {
    "rank": "ANY_SOURCE|PROC_NULL|ROOT",
    "anytag": "ANY_TAG",
    "keyval": "KEYVAL_INVALID|TAG_UB|IO|HOST|WTIME_IS_GLOBAL|APPNUM|LASTUSEDCODE|UNIVERSE_SIZE|FT|"
              "WIN_(BASE|DISP_UNIT|SIZE|CREATE_FLAVOR|MODEL)",
    "thread_level": "THREAD_.*",
    "order": "ORDER_.*",
    "distribution": "DISTRIBUTE_(NONE|BLOCK|CYCLIC)",
    "darg": "DISTRIBUTE_DFLT_DARG",
    "combiner": "COMBINER_.*",
    "typeclass": "TYPECLASS_.*",
    "comparison": "IDENT|CONGRUENT|SIMILAR|UNEQUAL",
    "topology": "CART|GRAPH|DIST_GRAPH",
    "split_type": "COMM_TYPE_.*",
    "lock_type": "LOCK_.*",
    "whence": "SEEK_.*",
    "flavor": "WIN_FLAVOR_.*",
    "model": "WIN_(UNIFIED|SEPARATE)",
    "view_disp": "DISPLACEMENT_CURRENT",
    "verbosity": "T_VERBOSITY_.*",
    "bind": "T_BIND_.*",
    "scope": "T_SCOPE_.*",
    "var_class": "T_PVAR_CLASS_.*",
    "cb_safety": "T_CB_.*",
    "ordering": "T_SOURCE_.*",
}
FLAGS = {
    "assertion": "MODE_NO.*",
    "amode": "MODE_(?!NO).*",
}
ERRORS = "(T_)?ERR_(?!LASTCODE).*"

TOOL_FAMILIES = ("verbosity", "bind", "scope", "var_class", "cb_safety", "ordering")  # known by the parameter's name
# Elsewhere an array of ranks holds no constant, and is not copied.
WITH_NULL_RANKS = ("Group_translate_ranks", "Dist_graph_create_adjacent", "Dist_graph_neighbors")

# Predefined datatypes that the standard ABI lacks, with handles that it leaves free.
EXTRA_TYPES = {"MPI_LB": 0x3f0, "MPI_UB": 0x3f1, "MPI_2COMPLEX": 0x3f2, "MPI_2DOUBLE_COMPLEX": 0x3f3}


@dataclass
class Abi:
    name: str
    constants: dict[str, int]
    handles: dict[str, str]
    stand_ins: list[tuple[str, str]]
    aliases: dict[str, str]
    lacking: list[str]
    functions: list[Function]


def family(function: Function, p: Parameter) -> str:
    """The name in abi_in_NAME and abi_out_NAME, if the parameter needs them."""
    if p.kind in ("rank", "dest", "source", "root"):
        return "rank" if not p.is_array or function.name in WITH_NULL_RANKS else ""
    if function.chapter == "tool" and p.name in TOOL_FAMILIES:
        return p.name
    if (function.name, p.name) == ("File_set_view", "disp"):
        return "view_disp"
    return p.kind if p.kind in (*FAMILIES, *FLAGS, "errcode") and p.length != "" else ""


def members(api: Api, pattern: str) -> dict[str, int]:
    """Our constants of one family."""
    return {name: int(value, 0) for _, name, value in api.constants if re.fullmatch(f"MPIX?_({pattern})", name)}


def read_abi(api: Api, directory: Path, name: str) -> Abi:
    sections: dict[str, list[tuple[str, str]]] = {}
    for entry in entries(directory / f"{name}.def"):
        if entry.startswith("["):
            words = sections.setdefault(entry.strip("[]"), [])
        else:
            words += [word.partition("=")[::2] for word in entry.split()]
    functions = [function for function in api.functions if name == "mpich" or not function.large]
    functions += [next(read_functions(entry, "removed", api.callbacks)) for entry in entries(directory / "removed.api")]
    return Abi(name, {key: int(value, 0) for key, value in sections["constants"]}, dict(sections["handles"]),
               sections["stand-ins"], dict(sections["aliases"]), [key for key, _ in sections["lacking"]], functions)
