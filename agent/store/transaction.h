/* One SET: any number of values, in any order, that take effect together or not at all.
 *
 * Only the final state is judged, so rows that refer to each other can come and go together. */
#pragma once

#include "store/store.h"

enum { MAX_ROWS_PER_TABLE = 1000000 };

struct transaction;

/* All that a transaction does to one row. */
struct change {
    const struct table *table;
    struct key key;
    struct value *values;       /* by slot: those that were given */
    size_t *positions;          /* by slot: where in the request, from 1; 0 if not from there */
    struct row *before, *after; /* NULL where there is no row; `after` is set by preparing */
};

struct transaction *transaction_new(struct store *store);

/* Leaves the store as it is now, whether the transaction is applied or not. */
void transaction_free(struct transaction *transaction);

/* Refuses a value that the column could never hold, or an instance that it could never have. */
bool check_value(const struct store *store, const struct column *column, const struct key *key,
                 struct value value, struct fault *fault);

/* Adds a value, unchecked. The agent's own values have position 0. */
void transaction_put(struct transaction *transaction, const struct column *column,
                     const struct key *key, struct value value, size_t position);

/* Adds the destruction of every row of the table, whatever its status. */
void transaction_destroy_all(struct transaction *transaction, const struct table *table);

/* Gives a row that nothing links to another instance. A transaction of moves is applied without
 * being prepared. */
void transaction_move(struct transaction *transaction, const struct row *row,
                      const struct key *key);

/* Takes the row over, to stand at `key`; NULL empties that place. A transaction of replacements,
 * too, is applied without being prepared. */
void transaction_replace(struct transaction *transaction, const struct table *table,
                         const struct key *key, struct row *row);

/* Works out the new rows, applies them and checks the result. On refusal nothing is applied. */
bool transaction_prepare(struct transaction *transaction, struct fault *fault);

/* Once prepared, these switch the store between the two states. Each is idempotent. */
void transaction_apply(struct transaction *transaction);
void transaction_revert(struct transaction *transaction);

const GPtrArray *transaction_changes(const struct transaction *transaction); /* struct change * */

/* The position in the request that is most to blame for the fault, or 0 if none stands out. */
size_t transaction_blame(const struct transaction *transaction, const struct fault *fault);
