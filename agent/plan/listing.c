#include "plan/listing.h"

#include "base/hash.h"
#include "plan/workshop.h"

/* The terms of one filter with one outcome: those of the first family, then the others. */
struct expansion {
    uint32_t ends[FAMILY_COUNT];
    struct outcome outcome;
    struct term terms[];
};

struct listing listing_new(struct workshop *workshop)
{
    return (struct listing){workshop, {g_ptr_array_new(), g_ptr_array_new()}};
}

static uint64_t hash_decision(uint64_t hash, const struct decision *decision)
{
    hash = hash_text(hash + decision->verdict * 4U + decision->admits_clear * 2U + decision->log,
                     decision->rule ? decision->rule : "");
    for (size_t i = 0; i < decision->tunnel_count; i++)
        hash = hash_number(hash, decision->tunnels[i]);
    return decision->traffic_class ? hash_number(~hash, decision->traffic_class) : hash;
}

static uint64_t hash_outcome(const struct outcome *outcome)
{
    if (outcome->kind != OUTCOME_JUDGE)
        return hash_number(outcome->kind, outcome->number);
    uint64_t hash = hash_decision(0, outcome->decisions[INGRESS]);
    if (outcome->decisions[EGRESS] != outcome->decisions[INGRESS])
        hash = hash_decision(hash, outcome->decisions[EGRESS]);
    return hash;
}

static const struct decision *keep_decision(struct arena *arena, const struct decision *decision)
{
    struct decision *copy = arena_copy(arena, decision, sizeof *decision);
    if (decision->rule)
        copy->rule = arena_text(arena, decision->rule);
    if (decision->tunnel_count != 0)
        copy->tunnels =
            arena_copy(arena, decision->tunnels, decision->tunnel_count * sizeof(unsigned));
    return copy;
}

static struct outcome keep_outcome(struct arena *arena, const struct outcome *outcome)
{
    struct outcome copy = *outcome;
    if (outcome->kind != OUTCOME_JUDGE)
        return copy;
    copy.decisions[INGRESS] = keep_decision(arena, outcome->decisions[INGRESS]);
    copy.decisions[EGRESS] = outcome->decisions[EGRESS] == outcome->decisions[INGRESS]
                                 ? copy.decisions[INGRESS]
                                 : keep_decision(arena, outcome->decisions[EGRESS]);
    return copy;
}

const struct expansion *listing_expand(struct workshop *workshop, const struct expr *filter,
                                       const struct outcome *outcome)
{
    uint64_t outcome_hash = hash_outcome(outcome);
    g_autoptr(GArray) terms = g_array_new(FALSE, FALSE, sizeof(struct term));
    uint32_t ends[FAMILY_COUNT];
    for (enum family family = 0; family < FAMILY_COUNT; family++) {
        expander_add(workshop->expanders[family], filter, terms);
        ends[family] = terms->len;
    }

    struct expansion *expansion =
        arena_alloc(workshop->arena, sizeof *expansion + terms->len * sizeof(struct term));
    memcpy(expansion->ends, ends, sizeof ends);
    expansion->outcome = keep_outcome(workshop->arena, outcome);
    for (size_t i = 0; i < terms->len; i++) {
        struct term *term = &expansion->terms[i];
        *term = g_array_index(terms, struct term, i);
        term->outcome = &expansion->outcome;
        term->hash = hash_number(term->hash, outcome_hash);
    }
    return expansion;
}

void listing_add(struct listing *listing, const struct expr *filter, const struct outcome *outcome)
{
    struct workshop *workshop = listing->workshop;
    void *id = hash_as_key(hash_number(filter->hash, hash_outcome(outcome)));
    const struct expansion *expansion = g_hash_table_lookup(workshop->expansions, id);
    if (expansion == NULL) {
        expansion = listing_expand(workshop, filter, outcome);
        g_hash_table_insert(workshop->expansions, id, (void *)expansion);
    }
    listing_append(listing, expansion);
}

void listing_append(struct listing *listing, const struct expansion *expansion)
{
    size_t at = 0;
    for (enum family family = 0; family < FAMILY_COUNT; family++)
        for (; at < expansion->ends[family]; at++)
            g_ptr_array_add(listing->terms[family], (void *)&expansion->terms[at]);
}

void listing_finish(struct listing *listing, const struct node *trees[FAMILY_COUNT])
{
    for (enum family family = 0; family < FAMILY_COUNT; family++) {
        g_autoptr(GPtrArray) terms = g_steal_pointer(&listing->terms[family]);
        trees[family] = tree_of(&listing->workshop->forest, terms);
    }
}
