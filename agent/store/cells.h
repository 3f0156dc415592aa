/* Filling a table that no SET writes. */
#pragma once

#include "store/store.h"

extern const struct catalog no_catalog; /* for a store of such tables */

struct cell {
    const struct column *column;
    struct value value;
};

/* `cells` ends with a zeroed element. */
void add_row(struct store *store, const struct key *key, const struct cell *cells);
