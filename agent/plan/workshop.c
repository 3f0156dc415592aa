#include "plan/workshop.h"

#include "base/hash.h"

enum { SLACK_BYTES = 8 << 20 };

/* A source is a look-up with its lowest bit set, or the address of a memo, or this. */
enum { SPOILT = 0 };

static void furnish(struct workshop *workshop)
{
    workshop->epoch++;
    workshop->arena = arena_new();
    workshop->forest = (struct forest){workshop->arena, g_hash_table_new(NULL, NULL)};
    for (enum family family = 0; family < FAMILY_COUNT; family++)
        workshop->expanders[family] = expander_new(&workshop->forest, family);
    workshop->expansions = g_hash_table_new(NULL, NULL);
    workshop->memos = g_hash_table_new(NULL, NULL);
    workshop->lineups = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    workshop->reads = read_set_new();
}

static void empty(struct workshop *workshop)
{
    for (enum family family = 0; family < FAMILY_COUNT; family++)
        expander_free(workshop->expanders[family]);
    g_hash_table_unref(workshop->forest.nodes);
    g_hash_table_unref(workshop->expansions);
    g_hash_table_unref(workshop->memos);
    g_hash_table_unref(workshop->lineups);
    read_set_unref(workshop->reads);
    arena_free(workshop->arena);
}

struct workshop *workshop_new(void)
{
    struct workshop *workshop = g_new0(struct workshop, 1);
    workshop->trail = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    furnish(workshop);
    return workshop;
}

void workshop_free(struct workshop *workshop)
{
    empty(workshop);
    g_array_unref(workshop->trail);
    g_free(workshop);
}

static void add_source(struct workshop *workshop, uint64_t source)
{
    if (workshop->making != 0)
        g_array_append_val(workshop->trail, source);
}

void memo_depend(struct workshop *workshop, uint64_t lookup)
{
    add_source(workshop, lookup | 1);
}

void memo_spoil(struct workshop *workshop)
{
    add_source(workshop, SPOILT);
}

static void on_lookup(uint64_t lookup, void *data)
{
    struct workshop *workshop = data;
    read_set_add(workshop->reads, lookup);
    memo_depend(workshop, lookup);
}

struct read_set *workshop_open(struct workshop *workshop, struct store *store)
{
    if (arena_is_outgrown(workshop->arena, SLACK_BYTES)) {
        empty(workshop);
        furnish(workshop);
    }
    workshop->run++;
    workshop->store = store;
    store_watch(store, on_lookup, workshop);
    return read_set_ref(workshop->reads);
}

void workshop_close(struct workshop *workshop)
{
    store_watch(workshop->store, NULL, NULL);
}

bool memo_is_good(const struct workshop *workshop, struct memo *memo)
{
    for (size_t i = 0; i < memo->source_count && memo->good_in_run != workshop->run; i++) {
        uint64_t source = memo->sources[i];
        if (source == SPOILT ||
            (source & 1 ? store_changed_since(workshop->store, source, memo->clock)
                        : !memo_is_good(workshop, hash_as_key(source))))
            return false;
    }
    memo->good_in_run = workshop->run;
    memo->clock = store_clock(workshop->store);
    return true;
}

struct memo *memo_recall(struct workshop *workshop, uint64_t id)
{
    struct memo *memo = g_hash_table_lookup(workshop->memos, hash_as_key(id));
    if (memo == NULL || !memo_is_good(workshop, memo))
        return NULL;
    if (memo->source_count != 0)
        add_source(workshop, (uintptr_t)memo);
    return memo;
}

size_t memo_begin(struct workshop *workshop)
{
    workshop->making++;
    return workshop->trail->len;
}

void memo_end(struct workshop *workshop, size_t start, struct memo *memo)
{
    size_t count = workshop->trail->len - start;
    const uint64_t *sources = count ? &g_array_index(workshop->trail, uint64_t, start) : NULL;
    *memo = (struct memo){store_clock(workshop->store),
                          arena_copy(workshop->arena, sources, count * sizeof *sources),
                          (uint32_t)count, workshop->run};
    g_array_set_size(workshop->trail, (guint)start);
    workshop->making--;
    add_source(workshop, (uintptr_t)memo);
}

void memo_cancel(struct workshop *workshop)
{
    if (--workshop->making == 0)
        g_array_set_size(workshop->trail, 0);
}

void memo_file(struct workshop *workshop, uint64_t id, struct memo *memo)
{
    g_hash_table_insert(workshop->memos, hash_as_key(id), memo);
}
