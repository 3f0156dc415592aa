#include "store/store.h"

#include "base/hash.h"
#include "mib.h"
#include "store/links.h"

enum { BUCKET_COUNT = 1 << 16, BUCKETS_PER_SHELF = 64 };

struct store {
    const struct catalog *catalog;
    const struct table_rules *rules[MIB_TABLE_COUNT];
    GTree *rows[MIB_TABLE_COUNT]; /* struct instance -> struct row, which holds that instance */
    GHashTable *referrers;        /* instance_hash() of a target -> count */
    GTreeNode *cursors[MIB_TABLE_COUNT]; /* the row last given, from which the next is one step */

    void (*watcher)(uint64_t lookup, void *data);
    void *watcher_data;
    uint64_t clock;
    uint64_t *changed; /* by bucket_of() a look-up: the clock when its rows last changed */
    uint64_t shelves[BUCKET_COUNT / BUCKETS_PER_SHELF]; /* the latest of each; these fit a cache */
};

static const struct key scalar_key = {1, {0}};

static int compare(const void *a, const void *b, void *unused G_GNUC_UNUSED)
{
    return instance_compare(a, b);
}

struct store *store_new(const struct catalog *catalog)
{
    struct store *store = g_new0(struct store, 1);
    store->catalog = catalog;
    store->changed = g_new0(uint64_t, BUCKET_COUNT);
    store->referrers = g_hash_table_new(NULL, NULL);
    for (size_t id = 0; id < MIB_TABLE_COUNT; id++)
        store->rows[id] = g_tree_new_full(compare, NULL, NULL, g_free);
    for (const struct table_rules *const *rules = catalog->tables; *rules; rules++)
        store->rules[(*rules)->table->id] = *rules;

    g_autofree struct value *values = g_new(struct value, mib_scalars.column_count);
    for (size_t i = 0; i < mib_scalars.column_count; i++)
        values[i] = mib_scalars.columns[i]->initial;
    store_swap(store, &mib_scalars, &scalar_key, row_new(&mib_scalars, &scalar_key, values));
    return store;
}

void store_free(struct store *store)
{
    for (size_t id = 0; id < MIB_TABLE_COUNT; id++)
        g_tree_unref(store->rows[id]);
    g_hash_table_unref(store->referrers);
    g_free(store->changed);
    g_free(store);
}

const struct catalog *store_catalog(const struct store *store)
{
    return store->catalog;
}

const struct table_rules *store_rules(const struct store *store, const struct table *table)
{
    return store->rules[table->id];
}

size_t store_count(const struct store *store, const struct table *table)
{
    return (size_t)g_tree_nnodes(store->rows[table->id]);
}

void store_watch(struct store *store, void (*watcher)(uint64_t lookup, void *data), void *data)
{
    store->watcher = watcher;
    store->watcher_data = data;
}

uint64_t store_clock(const struct store *store)
{
    return store->clock;
}

static size_t bucket_of(uint64_t lookup)
{
    return (lookup >> 1) % BUCKET_COUNT;
}

bool store_changed_since(const struct store *store, uint64_t lookup, uint64_t clock)
{
    size_t bucket = bucket_of(lookup);
    return store->shelves[bucket / BUCKETS_PER_SHELF] > clock && store->changed[bucket] > clock;
}

static void note_change(struct store *store, const struct row *row)
{
    uint64_t lookups[INDEX_MAX + 1];
    store->clock++;
    store->cursors[row_table(row)->id] = NULL;
    for (size_t i = row_lookups(row, lookups); i-- > 0;) {
        size_t bucket = bucket_of(lookups[i]);
        store->changed[bucket] = store->shelves[bucket / BUCKETS_PER_SHELF] = store->clock;
    }
}

static struct instance borrow(const struct key *key)
{
    return key ? (struct instance){key->ids, key->length} : (struct instance){0};
}

static void note_read(struct store *store, const struct table *table, const struct key *key)
{
    struct instance start = borrow(key);
    if (store->watcher)
        store->watcher(instance_hash(table, start.ids, start.length), store->watcher_data);
}

const struct row *store_get(struct store *store, const struct table *table, const struct key *key)
{
    struct instance instance = borrow(key);
    note_read(store, table, key);
    return g_tree_lookup(store->rows[table->id], &instance);
}

const struct row *store_after(struct store *store, const struct table *table, const struct key *key)
{
    struct instance instance = borrow(key);
    note_read(store, table, NULL);
    GTreeNode *node = g_tree_upper_bound(store->rows[table->id], &instance);
    return node ? g_tree_node_value(node) : NULL;
}

const struct row *store_scalars(struct store *store)
{
    return store_get(store, &mib_scalars, &scalar_key);
}

static const struct row *active_from(struct store *store, GTreeNode *node, const struct key *prefix)
{
    struct instance start = borrow(prefix);
    for (; node && instance_starts_with(g_tree_node_key(node), &start);
         node = g_tree_node_next(node)) {
        const struct row *row = g_tree_node_value(node);
        if (row_is_active(row)) {
            store->cursors[row_table(row)->id] = node;
            return row;
        }
    }
    return NULL;
}

const struct row *store_first(struct store *store, const struct table *table,
                              const struct key *prefix)
{
    struct instance start = borrow(prefix);
    note_read(store, table, prefix);
    return active_from(store, g_tree_lower_bound(store->rows[table->id], &start), prefix);
}

const struct row *store_next(struct store *store, const struct row *row, const struct key *prefix)
{
    size_t id = row_table(row)->id;
    GTreeNode *cursor = store->cursors[id];
    return active_from(store,
                       cursor && g_tree_node_value(cursor) == row
                           ? g_tree_node_next(cursor)
                           : g_tree_upper_bound(store->rows[id], row_instance(row)),
                       prefix);
}

const struct row *store_named(struct store *store, const struct table *table, const char *name)
{
    struct key key;
    key.length = 0;
    key_add_name(&key, name);
    return store_first(store, table, &key);
}

static void *target_id(const struct target *target)
{
    return hash_as_key(instance_hash(target->table, target->key.ids, target->key.length));
}

unsigned store_referrers(const struct store *store, const struct target *target)
{
    return GPOINTER_TO_UINT(g_hash_table_lookup(store->referrers, target_id(target)));
}

static void count_links(struct store *store, const struct row *row, int change)
{
    if (row == NULL || !row_is_active(row))
        return;
    const struct table_rules *rules = store_rules(store, row_table(row));
    for (const struct link *link = rules ? rules->links : NULL; link && link->column; link++) {
        struct target target;
        if (!link_target(link, row, &target))
            continue;
        unsigned count = store_referrers(store, &target) + (unsigned)change;
        if (count == 0)
            g_hash_table_remove(store->referrers, target_id(&target));
        else
            g_hash_table_insert(store->referrers, target_id(&target), GUINT_TO_POINTER(count));
    }
}

struct row *store_swap(struct store *store, const struct table *table, const struct key *key,
                       struct row *row)
{
    GTree *rows = store->rows[table->id];
    struct instance instance = borrow(key);
    struct row *former = g_tree_lookup(rows, &instance);
    if (former)
        g_tree_steal(rows, &instance);
    if (row)
        g_tree_insert(rows, (void *)row_instance(row), row);
    if (row || former)
        note_change(store, row ? row : former);
    count_links(store, former, -1);
    count_links(store, row, +1);
    return former;
}

void store_clear(struct store *store, const struct table *table)
{
    store->cursors[table->id] = NULL;
    g_tree_remove_all(store->rows[table->id]);
}
