/* The input is the name of a port. */
#include "fuzz.h"

#include "orte/util/door.h"

void fuzz(char *input, size_t length OPAL_UNUSED)
{
    assert(!fuzz_accepted(orte_door_enter(input, 1)));
    if (fuzz_dialled_port < 0)
        return;
    opal_strings_t parts = {0};
    opal_strings_split(&parts, input, ",");
    assert(fuzz_dialled_port == strtol(parts.items[1], NULL, 10));
    opal_strings_free(&parts);
}
