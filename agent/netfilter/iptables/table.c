#include "netfilter/iptables/table.h"

#include "base/error.h"
#include "netfilter/iptables/kernel.h"
#include "netfilter/iptables/successor.h"
#include "netfilter/tally.h"

#include <errno.h>
#include <malloc.h>
#include <string.h>

enum {
    MANY_CHAINS = 8192,
    REST_FACTOR = 100, /* after a look at the seal, in times its duration */
};

/* A chain of the next table that is not built in. */
struct part {
    const char *name;
    const struct chain *chain; /* NULL for another's, or for one of ours that stays empty */
    const struct span *span;   /* NULL unless the kernel has it as it is to be */
};

/* One sync in progress. */
struct change {
    struct kernel_table *table;
    const struct ruleset *ruleset;
    const struct image *image;
    GArray *parts;
    bool *wanted; /* for each span: whether the ruleset has a chain of its name */
    bool sealed;  /* the table is as the last sync left it */
    bool needed;
};

void kernel_table_init(struct kernel_table *table)
{
    table->tallies = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

void kernel_table_clear(struct kernel_table *table)
{
    g_hash_table_unref(table->tallies);
    copy_clear(&table->copy);
}

static bool calls_ours(const struct cursor *cursor)
{
    return cursor->callee && cursor->callee->ours;
}

bool kernel_table_has_others(enum family family, const char *name)
{
    struct table_copy copy = {family, name};
    struct image *image = copy_read(&copy) ? image_new(&copy) : NULL;
    bool others = false;
    for (size_t i = 0; image && i < image->spans->len; i++) {
        struct cursor cursor = cursor_first(image, image_span(image, i));
        each_rule (cursor)
            others |= !cursor.span->ours && !calls_ours(&cursor);
    }
    g_clear_pointer(&image, image_free);
    copy_clear(&copy);
    return others;
}

/* A rule that was moved, or swapped for one of its size, leaves the shape as it was. */
bool kernel_table_disturbed(struct kernel_table *table)
{
    if (xtables_shape(table->copy.family, table->copy.name) != table->shape)
        return true;
    gint64 start = g_get_monotonic_time();
    if (!table->in_use || start < table->rest_until)
        return false;
    if (!copy_is_sealed(&table->copy))
        return true;
    gint64 end = g_get_monotonic_time();
    table->rest_until = end + REST_FACTOR * (end - start);
    return false;
}

void kernel_table_count(struct kernel_table *table, GHashTable *totals)
{
    if (g_hash_table_size(table->tallies) == 0 || !copy_read(&table->copy))
        return;
    struct image *image = image_new(&table->copy);
    for (size_t i = 0; i < image->spans->len; i++) {
        struct cursor cursor = cursor_first(image, image_span(image, i));
        const struct tally *tally = g_hash_table_lookup(table->tallies, cursor.span->name);
        each_rule (cursor)
            tally_add(tally, cursor.position, entry_counter(cursor.entry, image->family), totals);
    }
    image_free(image);
    copy_put_away(&table->copy);
}

/* The name vouches for the content, unless someone has added or removed rules. */
static bool is_intact(const struct image *image, const struct span *span, const struct chain *chain)
{
    if (span == NULL || span->rule_count != chain->rule_count)
        return false;
    struct cursor cursor = cursor_first(image, span);
    each_rule (cursor)
        if (strcmp(cursor.callee ? cursor.callee->name : cursor.view.target,
                   entry_target(&chain->rules[cursor.position])) != 0)
            return false;
    return true;
}

static void list_wanted(struct change *change, const GPtrArray *chains)
{
    for (size_t i = 0; i < chains->len; i++) {
        const struct chain *chain = chains->pdata[i];
        struct part part = {chain->name, chain, image_find(change->image, chain->name)};
        if (part.span)
            change->wanted[part.span - image_span(change->image, 0)] = true;
        if (change->sealed ? part.span == NULL || part.span->rule_count == 0
                           : !is_intact(change->image, part.span, chain)) {
            part.span = NULL;
            change->needed = true;
        }
        g_array_append_val(change->parts, part);
    }
}

static const struct chain *hook_chain(const struct change *change, const struct span *built_in)
{
    enum hook hook =
        change->table->first_hook == HOOK_SOURCE_NAT && built_in->hook == NF_INET_POST_ROUTING
            ? HOOK_SOURCE_NAT
            : (enum hook)built_in->hook;
    return hook >= change->table->first_hook ? change->ruleset->hooks[hook] : NULL;
}

/* The call to our chain must come first, where no other rule can end the walk before it. */
static bool is_hooked(const struct change *change, const struct span *built_in)
{
    const struct chain *wanted = hook_chain(change, built_in);
    bool in_place = wanted == NULL;
    struct cursor cursor = cursor_first(change->image, built_in);
    each_rule (cursor) {
        if (!calls_ours(&cursor))
            continue;
        if (in_place || cursor.position != 0 || strcmp(cursor.callee->name, wanted->name) != 0)
            return false;
        in_place = true;
    }
    return in_place;
}

/* A stale chain of ours that somebody else's jumps to stays, empty. */
static void list_others(struct change *change)
{
    const struct image *image = change->image;
    g_autoptr(GHashTable) called = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < image->spans->len; i++) {
        const struct span *span = image_span(image, i);
        if (span->hook != NOT_BUILT_IN) {
            change->needed |= !is_hooked(change, span);
        } else if (!span->ours) {
            g_array_append_val(change->parts, ((struct part){span->name, NULL, span}));
            struct cursor cursor = cursor_first(image, span);
            each_rule (cursor)
                g_hash_table_add(called, (void *)cursor.callee);
        }
    }
    for (size_t i = 0; i < image->spans->len; i++) {
        const struct span *span = image_span(image, i);
        if (!span->ours || change->wanted[i])
            continue;
        bool stays = g_hash_table_contains(called, span);
        if (stays)
            g_array_append_val(change->parts, ((struct part){span->name}));
        change->needed |= !stays || span->rule_count != 0;
    }
}

static void write_others(struct successor *successor, const struct image *image,
                         const struct span *span)
{
    struct cursor cursor = cursor_first(image, span);
    each_rule (cursor)
        if (span->hook == NOT_BUILT_IN || !calls_ours(&cursor))
            successor_copy(successor, &cursor);
    successor_copy(successor, &cursor);
}

static void write_built_in(struct successor *successor, const struct change *change,
                           const struct span *span)
{
    const struct chain *wanted = hook_chain(change, span);
    struct cursor first = cursor_first(change->image, span);
    successor_begin_chain(successor, NULL, span->hook);
    if (wanted)
        successor_add(successor, &(struct rule){.target = TARGET_CALL, .chain = wanted},
                      calls_ours(&first) ? span->index : NEW_RULE);
    write_others(successor, change->image, span);
}

static void write_part(struct successor *successor, const struct image *image,
                       const struct part *part)
{
    successor_begin_chain(successor, part->name, NOT_BUILT_IN);
    if (part->span && !part->span->ours) {
        write_others(successor, image, part->span);
        return;
    }
    for (uint32_t i = 0; part->chain && i < part->chain->rule_count; i++)
        successor_add(successor, &part->chain->rules[i],
                      part->span ? part->span->index + i : NEW_RULE);
    successor_add(successor, &(struct rule){.target = TARGET_RETURN}, NEW_RULE);
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct part *)a)->name, ((const struct part *)b)->name);
}

/* The kernel gives the counters as they were at the switch, so no packet goes uncounted. */
static void retire_stale(const struct change *change, const struct xt_counters *counted,
                         GHashTable *totals)
{
    for (size_t i = 0; i < change->image->spans->len; i++) {
        const struct span *span = image_span(change->image, i);
        if (!span->ours || change->wanted[i])
            continue;
        const struct tally *tally = g_hash_table_lookup(change->table->tallies, span->name);
        for (uint32_t at = 0; at < span->rule_count; at++) {
            const struct xt_counters *each = &counted[span->index + at];
            tally_add(tally, at, (struct counter){each->pcnt, each->bcnt}, totals);
        }
        g_hash_table_remove(change->table->tallies, span->name);
    }
}

/* Returns 0 or an errno. */
static int switch_over(struct change *change, GHashTable *totals)
{
    const struct image *image = change->image;
    struct successor *successor = successor_new(image, &change->table->copy);
    for (size_t i = 0; i < image->spans->len; i++)
        if (image_span(image, i)->hook != NOT_BUILT_IN)
            write_built_in(successor, change, image_span(image, i));
    g_array_sort(change->parts, by_name);
    for (size_t i = 0; i < change->parts->len; i++)
        write_part(successor, image, &g_array_index(change->parts, struct part, i));

    g_autofree struct xt_counters *counted = successor_commit(successor);
    if (counted == NULL)
        return errno;
    retire_stale(change, counted, totals);
    return 0;
}

static bool refused(const struct kernel_table *table, int failure, GError **error)
{
    bool absent = failure == ENOENT || failure == ENOPROTOOPT;
    return fail(error, "the kernel refused the %s table of %s-legacy: %s. Its log may say more.",
                table->copy.name, table->copy.family == FAMILY_IPV6 ? "ip6tables" : "iptables",
                absent ? "it lacks a module that the rules need" : g_strerror(failure));
}

bool kernel_table_sync(struct kernel_table *table, struct ruleset *ruleset, GHashTable *totals,
                       uint64_t *commits, GError **error)
{
    g_autoptr(GPtrArray) chains = ruleset_reach(ruleset, table->first_hook, table->last_hook);
    table->shape = xtables_shape(table->copy.family, table->copy.name);
    table->in_use = chains->len != 0;
    if (!table->in_use && table->shape == 0)
        return true;
    if (chains->len > MANY_CHAINS) /* the copy is about to make the agent as large as it gets */
        malloc_trim(0);
    bool sealed = table->copy.bytes && copy_is_sealed(&table->copy);
    if (!sealed && !copy_read(&table->copy))
        return refused(table, errno, error);

    struct image *image = image_new(&table->copy);
    g_autoptr(GArray) parts = g_array_sized_new(FALSE, FALSE, sizeof(struct part), chains->len);
    g_autofree bool *wanted = g_new0(bool, image->spans->len);
    struct change change = {table, ruleset, image, parts, wanted, sealed};
    list_wanted(&change, chains);
    list_others(&change);
    *commits += change.needed;
    int failure = change.needed ? switch_over(&change, totals) : 0;
    image_free(image);
    if (table->in_use && !change.needed && !sealed)
        copy_end_seal(&table->copy, copy_begin_seal(&table->copy));
    copy_put_away(&table->copy);
    table->shape = xtables_shape(table->copy.family, table->copy.name);
    if (failure != 0)
        return refused(table, failure, error);

    for (size_t i = 0; i < parts->len; i++) {
        const struct part *part = &g_array_index(parts, struct part, i);
        if (part->chain && !(sealed && part->span))
            g_hash_table_insert(table->tallies, g_strdup(part->name), tally_new(part->chain));
    }
    return true;
}
