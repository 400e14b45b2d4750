#include "orte/hnp/mpir.h"

MPIR_PROCDESC *volatile MPIR_proctable;
volatile int MPIR_proctable_size;
volatile int MPIR_being_debugged;
volatile int MPIR_debug_state = MPIR_NULL;
__attribute__((used)) int MPIR_i_am_starter;
__attribute__((used)) int MPIR_partial_attach_ok;

/* The volatile store keeps an optimiser from dropping the call, and a linker from merging it with an empty function. */
OPAL_NOINLINE __attribute__((used)) void MPIR_Breakpoint(void)
{
    MPIR_debug_state = MPIR_debug_state;
}
