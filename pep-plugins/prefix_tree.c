#include "prefix_tree.h"

#include <string.h>

enum { OCTET = 8, SAMPLE_BITS = 32 };

/* A prefix that has a node, or asks for one. */
struct claim {
    struct prefix prefix;
    struct record *record; /* its own, in its parent's node */
    uint64_t heat;         /* its peak rate, fading; so it is never above its parent's */
};

struct prefix_tree {
    struct record *records;
    uint32_t capacity, threshold;
    GArray *spare;    /* uint32_t: the nodes that are not in use */
    uint64_t heats[]; /* by node */
};

struct survey {
    struct prefix_tree *tree;
    gint64 microseconds;
    GArray *claims, *busy;
};

/* In packets: all of a prefix's, and those that no busy prefix within it accounts for. */
struct counts {
    struct rates all, rest;
};

struct prefix_tree *prefix_tree_new(struct record *records, uint32_t capacity, uint32_t threshold)
{
    struct prefix_tree *tree = g_malloc0(sizeof *tree + capacity * sizeof *tree->heats);
    *tree = (struct prefix_tree){records, capacity, threshold,
                                 g_array_new(FALSE, FALSE, sizeof(uint32_t))};
    for (uint32_t node = capacity - 1; node >= ROOT_COUNT; node--)
        g_array_append_val(tree->spare, node);
    return tree;
}

void prefix_tree_free(struct prefix_tree *tree)
{
    g_array_unref(tree->spare);
    g_free(tree);
}

uint32_t prefix_tree_nodes(const struct prefix_tree *tree)
{
    return tree->capacity - tree->spare->len;
}

static struct record *record_at(const struct prefix_tree *tree, uint32_t node, unsigned octet)
{
    return &tree->records[(size_t)node * NODE_RECORDS + octet];
}

static struct prefix narrower(struct prefix prefix, unsigned octet)
{
    prefix.address.bytes[prefix.length / OCTET] = (uint8_t)octet;
    prefix.length += OCTET;
    return prefix;
}

static bool is_host(const struct prefix *prefix)
{
    return prefix->length == prefix->address.size * OCTET;
}

static void add(struct rates *sum, struct rates more)
{
    sum->sent += more.sent;
    sum->received += more.received;
}

static struct rates per_second(const struct survey *survey, struct rates packets)
{
    uint64_t time = (uint64_t)survey->microseconds;
    return (struct rates){packets.sent * G_USEC_PER_SEC / time,
                          packets.received * G_USEC_PER_SEC / time};
}

static struct counts survey_node(struct survey *survey, uint32_t node, struct prefix prefix);

static struct counts survey_record(struct survey *survey, struct record *record,
                                   struct prefix prefix)
{
    struct prefix_tree *tree = survey->tree;
    uint32_t child = record->child;
    struct rates own = {__atomic_exchange_n(&record->sent, 0, __ATOMIC_RELAXED),
                        __atomic_exchange_n(&record->received, 0, __ATOMIC_RELAXED)};
    struct counts counts = child ? survey_node(survey, child, prefix) : (struct counts){0};
    add(&counts.all, own);
    if (child == 0) /* else these came just before it was divided, and may all be one host's */
        add(&counts.rest, own);

    uint64_t heat = rates_peak(per_second(survey, counts.all));
    if (child)
        heat = MAX(heat, tree->heats[child] * 3 / 4);
    if (child || (heat >= tree->threshold && !is_host(&prefix)))
        g_array_append_vals(survey->claims, &(struct claim){prefix, record, heat}, 1);

    struct busy_prefix busy = {prefix, per_second(survey, counts.rest), child || is_host(&prefix)};
    if (rates_peak(busy.rates) >= tree->threshold) {
        g_array_append_val(survey->busy, busy);
        counts.rest = (struct rates){0};
    }
    return counts;
}

static struct counts survey_node(struct survey *survey, uint32_t node, struct prefix prefix)
{
    struct counts sum = {0};
    for (unsigned octet = 0; octet < NODE_RECORDS; octet++) {
        struct record *record = record_at(survey->tree, node, octet);
        if ((record->sent | record->received | record->child) == 0)
            continue;
        struct counts counts = survey_record(survey, record, narrower(prefix, octet));
        add(&sum.all, counts.all);
        add(&sum.rest, counts.rest);
    }
    return sum;
}

static void fold(struct prefix_tree *tree, struct record *record)
{
    g_array_append_val(tree->spare, record->child);
    __atomic_store_n(&record->child, 0, __ATOMIC_RELEASE);
}

static void divide(struct prefix_tree *tree, struct record *record)
{
    uint32_t node = g_array_index(tree->spare, uint32_t, tree->spare->len - 1);
    g_array_set_size(tree->spare, tree->spare->len - 1);
    memset(record_at(tree, node, 0), 0, NODE_BYTES);
    tree->heats[node] = 0;
    __atomic_store_n(&record->child, node, __ATOMIC_RELEASE);
}

/* A flood from or to one address is likely to be the sample, which saves a survey for each octet.
 * After a wrong guess these nodes are cold, and the next survey folds them. */
static void follow_sample(struct prefix_tree *tree, const struct claim *claim)
{
    struct record *record = claim->record;
    uint32_t sample = record->sample;
    unsigned end = MIN(claim->prefix.length + SAMPLE_BITS, claim->prefix.address.size * OCTET);
    for (unsigned length = claim->prefix.length + OCTET; length < end && tree->spare->len != 0;
         length += OCTET, sample <<= OCTET) {
        record = record_at(tree, record->child, sample >> (SAMPLE_BITS - OCTET));
        divide(tree, record);
    }
}

/* A parent comes before its children, so any first part of this order is a tree. */
static int hottest_first(const void *left, const void *right)
{
    const struct claim *a = left;
    const struct claim *b = right;
    if (a->heat != b->heat)
        return a->heat > b->heat ? -1 : 1;
    return a->prefix.length - b->prefix.length;
}

static void reshape(struct prefix_tree *tree, GArray *claims)
{
    g_array_sort(claims, hottest_first);
    const struct claim *all = (const struct claim *)claims->data;
    size_t granted = MIN(claims->len, tree->capacity - ROOT_COUNT);
    while (granted != 0 && all[granted - 1].heat < tree->threshold / 2)
        granted--;

    for (size_t i = granted; i < claims->len; i++)
        if (all[i].record->child)
            fold(tree, all[i].record);
    g_autoptr(GPtrArray) fresh = g_ptr_array_new();
    for (size_t i = 0; i < granted; i++) {
        if (all[i].record->child == 0) {
            divide(tree, all[i].record);
            g_ptr_array_add(fresh, (void *)&all[i]);
        }
        tree->heats[all[i].record->child] = all[i].heat;
    }
    for (size_t i = 0; i < fresh->len; i++)
        follow_sample(tree, fresh->pdata[i]);
}

GArray *prefix_tree_survey(struct prefix_tree *tree, gint64 microseconds)
{
    g_autoptr(GArray) claims = g_array_new(FALSE, FALSE, sizeof(struct claim));
    struct survey survey = {tree, microseconds, claims,
                            g_array_new(FALSE, FALSE, sizeof(struct busy_prefix))};
    survey_node(&survey, IPV4_ROOT, (struct prefix){.address.size = sizeof(struct in_addr)});
    survey_node(&survey, IPV6_ROOT, (struct prefix){.address.size = sizeof(struct in6_addr)});
    reshape(tree, claims);
    return survey.busy;
}
