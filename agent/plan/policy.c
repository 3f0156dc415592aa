#include "plan/policy.h"

/* Past this many later protect terms, a term is kept without a look. */
enum { MAX_OVERLAP_TESTS = 1024 };

static const struct entry *entry_at(const GArray *entries, size_t i)
{
    return &g_array_index(entries, struct entry, i);
}

bool policy_same_filters(const GArray *a, const GArray *b)
{
    for (size_t i = 0; i < a->len && a->len == b->len; i++) {
        const struct expr *x = entry_at(a, i)->filter;
        const struct expr *y = entry_at(b, i)->filter;
        if (x != y && x->hash != y->hash)
            return false;
    }
    return a->len == b->len;
}

/* `numbers` (unsigned) is room for the decision's tunnels. */
static struct decision decision_of(const struct entry *entry, GArray *numbers)
{
    const struct action *action = entry->action;
    struct decision decision = {entry->rule, action->verdict, action->log,
                                .traffic_class = action->traffic_class};
    if (action->tunnel == NULL)
        return decision;
    g_array_set_size(numbers, 0);
    for (size_t i = 0; action_tunnel(action, i); i++) {
        g_array_append_vals(numbers, &action_tunnel(action, i)->number, 1);
        decision.admits_clear |= tunnel_arrival(action_tunnel(action, i)) == 0;
    }
    decision.tunnel_count = (uint16_t)numbers->len;
    decision.tunnels = &g_array_index(numbers, unsigned, 0);
    return decision;
}

struct listing policy_judge(struct workshop *workshop, const GArray *ingress, const GArray *egress)
{
    g_autoptr(GArray) in_numbers = g_array_new(FALSE, FALSE, sizeof(unsigned));
    g_autoptr(GArray) out_numbers = g_array_new(FALSE, FALSE, sizeof(unsigned));
    struct listing listing = listing_new(workshop);
    for (size_t i = 0; i < ingress->len; i++) {
        const struct entry *entry = entry_at(ingress, i);
        const struct expansion **kept =
            entry->judging == entry_at(egress, i)->judging ? entry->judging : NULL;
        if (kept && *kept) {
            listing_append(&listing, *kept);
            continue;
        }
        struct decision in = decision_of(entry, in_numbers);
        struct decision out = decision_of(entry_at(egress, i), out_numbers);
        bool one_rule = in.rule == out.rule || g_strcmp0(in.rule, out.rule) == 0;
        struct outcome outcome = {OUTCOME_JUDGE, .decisions = {&in, one_rule ? &in : &out}};
        if (kept)
            listing_append(&listing, *kept = listing_expand(workshop, entry->filter, &outcome));
        else
            listing_add(&listing, entry->filter, &outcome);
    }
    return listing;
}

static bool overlaps_any(const struct term *term, const GPtrArray *others)
{
    for (size_t i = 0; i < others->len; i++)
        if (i == MAX_OVERLAP_TESTS ||
            box_overlaps(&term->box, &((const struct term *)others->pdata[i])->box))
            return true;
    return false;
}

/* Keeps the protect terms, and those that could stand in the way of one. */
static void keep_relevant(GPtrArray *terms)
{
    g_autoptr(GPtrArray) protecting = g_ptr_array_new();
    guint first_kept = terms->len;
    for (guint i = terms->len; i-- > 0;) {
        struct term *term = terms->pdata[i];
        if (term->outcome->number != 0)
            g_ptr_array_add(protecting, term);
        if (term->outcome->number != 0 || overlaps_any(term, protecting))
            terms->pdata[--first_kept] = term;
    }
    g_ptr_array_remove_range(terms, 0, first_kept);
}

void policy_steer(struct workshop *workshop, const GArray *entries,
                  const struct node *trees[FAMILY_COUNT])
{
    size_t count = entries->len;
    while (count > 0 && entry_at(entries, count - 1)->action->tunnel == NULL)
        count--;

    struct listing listing = listing_new(workshop);
    for (size_t i = 0; i < count; i++) {
        const struct tunnel *tunnel = entry_at(entries, i)->action->tunnel;
        listing_add(&listing, entry_at(entries, i)->filter,
                    &(struct outcome){OUTCOME_STEER, .number = tunnel ? tunnel->number : 0});
    }
    for (enum family family = 0; family < FAMILY_COUNT; family++)
        keep_relevant(listing.terms[family]);
    listing_finish(&listing, trees);
    for (enum family family = 0; family < FAMILY_COUNT; family++)
        if (trees[family]->kind == NODE_LEAF && trees[family]->term_count == 0)
            trees[family] = NULL;
}
