#include "netfilter/chain.h"

#include "base/hash.h"

#include <inttypes.h>

enum { HASH_DIGITS = 16 };

struct draft {
    struct ruleset *ruleset;
    const char *role;
    GArray *rules;       /* struct rule, without pointers to their matches */
    GArray *matches;     /* struct match, of all the rules in turn */
    struct rule pending; /* the rule being built */
    uint64_t hash;
};

struct ruleset *ruleset_new(enum family family)
{
    struct ruleset *ruleset = g_new0(struct ruleset, 1);
    ruleset->family = family;
    ruleset->chains = g_hash_table_new(NULL, NULL);
    ruleset->lowered = g_hash_table_new(NULL, NULL);
    ruleset->arena = arena_new();
    return ruleset;
}

void ruleset_free(struct ruleset *ruleset)
{
    g_hash_table_unref(ruleset->chains);
    g_hash_table_unref(ruleset->lowered);
    arena_free(ruleset->arena);
    g_clear_pointer(&ruleset->overlay, ruleset_free);
    g_free(ruleset);
}

static void reach(const struct chain *chain, uint32_t visit, GPtrArray *found)
{
    if (chain == NULL || chain->visit == visit)
        return;
    ((struct chain *)chain)->visit = visit;
    for (size_t i = 0; i < chain->rule_count; i++)
        if (rule_leads_to_chain(&chain->rules[i]))
            reach(chain->rules[i].chain, visit, found);
    g_ptr_array_add(found, (void *)chain);
}

GPtrArray *ruleset_reach(struct ruleset *ruleset, enum hook first, enum hook last)
{
    GPtrArray *found = g_ptr_array_new();
    ruleset->visit++;
    for (enum hook hook = first; hook <= last; hook++)
        reach(ruleset->hooks[hook], ruleset->visit, found);
    return found;
}

bool ruleset_reached(const struct ruleset *ruleset, const char *name)
{
    size_t length = strlen(name);
    uint64_t hash = 0;
    for (size_t i = length - MIN(length, HASH_DIGITS); i < length; i++)
        hash = hash << 4 | (uint8_t)g_ascii_xdigit_value(name[i]);
    const struct chain *chain = g_hash_table_lookup(ruleset->chains, hash_as_key(hash));
    return chain && chain->visit == ruleset->visit && strcmp(chain->name, name) == 0;
}

struct draft *chain_begin(struct ruleset *ruleset, const char *role)
{
    struct draft *draft = g_new0(struct draft, 1);
    draft->ruleset = ruleset;
    draft->role = role;
    draft->rules = g_array_sized_new(FALSE, FALSE, sizeof(struct rule), 16);
    draft->matches = g_array_sized_new(FALSE, FALSE, sizeof(struct match), 16);
    draft->hash = hash_text(0, role);
    return draft;
}

static bool names_interface(const struct match *match)
{
    return match->kind == MATCH_ARRIVES_ON || match->kind == MATCH_LEAVES_BY ||
           match->kind == MATCH_ROUTED_TO;
}

static uint64_t hash_match(const struct match *match)
{
    uint64_t hash = hash_number(match->kind, (uint64_t)match->value << 32 | match->mask);
    if (match->kind == MATCH_BOX)
        return hash_number(hash, box_hash(match->box));
    if (match->kind == MATCH_TEST)
        return hash_number(hash, test_hash(match->test));
    return names_interface(match) ? hash_text(hash, match->interface) : hash;
}

static struct match keep_match(struct arena *arena, struct match match)
{
    if (match.kind == MATCH_TEST)
        match.test = test_copy(arena, match.test);
    else if (names_interface(&match))
        match.interface = arena_text(arena, match.interface);
    return match;
}

static struct chain *keep(const struct draft *draft)
{
    struct arena *arena = draft->ruleset->arena;
    struct match *matches = arena_alloc(arena, draft->matches->len * sizeof *matches);
    for (size_t i = 0; i < draft->matches->len; i++)
        matches[i] = keep_match(arena, g_array_index(draft->matches, struct match, i));

    struct rule *rules = arena_copy(arena, draft->rules->data, draft->rules->len * sizeof *rules);
    struct chain *chain = arena_make(arena, struct chain, .rule_count = draft->rules->len,
                                     .depth = 1, .hash = draft->hash, .rules = rules);
    for (struct rule *rule = rules; rule < rules + chain->rule_count; rule++) {
        rule->matches = matches;
        matches += rule->match_count;
        if (rule_leads_to_chain(rule))
            chain->depth = MAX(chain->depth, 1 + rule->chain->depth);
    }
    g_snprintf(chain->name, sizeof chain->name, CHAIN_PREFIX "%.7s-%016" PRIx64, draft->role,
               draft->hash);
    return chain;
}

static const struct chain *intern(const struct draft *draft)
{
    if (draft->rules->len == 0)
        return NULL;
    const struct rule *first = &g_array_index(draft->rules, struct rule, 0);
    if (first->target == TARGET_GOTO && first->match_count == 0 && first->counter == NULL)
        return first->chain;

    struct chain *chain = g_hash_table_lookup(draft->ruleset->chains, hash_as_key(draft->hash));
    if (chain == NULL) {
        chain = keep(draft);
        g_hash_table_insert(draft->ruleset->chains, hash_as_key(draft->hash), chain);
    }
    return chain;
}

const struct chain *chain_end(struct draft *draft)
{
    const struct chain *chain = intern(draft);
    g_array_unref(draft->rules);
    g_array_unref(draft->matches);
    g_free(draft);
    return chain;
}

void if_match(struct draft *draft, struct match match)
{
    g_array_append_val(draft->matches, match);
    draft->pending.match_count++;
}

void if_lasting_box(struct draft *draft, const struct box *box, enum view view)
{
    if (!box_is_any(box))
        if_match(draft, (struct match){MATCH_BOX, view, .box = box});
}

void if_box(struct draft *draft, const struct box *box, enum view view)
{
    if (!box_is_any(box))
        if_lasting_box(draft, arena_copy(draft->ruleset->arena, box, sizeof *box), view);
}

void if_interface(struct draft *draft, enum match_kind kind, const char *interface)
{
    if_match(draft, (struct match){kind, .interface = interface});
}

void if_flow(struct draft *draft, enum flow_fact fact)
{
    if_match(draft, (struct match){MATCH_FLOW, fact});
}

void if_mark(struct draft *draft, uint32_t value, uint32_t mask)
{
    if_match(draft, (struct match){MATCH_MARK, value, mask});
}

void unless_mark(struct draft *draft, uint32_t value, uint32_t mask)
{
    if_match(draft, (struct match){MATCH_NOT_MARK, value, mask});
}

void count_as(struct draft *draft, const char *counter)
{
    draft->pending.counter = counter;
}

void then(struct draft *draft, enum target_kind target, uint32_t value)
{
    struct rule *rule = &draft->pending;
    rule->target = target;
    rule->value = value;

    uint64_t hash = hash_number(draft->hash + target, (uint64_t)value << 32 | rule->mask);
    for (size_t i = draft->matches->len - rule->match_count; i < draft->matches->len; i++)
        hash = hash_number(hash, hash_match(&g_array_index(draft->matches, struct match, i)));
    if (rule_leads_to_chain(rule))
        hash = hash_number(hash, rule->chain->hash);
    else if (target == TARGET_LOG)
        hash = hash_text(hash, rule->prefix);
    draft->hash = hash_text(hash, rule->counter ? rule->counter : "");

    g_array_append_vals(draft->rules, rule, 1);
    *rule = (struct rule){0};
}

void then_call(struct draft *draft, const struct chain *chain)
{
    draft->pending.chain = chain;
    if (chain) {
        then(draft, TARGET_CALL, 0);
    } else {
        g_array_set_size(draft->matches, draft->matches->len - draft->pending.match_count);
        draft->pending = (struct rule){0};
    }
}

void then_goto(struct draft *draft, const struct chain *chain)
{
    draft->pending.chain = chain;
    if (chain)
        then(draft, TARGET_GOTO, 0);
    else if (draft->pending.match_count != 0 || draft->pending.counter)
        then_return(draft);
}

void then_return(struct draft *draft)
{
    then(draft, TARGET_RETURN, 0);
}

void then_drop(struct draft *draft)
{
    then(draft, TARGET_DROP, 0);
}

void then_mark(struct draft *draft, uint32_t value, uint32_t mask)
{
    draft->pending.mask = mask;
    then(draft, TARGET_MARK, value);
}

void then_log(struct draft *draft, const char *prefix)
{
    draft->pending.prefix = arena_text(draft->ruleset->arena, prefix);
    then(draft, TARGET_LOG, 0);
}
