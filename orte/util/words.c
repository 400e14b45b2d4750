#include "orte/util/words.h"

#include "opal/util/report.h"

#include <ctype.h>

int orte_split_words(opal_strings_t *words, const char *text)
{
    char *word = opal_alloc(strlen(text) + 1, 1), quote = 0;
    for (const char *at = text; *(at += strspn(at, " \t\r\n\v\f"));) {
        size_t length = 0;
        for (; *at && (quote || !isspace((unsigned char)*at)); at++) {
            if (*at == '\\' && at[1] && (!quote || (quote == '"' && strchr("\"\\", at[1]))))
                word[length++] = *++at;
            else if (quote ? *at == quote : *at == '"' || *at == '\'')
                quote = quote ? 0 : *at; /* NOLINT(bugprone-narrowing-conversions) */
            else
                word[length++] = *at;
        }
        opal_strings_take(words, opal_format("%.*s", (int)length, word));
    }
    free(word);
    return quote ? opal_fail("a %c is not closed", quote) : OPAL_SUCCESS;
}
