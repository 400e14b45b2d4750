/* The input is an appfile. */
#include "launch_line.h"

void fuzz(char *input OPAL_UNUSED, size_t length OPAL_UNUSED)
{
    opal_strings_t words = {0};
    opal_strings_split(&words, "mpirun -n 3 -x A=b --host h --wdir d --app file", " ");
    parse_and_check(&words);
}
