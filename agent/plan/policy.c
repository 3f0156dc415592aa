#include "plan/policy.h"

/* Past this many later protect terms, a term is kept without a look. */
enum { MAX_OVERLAP_TESTS = 1024 };

static const struct entry *entry_at(const GArray *entries, size_t i)
{
    return &g_array_index(entries, struct entry, i);
}

bool policy_same_filters(const GArray *a, const GArray *b)
{
    for (size_t i = 0; i < a->len && a->len == b->len; i++)
        if (entry_at(a, i)->filter->hash != entry_at(b, i)->filter->hash)
            return false;
    return a->len == b->len;
}

const struct node *policy_judge(struct arena *arena, struct expander *expander,
                                const GArray *ingress, const GArray *egress)
{
    g_autoptr(GPtrArray) terms = g_ptr_array_new();
    for (size_t i = 0; i < ingress->len; i++) {
        const struct decision *in = &entry_at(ingress, i)->decision;
        const struct decision *out = &entry_at(egress, i)->decision;
        struct outcome *outcome = arena_alloc(arena, sizeof *outcome);
        outcome->decisions[INGRESS] = arena_copy(arena, in, sizeof *in);
        outcome->decisions[EGRESS] = g_strcmp0(in->rule, out->rule) == 0
                                         ? outcome->decisions[INGRESS]
                                         : arena_copy(arena, out, sizeof *out);
        expander_add(expander, entry_at(ingress, i)->filter, outcome, terms);
    }
    return expander_tree(expander, terms);
}

static bool overlaps_any(const struct term *term, const GPtrArray *others)
{
    for (size_t i = 0; i < others->len; i++)
        if (i == MAX_OVERLAP_TESTS ||
            box_overlaps(&term->box, &((const struct term *)others->pdata[i])->box))
            return true;
    return false;
}

const struct node *policy_steer(struct arena *arena, struct expander *expander,
                                const GArray *entries)
{
    size_t count = entries->len;
    while (count > 0 && entry_at(entries, count - 1)->tunnel == NULL)
        count--;

    g_autoptr(GPtrArray) terms = g_ptr_array_new();
    for (size_t i = 0; i < count; i++) {
        const struct entry *entry = entry_at(entries, i);
        expander_add(expander, entry->filter,
                     arena_make(arena, struct outcome, .tunnel = entry->decision.tunnel), terms);
    }

    /* From the back, gathering the terms that matter at the end of the array. */
    g_autoptr(GPtrArray) protecting = g_ptr_array_new();
    guint first_kept = terms->len;
    for (guint i = terms->len; i-- > 0;) {
        struct term *term = terms->pdata[i];
        if (term->outcome->tunnel != 0)
            g_ptr_array_add(protecting, term);
        if (term->outcome->tunnel != 0 || overlaps_any(term, protecting))
            terms->pdata[--first_kept] = term;
    }
    if (protecting->len == 0)
        return NULL;
    return expander_tree(expander, g_ptr_array_remove_range(terms, 0, first_kept));
}
