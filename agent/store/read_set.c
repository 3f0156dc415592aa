#include "store/read_set.h"

#include "base/hash.h"

struct read_set {
    GHashTable *hashes; /* a collision costs only a needless computation */
};

struct read_set *read_set_new(void)
{
    struct read_set *reads = g_new(struct read_set, 1);
    reads->hashes = g_hash_table_new(NULL, NULL);
    return reads;
}

void read_set_free(struct read_set *reads)
{
    if (reads)
        g_hash_table_unref(reads->hashes);
    g_free(reads);
}

void read_set_add(struct read_set *reads, const struct table *table, const struct instance *start)
{
    g_hash_table_add(reads->hashes, hash_as_key(instance_hash(table, start->ids, start->length)));
}

bool read_set_covers(const struct read_set *reads, const struct row *row)
{
    const struct instance *instance = row_instance(row);
    for (size_t length = 0; length <= instance->length; length++) {
        uint64_t hash = instance_hash(row_table(row), instance->ids, length);
        if (g_hash_table_contains(reads->hashes, hash_as_key(hash)))
            return true;
    }
    return false;
}
