#include "store/links.h"

#include "base/hash.h"
#include "mib.h"
#include "store/oid.h"

bool link_target(const struct link *link, const struct row *row, struct target *target)
{
    struct value value = row_value(row, link->column);
    target->table = link->table;
    target->key.length = 0;
    if (!value.present || (column_holds_bytes(link->column) && value.size == 0))
        return false;

    if (link->resolve) {
        link->resolve(row, target);
    } else if (link->pointer == POINTER_NONE) {
        key_add_name(&target->key, value.data);
    } else {
        const struct column *column = pointer_split(value, &target->key);
        target->table = column && column->table != &mib_scalars ? column->table : NULL;
    }
    return target->table != NULL;
}

bool link_check_kind(const struct store *store, const struct link *link, const struct row *row,
                     struct fault *fault)
{
    struct key key;
    const struct column *column = pointer_split(row_value(row, link->column), &key);
    if (column == NULL || !store_catalog(store)->may_point_at(link->pointer, column))
        return refuse(fault, row, link->column,
                      "does not point at %s that this agent enforces. Name a column of its row "
                      "and the row's index, or its scalar.",
                      link->pointer == POINTER_FILTER ? "a filter" : "an action");
    if (!key_is_valid(column->table, &key))
        return refuse_as(fault, REFUSAL_INCONSISTENT_NAME, row, link->column,
                         "what follows %s is not an instance of it. Give the row's whole index.",
                         column->name);
    return true;
}

static bool any_row_under(struct store *store, const struct target *target)
{
    const struct row *row = store_get(store, target->table, &target->key);
    if (row == NULL)
        row = store_after(store, target->table, &target->key);
    struct instance start = {target->key.ids, target->key.length};
    return row && instance_starts_with(row_instance(row), &start);
}

bool link_check_target(struct store *store, const struct link *link, const struct row *row,
                       bool given, bool active, struct fault *fault)
{
    struct target target;
    if (!link_target(link, row, &target) || store_first(store, target.table, &target.key))
        return true;

    bool exists = any_row_under(store, &target);
    if (exists && !active)
        return true;
    g_autofree char *name = key_describe(target.table, &target.key);
    if (exists)
        return refuse(fault, row, link->column,
                      "%s is not active. Activate it first, or in the same SET.", name);
    /* RFC 4807 asks for inconsistentName only of a SET of the pointer itself. */
    enum refusal refusal =
        given && link->pointer ? REFUSAL_INCONSISTENT_NAME : REFUSAL_INCONSISTENT_VALUE;
    return refuse_as(fault, refusal, row, link->column,
                     "%s does not exist. Create it first, or in the same SET.", name);
}

static bool links_to(const struct store *store, const struct row *row, const struct target *wanted)
{
    for (const struct link *link = store_rules(store, row_table(row))->links; link && link->column;
         link++) {
        struct target target;
        if (link_target(link, row, &target) && target.table == wanted->table &&
            instance_compare(&(struct instance){target.key.ids, target.key.length},
                             &(struct instance){wanted->key.ids, wanted->key.length}) == 0)
            return true;
    }
    return false;
}

/* Scans every row, which only a refusal has to wait for. */
static char *describe_referrer(struct store *store, const struct target *target)
{
    for (const struct table_rules *const *rules = store_catalog(store)->tables; *rules; rules++) {
        store_each (row, store, (*rules)->table, NULL) {
            if (!links_to(store, row, target))
                continue;
            if (row_table(row) == &mib_scalars)
                return g_strdup("a global binding");
            struct key key;
            row_key(row, &key);
            return key_describe(row_table(row), &key);
        }
    }
    return g_strdup("another row");
}

static bool is_active_whole(struct store *store, const struct target *part)
{
    for (const struct table_rules *const *rules = store_catalog(store)->tables; *rules; rules++) {
        if ((*rules)->parts != part->table)
            continue;
        const struct row *whole = store_get(store, (*rules)->table, &part->key);
        if (whole && row_is_active(whole))
            return true;
    }
    return false;
}

bool links_check_retired(struct store *store, const struct row *row, struct fault *fault)
{
    struct target target = {.table = row_table(row)};
    for (row_key(row, &target.key); target.key.length > 0; target.key.length--) {
        bool referred = store_referrers(store, &target) > 0;
        if (!referred && !is_active_whole(store, &target))
            continue;
        if (store_first(store, target.table, &target.key))
            return true;
        if (!referred)
            return refuse(fault, row, target.table->status,
                          "is the last active part of an active row. Add another, or take both "
                          "out of service in one SET.");
        g_autofree char *referrer = describe_referrer(store, &target);
        return refuse(fault, row, target.table->status,
                      "is in use by %s. Change that first, or in the same SET.", referrer);
    }
    return true;
}

/* Only a table with links or parts can lead any further. */
static bool leads_on(const struct store *store, const struct table *table)
{
    const struct table_rules *rules = store_rules(store, table);
    return rules && (rules->links || rules->parts);
}

/* Each step counts, so one level of compound filters takes two: to the row, and to its parts. */
enum { MAX_STEPS = 4 * MAX_NESTING, ENDLESS = MAX_STEPS + 1 };

static unsigned steps_from(struct store *store, const struct row *row, GHashTable *depths,
                           unsigned taken);

static unsigned steps_through(struct store *store, const struct target *target, GHashTable *depths,
                              unsigned taken)
{
    if (!leads_on(store, target->table))
        return 1;
    if (taken > MAX_STEPS)
        return ENDLESS;

    void *id = hash_as_key(instance_hash(target->table, target->key.ids, target->key.length));
    unsigned steps = GPOINTER_TO_UINT(g_hash_table_lookup(depths, id));
    if (steps != 0)
        return steps;

    /* Whoever comes here before the loop ends has gone round a cycle. */
    g_hash_table_insert(depths, id, GUINT_TO_POINTER(ENDLESS));
    steps = 1;
    store_each (row, store, target->table, &target->key) {
        unsigned below = 1 + steps_from(store, row, depths, taken + 1);
        steps = MAX(steps, below);
    }
    g_hash_table_insert(depths, id, GUINT_TO_POINTER(steps));
    return steps;
}

static unsigned steps_from(struct store *store, const struct row *row, GHashTable *depths,
                           unsigned taken)
{
    const struct table_rules *rules = store_rules(store, row_table(row));
    struct target target = {.table = rules->parts};
    unsigned steps = 0;
    if (rules->parts) {
        row_key(row, &target.key);
        steps = steps_through(store, &target, depths, taken);
    }
    for (const struct link *link = rules->links; link && link->column; link++) {
        if (link_target(link, row, &target)) {
            unsigned through = steps_through(store, &target, depths, taken);
            steps = MAX(steps, through);
        }
    }
    return steps;
}

bool links_check_nesting(struct store *store, const struct row *row, GHashTable *depths,
                         struct fault *fault)
{
    if (steps_from(store, row, depths, 0) <= MAX_STEPS)
        return true;

    const struct link *link = store_rules(store, row_table(row))->links;
    for (struct target target; link && link->column; link++)
        if (link_target(link, row, &target) && steps_through(store, &target, depths, 0) > MAX_STEPS)
            break;
    return refuse(fault, row, link ? link->column : NULL,
                  "would make a cycle, or nest deeper than %d. Nothing may contain itself.",
                  MAX_NESTING);
}
