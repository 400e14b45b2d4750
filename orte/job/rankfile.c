#include "orte/job/rankfile.h"

#include "opal/util/report.h"
#include "orte/job/hosts.h"

#include <ctype.h>
#include <limits.h>
#include <strings.h>

static char *without_blanks(char *const *words)
{
    char *text = opal_strdup("");
    for (; *words; words++) {
        char *longer = opal_format("%s%s", text, *words);
        free(text);
        text = longer;
    }
    return text;
}

static int add_line(orte_rankfile_t *file, const opal_strings_t *words, const char *line, const char *place)
{
    char *const *word = words->items;
    int64_t rank;
    if (words->count < 3 || words->count == 4 || strcasecmp(word[0], "rank") != 0 ||
        (words->count > 3 && opal_word_index("slot,slots", word[3]) < 0))
        return opal_fail("expected rank N=HOST slot=CORES, but found \"%.80s\"", line);
    if (!opal_parse_integer(word[1], false, &rank) || rank < 0 || rank > INT_MAX)
        return opal_fail("\"%.100s\" is not a rank", word[1]);
    bool relative = !strncasecmp(word[2], "+n", 2) && word[2][2] && !word[2][2 + strspn(word[2] + 2, "0123456789")];
    if (!relative && orte_host_check_name(word[2]) != OPAL_SUCCESS)
        return OPAL_ERROR;
    for (size_t i = 5; i < words->count; i++)
        if (isdigit((unsigned char)*word[i]) && isdigit((unsigned char)word[i - 1][strlen(word[i - 1]) - 1]))
            return opal_fail("a comma is missing between %.20s and %.20s", word[i - 1], word[i]);
    if ((file->count & (file->count - 1)) == 0)
        file->lines = opal_realloc(file->lines, 2 * (size_t)file->count + 1, sizeof *file->lines);
    file->lines[file->count++] = (orte_rankfile_line_t){.rank = (int)rank,
                                                        .host = opal_strdup(word[2]),
                                                        .slots = words->count > 3 ? without_blanks(word + 4) : NULL,
                                                        .place = opal_strdup(place)};
    return OPAL_SUCCESS;
}

static int read_line(char *line, const char *place, void *file)
{
    opal_strings_t words = {0};
    *strchrnul(line, '#') = '\0';
    opal_strings_split(&words, line, " \t=");
    int rc = add_line(file, &words, line, place);
    opal_strings_free(&words);
    return rc;
}

static int by_rank(const void *left, const void *right)
{
    const orte_rankfile_line_t *a = left, *b = right;
    return a->rank != b->rank ? a->rank - b->rank : strverscmp(a->place, b->place);
}

static int read_file(orte_rankfile_t *file, const char *path)
{
    if (opal_read_lines(path, read_line, file) != OPAL_SUCCESS)
        return OPAL_ERROR;
    if (!file->count)
        return opal_fail("%s places no rank", path);
    qsort(file->lines, (size_t)file->count, sizeof *file->lines, by_rank);
    for (int rank = 0; rank < file->count; rank++) {
        const orte_rankfile_line_t *line = &file->lines[rank];
        if (line->rank < rank)
            return opal_fail("%s: rank %d was placed already, at %s", line->place, line->rank, line[-1].place);
        if (line->rank > rank)
            return opal_fail("%s: rank %d is placed, but no line places rank %d", line->place, line->rank, rank);
    }
    return OPAL_SUCCESS;
}

const orte_rankfile_t *orte_rankfile(const char *path)
{
    static orte_rankfile_t file;
    static char *source;
    if (source && !strcmp(source, path))
        return &file;
    for (orte_rankfile_line_t *line = file.lines; file.count; file.count--, line++) {
        free(line->host);
        free(line->slots);
        free(line->place);
    }
    free(source);
    source = read_file(&file, path) == OPAL_SUCCESS ? opal_strdup(path) : NULL;
    return source ? &file : NULL;
}
