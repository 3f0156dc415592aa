/* palisadeCapabilityTable: what this gateway can do. */
#pragma once

#include "daemon/agent.h"

/* Every column but palisadeCapabilityAvailable. */
void capabilities_fill(struct agent *agent, struct store *into);

/* That column. It may load kernel modules, so it is worked out only for a row that is read. */
bool capability_available(const struct agent *agent, const struct row *row);
