/* Words as a shell would part them, though nothing is expanded. */
#ifndef ORTE_UTIL_WORDS_H
#define ORTE_UTIL_WORDS_H

#include "opal/util/text.h"

/* Appends them. Quotes of either kind and a backslash keep blanks. Fails on a quote that is not closed. */
OPAL_API int orte_split_words(opal_strings_t *words, const char *text);

#endif
