/* Takes the place of libmnl's sockets. It has one interface, accepts all nftables rules and
 * forgets them, and gives back the SAs and policies that it was given. */
#pragma once

#include "fuzz.h"

/* `damages` (see damage.h) may be NULL, and must last until the next reset. */
void kernel_reset(const GPtrArray *damages);

/* Sends one of each event that the agent listens for. */
void kernel_announce(void);
