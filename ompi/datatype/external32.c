/* The standard's portable representation: big-endian, with fixed sizes, and IEEE quadruples for long double. */
#include "ompi/datatype/datatype.h"

#include <float.h>

enum { HOST_IS_BIG = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ };

/* Copies the low bytes of a number, and extends it with its sign or with zeros. */
static void convert_integer(char *to, size_t to_size, bool to_big, const char *from, size_t from_size, bool from_big,
                            bool is_signed)
{
    bool negative = is_signed && from[from_big ? 0 : from_size - 1] & 0x80;
    for (size_t i = 0; i < to_size; i++)
        to[to_big ? to_size - 1 - i : i] = (char)(i < from_size ? from[from_big ? from_size - 1 - i : i]
                                                  : negative    ? -1
                                                                : 0);
}

static void convert_plain(char *native, size_t size, char *external, size_t external_size, bool is_signed, bool encode)
{
    if (encode)
        convert_integer(external, external_size, true, native, size, HOST_IS_BIG, is_signed);
    else
        convert_integer(native, size, HOST_IS_BIG, external, external_size, true, is_signed);
}

static void convert_long_double(char *native, char *external, bool encode)
{
#if LDBL_MANT_DIG != 113 && defined(__SIZEOF_FLOAT128__)
    long double value;
    __float128 quadruple;
    if (encode) {
        memcpy(&value, native, sizeof value);
        quadruple = value;
    }
    convert_plain((char *)&quadruple, sizeof quadruple, external, 16, false, encode);
    if (!encode) {
        memset(&value, 0, sizeof value);
        value = (long double)quadruple;
        memcpy(native, &value, sizeof value);
    }
#else
    convert_plain(native, sizeof(long double), external, 16, false, encode);
#endif
}

void ompi_external32_convert(const ompi_datatype_t *type, int64_t count, char *packed, char *external, bool encode)
{
    if (type->parts) {
        bool uniform = type->part_count == 1;
        for (int64_t item = 0; type->shape.size && item < (uniform ? 1 : count); item++) {
            for (const ompi_part_t *part = type->parts; part < type->parts + type->part_count; part++) {
                ompi_external32_convert(part->type, part->count * (uniform ? count : 1), packed, external, encode);
                packed += part->count * part->type->shape.size;
                external += part->count * part->type->external_size;
            }
        }
        return;
    }
    size_t halves = type->family == OMPI_FAMILY_COMPLEX ? 2 : 1;
    size_t size = (size_t)type->shape.size / halves, external_size = (size_t)type->external_size / halves;
    for (size_t i = 0; i < (size_t)count * halves; i++, packed += size, external += external_size) {
        if (type->number == OPAL_FLONG || type->number == OPAL_CLONG)
            convert_long_double(packed, external, encode);
        else
            convert_plain(packed, size, external, external_size, type->number >= OPAL_I8 && type->number <= OPAL_I128,
                          encode);
    }
}
