/* Prints the diagnostics of --check, and the backtrace of the first rank that crashes. */
#ifndef ORTE_DIAGNOSTICS_CHECKER_H
#define ORTE_DIAGNOSTICS_CHECKER_H

/* Takes the rest of a line whose type is mistake, fatal, note, place or crash. */
void orte_diag_checker_take(int rank, const char *type, char *line);

/* Prints what has not been printed yet, and returns the number of distinct mistakes. */
int orte_diag_checker_finish(void);

#endif
