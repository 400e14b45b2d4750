/* Places in the user's program, found from this thread's stack. All of it is thread-safe, and lasts for good. */
#ifndef OPAL_UTIL_PLACE_H
#define OPAL_UTIL_PLACE_H

#include "opal/util/base.h"

typedef struct opal_place opal_place_t;

/* Where the program called the library; `call` gets the name of the public function, if it is not NULL. */
OPAL_API opal_place_t *opal_place_of_caller(const char **call);

/* "FILE:LINE"; without debugging information, "FUNCTION (FILE+0xADDRESS)". */
OPAL_API const char *opal_place_text(opal_place_t *place);

/* For a signal's handler: a line for each frame from where the signal struck. The caller frees it. */
OPAL_API char *opal_crash_backtrace(void);

#endif
