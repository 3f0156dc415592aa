#include "netfilter/tally.h"

#include <string.h>

struct tally {
    uint32_t rule_count;
    uint32_t offsets[]; /* of each rule's name within the tally, or 0; the names follow */
};

struct tally *tally_new(const struct chain *chain)
{
    size_t header = sizeof(struct tally) + chain->rule_count * sizeof(uint32_t);
    size_t size = header;
    for (size_t i = 0; i < chain->rule_count; i++)
        size += chain->rules[i].counter ? strlen(chain->rules[i].counter) + 1 : 0;
    if (size == header)
        return NULL;

    struct tally *tally = g_malloc0(size);
    tally->rule_count = chain->rule_count;
    char *next = (char *)tally + header;
    for (size_t i = 0; i < chain->rule_count; i++) {
        if (chain->rules[i].counter) {
            tally->offsets[i] = (uint32_t)(next - (char *)tally);
            next = g_stpcpy(next, chain->rules[i].counter) + 1;
        }
    }
    return tally;
}

void tally_add(const struct tally *tally, size_t position, struct counter counted,
               GHashTable *totals)
{
    if (!tally || position >= tally->rule_count || !tally->offsets[position] || !counted.packets)
        return;

    const char *name = (const char *)tally + tally->offsets[position];
    struct counter *total = g_hash_table_lookup(totals, name);
    if (total == NULL) {
        total = g_new0(struct counter, 1);
        g_hash_table_insert(totals, g_strdup(name), total);
    }
    total->packets += counted.packets;
    total->octets += counted.octets;
}
