/* The references between rows, and the checks that keep them whole. */
#pragma once

#include "store/store.h"

enum { MAX_NESTING = 32 };

/* Where the link leads from `row`. False if to no row: an empty name, or a scalar. */
bool link_target(const struct link *link, const struct row *row, struct target *target);

/* Refuses a pointer to something that the link may not name. */
bool link_check_kind(const struct store *store, const struct link *link, const struct row *row,
                     struct fault *fault);

/* Refuses unless a target exists or, with `active`, is active. `given` tells whether the SET names
 * the link's column. */
bool link_check_target(struct store *store, const struct link *link, const struct row *row,
                       bool given, bool active, struct fault *fault);

/* `row` was active, and is now gone or inactive. Refuses if others still depend on it. */
bool links_check_retired(struct store *store, const struct row *row, struct fault *fault);

/* Refuses if the links from `row` lead back to it, or go too deep. `depths` keeps what was learnt
 * between calls: a hash table made with g_direct_hash. */
bool links_check_nesting(struct store *store, const struct row *row, GHashTable *depths,
                         struct fault *fault);
