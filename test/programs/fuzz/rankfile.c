/* The input is a rankfile. */
#include "fuzz.h"

#include "orte/job/placement.h"
#include "orte/job/rankfile.h"

#include <stdio.h>

void fuzz(char *input OPAL_UNUSED, size_t length OPAL_UNUSED)
{
    static unsigned long serial;
    char path[32];
    snprintf(path, sizeof path, "%09lu", serial++); /* the same path would not be read again */
    const orte_rankfile_t *file = orte_rankfile(path);
    if (!fuzz_accepted(file ? OPAL_SUCCESS : OPAL_ERROR))
        return;
    hwloc_bitmap_t cores = hwloc_bitmap_alloc();
    for (int rank = 0; rank < file->count; rank++) {
        const orte_rankfile_line_t *line = &file->lines[rank];
        assert(line->rank == rank && *line->host && *line->host != '-');
        if (line->slots && fuzz_accepted(orte_parse_ranges(line->slots, cores)))
            assert(hwloc_bitmap_weight(cores) > 0);
    }
    hwloc_bitmap_free(cores);
}
