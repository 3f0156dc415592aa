/* The XFRM policies that the agent installs itself. */
#pragma once

#include "ipsec/roster.h"

/* Needs the local addresses that static_sas_sync() finds. Sets `charon_policies`. */
void policies_install(struct roster *roster, const struct snapshot *kernel);

/* Removes those that no tunnel wants, charon's among them. */
void policies_sweep(const struct roster *roster, const struct snapshot *kernel);
