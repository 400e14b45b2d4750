/* Tells the user which call of the program has ended the job. */
#ifndef OMPI_ERRHANDLER_CALLER_H
#define OMPI_ERRHANDLER_CALLER_H

#include "opal/util/base.h"

/* Returns the source location from which this thread has called the library. ompi/diagnostics fills it in. */
extern const char *(*ompi_caller_hook)(void);

/* Returns a new string: the message, followed by that location. */
OPAL_API char *ompi_with_caller(const char *message);

#endif
