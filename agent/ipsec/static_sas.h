/* Makes the kernel's static SAs equal to those of the static tunnels. */
#pragma once

#include "ipsec/ledger.h"
#include "ipsec/roster.h"

/* Also finds each static tunnel's local address. Even while staging, an SA that holds an SPI
 * which another now needs is removed. */
void static_sas_sync(struct roster *roster, const struct snapshot *kernel, struct ledger *ledger);
