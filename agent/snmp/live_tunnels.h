/* The live tables that show tunnels and their SAs. */
#pragma once

#include "daemon/agent.h"

/* From the kernel, in live_tunnels.c. */
void fill_tunnels(struct agent *agent, struct store *into);
void fill_sas(struct agent *agent, struct store *into);

/* From charon, in live_sessions.c. */
void fill_ike_sas(struct agent *agent, struct store *into);
void fill_child_sas(struct agent *agent, struct store *into);
void fill_foreign_connections(struct agent *agent, struct store *into);
