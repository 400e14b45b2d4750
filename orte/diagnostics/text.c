#include "orte/diagnostics/text.h"

#include "opal/util/report.h"
#include "orte/diagnostics/launcher.h"

#include <stdarg.h>

char *orte_diag_take_field(char **line)
{
    return *line ? strsep(line, "\t") : "";
}

uint64_t orte_diag_take_number(char **line)
{
    return strtoull(orte_diag_take_field(line), NULL, 10);
}

FILE *orte_diag_text_open(orte_diag_text_t *text)
{
    text->stream = open_memstream(&text->bytes, &text->length);
    if (!text->stream)
        opal_fatal("out of memory");
    return text->stream;
}

void orte_diag_text_print(orte_diag_text_t *text)
{
    fclose(text->stream);
    if (text->length)
        orte_diag_launcher->print(text->bytes, text->length);
    free(text->bytes);
}

void orte_diag_say(FILE *out, const char *format, ...)
{
    fprintf(out, "%s: ", orte_diag_launcher->name);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(out, format, arguments);
    va_end(arguments);
}

void orte_diag_print_ranks(FILE *out, hwloc_const_bitmap_t ranks)
{
    int count = hwloc_bitmap_weight(ranks);
    fputs(count > 1 ? "ranks " : "rank ", out);

    char list[48];
    if (hwloc_bitmap_list_snprintf(list, sizeof list, ranks) < (int)sizeof list) {
        fputs(list, out);
    } else {
        *strrchr(list, ',') = '\0';
        fprintf(out, "%s,... (%d in all)", list, count);
    }
}
