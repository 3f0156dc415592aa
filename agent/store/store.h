/* All rows, in instance order. Look-ups take logarithmic time. */
#pragma once

#include "store/rules.h"

/* What the store serves. A table without rules is not served. */
struct catalog {
    const struct table_rules *const *tables; /* ends with NULL */
    /* Whether a pointer of this kind may name the scalar, or a row of the column's table. */
    bool (*may_point_at)(enum pointer_kind kind, const struct column *column);
};

struct store *store_new(const struct catalog *catalog);
void store_free(struct store *store);

const struct catalog *store_catalog(const struct store *store);
const struct table_rules *store_rules(const struct store *store, const struct table *table);

/* Rows of any status. */
const struct row *store_get(struct store *store, const struct table *table, const struct key *key);
const struct row *store_after(struct store *store, const struct table *table,
                              const struct key *key);
const struct row *store_scalars(struct store *store);
size_t store_count(const struct store *store, const struct table *table);

/* Active rows whose instance starts with `prefix`, in order. A NULL prefix gives them all. */
const struct row *store_first(struct store *store, const struct table *table,
                              const struct key *prefix);
const struct row *store_next(struct store *store, const struct row *row, const struct key *prefix);
#define store_each(each, store, table, prefix)                                                     \
    for (const struct row *(each) = store_first(store, table, prefix); (each) != NULL;             \
         (each) = store_next(store, each, prefix))

/* The first active row whose first index is `name`, or NULL. */
const struct row *store_named(struct store *store, const struct table *table, const char *name);

/* Puts `row` at `key`, or empties that place if it is NULL. The store owns the new row, and the
 * caller the one returned. Nothing is checked: that is the job of a transaction. */
struct row *store_swap(struct store *store, const struct table *table, const struct key *key,
                       struct row *row);

/* Removes every row of a table that has no links. */
void store_clear(struct store *store, const struct table *table);

/* How many active rows link to exactly this target. */
unsigned store_referrers(const struct store *store, const struct target *target);

/* Until called again with NULL, tells `watcher` of each look-up, as an instance_hash(). */
void store_watch(struct store *store, void (*watcher)(uint64_t lookup, void *data), void *data);

/* A clock that advances with each change. */
uint64_t store_clock(const struct store *store);

/* False only if the look-up gives the same rows as it did at that time. The lowest bit of `lookup`
 * does not matter. */
bool store_changed_since(const struct store *store, uint64_t lookup, uint64_t clock);
