#include "netfilter/overlay.h"

#include "base/hash.h"
#include "netfilter/hooks.h"
#include "plan/difference.h"

enum {
    LEAST_TERMS = 2000, /* fewer are checked in about the time that an overlay takes */
    MOST_BOXES = 32,    /* every packet is tested against each */
    MOST_TERMS = 256,
    MOST_RULES = 1024,
    OWN_DEPTH = 2, /* the chains that come before a hook's usual first */
};

struct baseline {
    struct ruleset *ruleset;
    const struct marks *marks;
    const struct dialect *dialect;
    uint64_t frame;   /* see frame_of() */
    GPtrArray *lists; /* the terms of each binding; NULL for one that is not managed */
};

static size_t binding_count(const struct plan *plan)
{
    return plan->port_count * DIRECTION_COUNT;
}

static const struct binding *binding_at(const struct plan *plan, size_t i)
{
    return &plan->ports[i / DIRECTION_COUNT].bindings[i % DIRECTION_COUNT];
}

/* A hash of all that the chains depend on but the judging trees. */
static uint64_t frame_of(const struct baseline *baseline, const struct plan *plan)
{
    uint64_t hash = plan->one_walk;
    for (size_t i = 0; i < binding_count(plan); i++) {
        const struct binding *binding = binding_at(plan, i);
        hash = hash_number(hash, binding->managed + 2U * binding->stateful);
        hash = hash_text(hash, plan->ports[i / DIRECTION_COUNT].interface);
    }
    const struct chain *hooks[HOOK_COUNT];
    g_autoptr(GHashTable) no_judges = g_hash_table_new(NULL, NULL);
    hooks_make(baseline->ruleset, plan, no_judges, baseline->marks, baseline->dialect, hooks);
    for (enum hook hook = 0; hook < HOOK_COUNT; hook++)
        hash = hash_number(hash, hooks[hook] ? hooks[hook]->hash : 0);
    return hash;
}

static bool has_binding(const struct plan *plan, bool stateful)
{
    for (size_t i = 0; i < binding_count(plan); i++)
        if (binding_at(plan, i)->managed && binding_at(plan, i)->stateful == stateful)
            return true;
    return false;
}

static void unref_list(void *list)
{
    if (list)
        g_ptr_array_unref(list);
}

struct baseline *baseline_new(struct ruleset *ruleset, const struct plan *plan,
                              const struct marks *marks, const struct dialect *dialect)
{
    g_autoptr(GPtrArray) lists = g_ptr_array_new_with_free_func(unref_list);
    size_t longest = 0;
    for (size_t i = 0; i < binding_count(plan); i++) {
        GPtrArray *terms = binding_at(plan, i)->judge[ruleset->family];
        g_ptr_array_add(lists, terms ? g_ptr_array_ref(terms) : NULL);
        longest = MAX(longest, terms ? terms->len : 0);
    }
    /* A packet must be in the region, or outside it, for all the bindings alike. */
    if (longest < LEAST_TERMS || (has_binding(plan, true) && has_binding(plan, false)))
        return NULL;

    struct baseline *baseline = g_new(struct baseline, 1);
    *baseline = (struct baseline){ruleset, marks, dialect};
    baseline->frame = frame_of(baseline, plan);
    baseline->lists = g_steal_pointer(&lists);
    return baseline;
}

void baseline_free(struct baseline *baseline)
{
    g_ptr_array_unref(baseline->lists);
    g_free(baseline);
}

static bool find_region(const struct baseline *baseline, const struct plan *plan, GArray *region)
{
    g_autoptr(GHashTable) compared = g_hash_table_new(NULL, NULL); /* a list -> the former one */
    for (size_t i = 0; i < binding_count(plan); i++) {
        GPtrArray *former = baseline->lists->pdata[i];
        GPtrArray *terms = binding_at(plan, i)->judge[baseline->ruleset->family];
        if (terms == NULL || g_hash_table_lookup(compared, terms) == former)
            continue;
        if (!terms_difference(former, terms, region, MOST_BOXES))
            return false;
        g_hash_table_insert(compared, terms, former);
    }
    return region->len != 0;
}

/* Gives each list a tree that is right within the region. */
static bool grow_judges(struct ruleset *overlay, const GPtrArray *lists, const GArray *region,
                        GHashTable *judges)
{
    g_autoptr(GHashTable) nodes = g_hash_table_new(NULL, NULL);
    struct forest forest = {overlay->arena, nodes};
    for (size_t i = 0; i < lists->len; i++) {
        g_autoptr(GPtrArray) within = terms_within(lists->pdata[i], region);
        if (within->len > MOST_TERMS)
            return false;
        g_hash_table_insert(judges, lists->pdata[i], (void *)tree_of(&forest, within));
    }
    return true;
}

/* The bit is cleared first, so that no packet can bring it along. */
static const struct chain *take_over(struct ruleset *overlay, const struct chain *hook,
                                     const GArray *region, enum view view, uint32_t taken)
{
    struct draft *draft = chain_begin(overlay, "taken");
    then_call(draft, hook);
    then_mark(draft, taken, taken);
    const struct chain *judge = chain_end(draft);

    draft = chain_begin(overlay, "recent");
    then_mark(draft, 0, taken);
    for (size_t i = 0; i < region->len; i++) {
        if_box(draft, &g_array_index(region, struct box, i), view);
        then_goto(draft, judge);
    }
    return chain_end(draft);
}

static bool fits(struct ruleset *overlay, const struct dialect *dialect)
{
    g_autoptr(GPtrArray) chains = ruleset_reach(overlay, 0, HOOK_COUNT - 1);
    size_t rule_count = 0;
    for (size_t i = 0; i < chains->len; i++) {
        const struct chain *chain = chains->pdata[i];
        rule_count += chain->rule_count;
        if (dialect->max_depth && chain->depth > dialect->max_depth)
            return false;
    }
    return rule_count <= MOST_RULES;
}

static bool fill(struct ruleset *overlay, const struct baseline *baseline, const struct plan *plan,
                 const GArray *region)
{
    g_autoptr(GHashTable) judges = g_hash_table_new(NULL, NULL);
    if (!grow_judges(overlay, plan->term_lists[overlay->family], region, judges))
        return false;

    struct dialect dialect = *baseline->dialect;
    dialect.max_depth -= dialect.max_depth ? OWN_DEPTH : 0;
    const struct chain *hooks[HOOK_COUNT];
    hooks_make(overlay, plan, judges, baseline->marks, &dialect, hooks);
    enum view view = has_binding(plan, true) ? VIEW_FLOW : VIEW_HEADER;
    for (enum hook hook = 0; hook < HOOK_COUNT; hook++)
        if (hook_judges(hook))
            overlay->hooks[hook] =
                take_over(overlay, hooks[hook], region, view, baseline->marks->taken);
    return fits(overlay, baseline->dialect);
}

struct ruleset *overlay_make(const struct baseline *baseline, const struct plan *plan)
{
    g_autoptr(GArray) region = g_array_new(FALSE, FALSE, sizeof(struct box));
    if (plan->epoch != baseline->ruleset->epoch || frame_of(baseline, plan) != baseline->frame ||
        !find_region(baseline, plan, region))
        return NULL;
    struct ruleset *overlay = ruleset_new(baseline->ruleset->family);
    if (!fill(overlay, baseline, plan, region))
        g_clear_pointer(&overlay, ruleset_free);
    return overlay;
}
