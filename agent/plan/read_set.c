#include "plan/read_set.h"

/* Half of each look-up's hash is enough, since a collision costs only a needless plan; and GLib
 * then stores it in half the room. */
static GHashTable *table_of(const struct read_set *reads)
{
    return (GHashTable *)reads;
}

struct read_set *read_set_new(void)
{
    return (struct read_set *)g_hash_table_new(NULL, NULL);
}

struct read_set *read_set_ref(struct read_set *reads)
{
    g_hash_table_ref(table_of(reads));
    return reads;
}

void read_set_unref(struct read_set *reads)
{
    g_hash_table_unref(table_of(reads));
}

void read_set_add(struct read_set *reads, uint64_t lookup)
{
    g_hash_table_add(table_of(reads), GUINT_TO_POINTER(lookup >> 32));
}

bool read_set_covers(const struct read_set *reads, const struct row *row)
{
    uint64_t lookups[INDEX_MAX + 1];
    for (size_t i = row_lookups(row, lookups); i-- > 0;)
        if (g_hash_table_contains(table_of(reads), GUINT_TO_POINTER(lookups[i] >> 32)))
            return true;
    return false;
}
