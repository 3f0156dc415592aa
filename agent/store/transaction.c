#include "store/transaction.h"

#include "base/arena.h"
#include "base/hash.h"
#include "store/links.h"
#include "store/row_status.h"

struct transaction {
    struct store *store;
    struct arena *arena;
    GPtrArray *changes;
    GHashTable *by_row; /* instance_hash() -> struct change */
    bool applied;
};

struct transaction *transaction_new(struct store *store)
{
    struct transaction *transaction = g_new0(struct transaction, 1);
    transaction->store = store;
    transaction->arena = arena_new();
    transaction->changes = g_ptr_array_new();
    transaction->by_row = g_hash_table_new(NULL, NULL);
    return transaction;
}

void transaction_free(struct transaction *transaction)
{
    for (size_t i = 0; i < transaction->changes->len; i++) {
        struct change *change = transaction->changes->pdata[i];
        g_free(transaction->applied ? change->before : change->after);
    }
    g_hash_table_unref(transaction->by_row);
    g_ptr_array_unref(transaction->changes);
    arena_free(transaction->arena);
    g_free(transaction);
}

const GPtrArray *transaction_changes(const struct transaction *transaction)
{
    return transaction->changes;
}

static void *row_id(const struct table *table, const struct key *key)
{
    return hash_as_key(instance_hash(table, key->ids, key->length));
}

static struct change *change_at(struct transaction *transaction, const struct table *table,
                                const struct key *key)
{
    struct arena *arena = transaction->arena;
    struct change *change = g_hash_table_lookup(transaction->by_row, row_id(table, key));
    if (change)
        return change;

    change = arena_alloc(arena, sizeof *change);
    change->table = table;
    key_set(&change->key, key->ids, key->length);
    change->values = arena_alloc(arena, table->column_count * sizeof *change->values);
    change->positions = arena_alloc(arena, table->column_count * sizeof *change->positions);
    change->before = (struct row *)store_get(transaction->store, table, key);
    g_hash_table_insert(transaction->by_row, row_id(table, key), change);
    g_ptr_array_add(transaction->changes, change);
    return change;
}

void transaction_put(struct transaction *transaction, const struct column *column,
                     const struct key *key, struct value value, size_t position)
{
    struct change *change = change_at(transaction, column->table, key);
    if (value.size != 0)
        value.data = arena_copy(transaction->arena, value.data, value.size);
    change->values[column->slot] = value;
    change->positions[column->slot] = position;
}

void transaction_destroy_all(struct transaction *transaction, const struct table *table)
{
    struct key key = {0};
    for (const struct row *row = NULL; (row = store_after(transaction->store, table, &key));) {
        row_key(row, &key);
        transaction_put(transaction, table->status, &key, value_number(ROW_DESTROY), 0);
    }
}

void transaction_move(struct transaction *transaction, const struct row *row, const struct key *key)
{
    const struct table *table = row_table(row);
    struct key former;
    row_key(row, &former);
    change_at(transaction, table, &former); /* emptied, unless another row moves there */

    struct change *arrival = change_at(transaction, table, key);
    row_values(row, arrival->values);
    g_free(arrival->after);
    arrival->after = row_new(table, key, arrival->values);
}

void transaction_replace(struct transaction *transaction, const struct table *table,
                         const struct key *key, struct row *row)
{
    struct change *change = change_at(transaction, table, key);
    g_clear_pointer(&change->after, g_free);
    if (row == NULL)
        return;
    g_autofree struct value *values = g_new(struct value, table->column_count);
    row_values(row, values);
    if (table->changed)
        values[table->changed->slot] = value_number(g_get_monotonic_time());
    change->after = row_new(table, key, values);
    g_free(row);
}

static void switch_to(struct transaction *transaction, bool applied)
{
    if (transaction->applied == applied)
        return;
    for (size_t i = 0; i < transaction->changes->len; i++) {
        struct change *change = transaction->changes->pdata[i];
        store_swap(transaction->store, change->table, &change->key,
                   applied ? change->after : change->before);
    }
    transaction->applied = applied;
}

void transaction_apply(struct transaction *transaction)
{
    switch_to(transaction, true);
}

void transaction_revert(struct transaction *transaction)
{
    switch_to(transaction, false);
}

static bool check_links(struct store *store, const struct change *change, struct fault *fault)
{
    const struct row *row = change->after;
    bool was_active = change->before && row_is_active(change->before);
    if (row == NULL || !row_is_active(row)) {
        if (was_active && !links_check_retired(store, change->before, fault))
            return false;
        if (row == NULL)
            return true;
    }
    if (change->before == NULL && store_count(store, change->table) > MAX_ROWS_PER_TABLE)
        return refuse_as(fault, REFUSAL_RESOURCE_UNAVAILABLE, row, change->table->status,
                         "a table holds at most %d rows. Destroy unused ones.", MAX_ROWS_PER_TABLE);

    for (const struct link *link = store_rules(store, change->table)->links; link && link->column;
         link++) {
        bool given = change->values[link->column->slot].present;
        /* A binding that a restart left dangling must not block a SET of another scalar. */
        bool must_hold = row_is_active(row) && (given || change->table->status != NULL);
        if (given && link->pointer && !link_check_kind(store, link, row, fault))
            return false;
        if ((must_hold || (given && (link->pointer || link->strict))) &&
            !link_check_target(store, link, row, given, must_hold, fault))
            return false;
    }
    return true;
}

static bool check_row(struct store *store, const struct row *row, GHashTable *depths,
                      struct fault *fault)
{
    const struct table_rules *rules = store_rules(store, row_table(row));
    return links_check_nesting(store, row, depths, fault) &&
           (rules->check == NULL || rules->check(store, row, fault));
}

static bool check_result(const struct transaction *transaction, struct fault *fault)
{
    const GPtrArray *changes = transaction->changes;
    for (size_t i = 0; i < changes->len; i++)
        if (!check_links(transaction->store, changes->pdata[i], fault))
            return false;

    g_autoptr(GHashTable) depths = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < changes->len; i++) {
        const struct row *row = ((const struct change *)changes->pdata[i])->after;
        if (row && row_is_active(row) && !check_row(transaction->store, row, depths, fault))
            return false;
    }
    return true;
}

bool transaction_prepare(struct transaction *transaction, struct fault *fault)
{
    struct store *store = transaction->store;
    for (size_t i = 0; i < transaction->changes->len; i++) {
        struct change *change = transaction->changes->pdata[i];
        if (!row_status_step(store_rules(store, change->table), change, fault))
            return false;
    }

    transaction_apply(transaction);
    if (check_result(transaction, fault))
        return true;
    transaction_revert(transaction);
    return false;
}

size_t transaction_blame(const struct transaction *transaction, const struct fault *fault)
{
    if (fault->table == NULL)
        return 0;
    const struct table *table = fault->table;
    const struct change *change =
        g_hash_table_lookup(transaction->by_row, row_id(table, &fault->key));
    if (change == NULL)
        return 0;
    if (fault->column && fault->column->table == table && change->positions[fault->column->slot])
        return change->positions[fault->column->slot];
    if (table->status && change->positions[table->status->slot])
        return change->positions[table->status->slot];

    size_t first = 0;
    for (size_t i = 0; i < table->column_count; i++)
        if (change->positions[i] && (first == 0 || change->positions[i] < first))
            first = change->positions[i];
    return first;
}
