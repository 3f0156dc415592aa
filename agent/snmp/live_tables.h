/* The tables whose rows come from the plan and the kernel. */
#pragma once

#include "daemon/agent.h"
#include "store/cells.h"

struct live_table {
    const struct table *table;
    void (*fill)(struct agent *agent, struct store *into);
};

extern const struct live_table live_tables[]; /* ends with a zeroed element */
