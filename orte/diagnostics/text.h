/* Reads the fields of the ranks' reports, and writes text for the user. */
#ifndef ORTE_DIAGNOSTICS_TEXT_H
#define ORTE_DIAGNOSTICS_TEXT_H

#include "opal/util/base.h"

#include <hwloc.h>
#include <stdio.h>

/* Cuts the next field off a line, in place. Past the end of the line, a field is empty and a number is 0. */
char *orte_diag_take_field(char **line);
uint64_t orte_diag_take_number(char **line);

/* A text for the user, which is composed with stdio and printed in one piece. It must not move while it is open. */
typedef struct {
    FILE *stream;
    char *bytes;
    size_t length;
} orte_diag_text_t;

FILE *orte_diag_text_open(orte_diag_text_t *text);
/* Closes the text, and prints it unless it is empty. */
void orte_diag_text_print(orte_diag_text_t *text);

/* As fprintf, for the start of a message: it puts "mpirun: " first, or what stands for that under another launcher. */
OPAL_PRINTF(2, 3) void orte_diag_say(FILE *out, const char *format, ...);

/* Prints "rank 3" or "ranks 0-2,5". A long list is cut short, and followed by the number of ranks. */
void orte_diag_print_ranks(FILE *out, hwloc_const_bitmap_t ranks);

#endif
