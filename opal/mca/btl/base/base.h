/* Shared by the framework's own files. */
#ifndef OPAL_MCA_BTL_BASE_BASE_H
#define OPAL_MCA_BTL_BASE_BASE_H

#include "opal/mca/btl/btl.h"

/* The transports that have started, and then NULL. */
extern const opal_btl_t *opal_btl_started[];

/* Under the lock: has the channel's next poll part from each failed peer that it still knows. */
void opal_btl_mourn(opal_channel_t *channel);

#endif
