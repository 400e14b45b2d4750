"""Generates the part of mpi.h with which Clang compares a buffer's C type with its datatype.

Clang's type tags accept one exact pointer type. On a plain prototype they would warn of correct programs, which pass an
array of arrays, a structure of doubles, or a long long as MPI_INT64_T. So the tags are on overloads instead, one for
each arithmetic type, which all name the function's own symbol. Any other pointer chooses an overload without tags.

- Each arithmetic type has its own kind of tag, which knows only the datatypes that do not fit that type.
- The overloads are enabled only in a call with a constant datatype, so the function's address can still be taken.
- Where overloads fit equally well, the one with the most conditions wins. That is the one for void, or in C the one for
  char if the buffer is NULL, since Clang ranks the conversion of NULL to const void * below the others.
- Only one buffer of a call is checked, since two would need an overload for each pair of types.
"""
from __future__ import annotations

from collections.abc import Iterator

from description import Api, Function, Parameter

# The classes of types are bits, so that a type can be in two.
SIGNED, UNSIGNED, REAL = 1, 2, 4

# The C types of buffers. Characters are left out, since they serve as raw memory. In C, Clang takes a pointer to an
# enumeration for one to unsigned, and programs send those as MPI_INT.
BUFFER_TYPES = {"short": SIGNED, "int": SIGNED, "long": SIGNED, "long long": SIGNED, "unsigned short": UNSIGNED,
                "unsigned": UNSIGNED | SIGNED, "unsigned long": UNSIGNED, "unsigned long long": UNSIGNED,
                "float": REAL, "double": REAL, "long double": REAL}
# The C type of each datatype that is checked, by its class. Those of one byte serve as raw memory too.
DATATYPES = {
    SIGNED: {"SHORT": "short", "INT": "int", "LONG": "long", "LONG_LONG": "long long", "INT16_T": "int16_t",
             "INT32_T": "int32_t", "INT64_T": "int64_t", "AINT": "MPI_Aint", "COUNT": "MPI_Count",
             "OFFSET": "MPI_Offset"},
    UNSIGNED: {"UNSIGNED_SHORT": "unsigned short", "UNSIGNED": "unsigned", "UNSIGNED_LONG": "unsigned long",
               "UNSIGNED_LONG_LONG": "unsigned long long", "UINT16_T": "uint16_t", "UINT32_T": "uint32_t",
               "UINT64_T": "uint64_t"},
    REAL: {"FLOAT": "float", "DOUBLE": "double", "LONG_DOUBLE": "long double"},
}

OPENING = """
/*
 * Clang warns if a pointer to an arithmetic type is passed with a predefined datatype that does not fit it. The
 * overloads below serve only that, and call the same functions. Define OPALINE_NO_TYPE_CHECKS to leave them out.
 */
#if defined(__clang__) && defined(__ELF__) && !defined(__EDG__) && !defined(__NVCC__) && \\
    !defined(OPALINE_NO_TYPE_CHECKS)
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Weverything"
#ifdef __cplusplus
extern "C++" {
#endif

/* If the types are alike in memory, the tag gets a value that no handle has. */
#define OPALINE_TAG(kind, type, class, name, value, its_type, its_class) \\
    static const int opaline_##kind##_##name __attribute__((__type_tag_for_datatype__(kind, its_type))) = \\
        (class & its_class) && sizeof(type) == sizeof(its_type) ? 1 : value;
#define OPALINE_LIST(...) __VA_ARGS__
#define OPALINE_OVERLOAD(type, name, before, after, condition) \\
    int name(OPALINE_LIST before type OPALINE_LIST after) __asm__(#name) \\
        __attribute__((__overloadable__, __enable_if__(condition, "")))
#define OPALINE_TAGGED(kind, type, class, name, before, after, condition, buffer, datatype) \\
    OPALINE_OVERLOAD(type, name, before, after, condition) \\
    __attribute__((pointer_with_type_tag(kind, buffer, datatype)));
#define OPALINE_WINS_TIES __attribute__((__enable_if__(1, "")))
#define OPALINE_CHECK(name, before, after, condition, buffer, datatype) \\
    OPALINE_EACH_TYPE(OPALINE_TAGGED, name, before, after, condition, buffer, datatype) \\
    OPALINE_OVERLOAD(char, name, before, after, condition) OPALINE_WINS_TIES; \\
    OPALINE_OVERLOAD(void, name, before, after, condition) OPALINE_WINS_TIES OPALINE_WINS_TIES;"""

MACROS = ("TAG", "LIST", "OVERLOAD", "TAGGED", "WINS_TIES", "CHECK", "EACH_TYPE")


def checked_buffer(function: Function) -> tuple[Parameter, Parameter, Parameter] | None:
    """The last buffer that counts on every rank and has one datatype, with its count and that datatype."""
    for buffer in reversed(function.visible):
        count, datatype = function.amount_of(buffer) or (None, None)
        if count and datatype and not datatype.is_array and "root" not in buffer.conditions:
            return buffer, count, datatype
    return None


def overloads(function: Function, declarations: list[str]) -> Iterator[str]:
    """`declarations` are those of the function's parameters."""
    checked = checked_buffer(function)
    if not checked:
        return
    buffer, count, datatype = checked

    condition = f"__builtin_constant_p({datatype.name} == MPI_DATATYPE_NULL)"
    if count != datatype and not count.is_array:  # A buffer of no elements may have any type.
        condition += f" && (!__builtin_constant_p({count.name}) || {count.name})"

    position = function.visible.index(buffer)
    qualifier, _, declarator = declarations[position].partition("void ")
    before = ", ".join([*declarations[:position], qualifier.strip()])
    after = ", ".join([declarator, *declarations[position + 1:]])
    yield (f"OPALINE_CHECK({function.title}, ({before}), ({after}), {condition}, {position + 1}, "
           f"{function.visible.index(datatype) + 1})")


def type_checks(api: Api, declarations: dict[str, list[str]]) -> Iterator[str]:
    """`declarations` has those of each function's parameters, by the function's name."""
    values = {name: value for _, name, value in api.constants}

    yield OPENING
    yield "#define OPALINE_EACH_TYPE(X, ...) \\"
    yield " \\\n".join(f"    X(MPI_{c_type.replace(' ', '_')}, {c_type}, {its_class}, __VA_ARGS__)"
                       for c_type, its_class in BUFFER_TYPES.items())
    yield ""
    for its_class, datatypes in DATATYPES.items():
        yield from (f"OPALINE_EACH_TYPE(OPALINE_TAG, as_{name}, {values['MPI_' + name]}, {c_type}, {its_class})"
                    for name, c_type in datatypes.items())
    yield ""
    for function in api.functions:
        yield from overloads(function, declarations[function.name])

    yield ""
    yield from (f"#undef OPALINE_{name}" for name in MACROS)
    yield "#ifdef __cplusplus\n}\n#endif\n#pragma clang diagnostic pop\n#endif"
