/* The input is mpirun's arguments, with a blank after each. A byte from 128 up at the start of one names an option. */
#include "launch_line.h"

void fuzz(char *input, size_t length OPAL_UNUSED)
{
    static char appfile[] = "-n 2 first\nsecond";
    size_t options = 0;
    while (mpirun_option_table[options].names)
        options++;
    opal_strings_t words = {0};
    opal_strings_take(&words, opal_strdup("mpirun"));
    for (char *word; (word = strsep(&input, " "));) {
        const char *names = mpirun_option_table[(*word & 127) % options].names;
        opal_strings_take(&words, *word & 128 ? opal_format("-%.*s%s", (int)strcspn(names, ","), names, word + 1)
                                              : opal_strdup(word));
    }
    fuzz_set_file(appfile, strlen(appfile));
    parse_and_check(&words);
}
