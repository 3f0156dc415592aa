/* The tables whose rows come from the plan and the kernel. */
#pragma once

#include "daemon/agent.h"

struct cell {
    const struct column *column;
    struct value value;
};

/* `cells` ends with a zeroed element. */
void add_row(struct store *store, const struct key *key, const struct cell *cells);

struct live_table {
    const struct table *table;
    void (*fill)(struct agent *agent, struct store *into);
};

extern const struct live_table live_tables[]; /* ends with a zeroed element */
