#include "netfilter/iptables/walk.h"

#include "base/hash.h"
#include "netfilter/netfilter.h"

void walker_init(struct walker *walker, struct ruleset *ruleset, const struct plan *plan,
                 const struct marks *marks)
{
    *walker = (struct walker){
        .ruleset = ruleset,
        .plan = plan,
        .marks = marks,
        .asks = marks->ask_ingress | marks->ask_egress,
        .port_steering = g_new0(const struct chain *, plan->port_count),
        .made = g_hash_table_new(NULL, NULL),
    };
    struct draft *draft = chain_begin(ruleset, "answer");
    then_mark(draft, 0, walker->asks);
    walker->answered = chain_end(draft);
}

void walker_clear(struct walker *walker)
{
    g_hash_table_unref(walker->made);
    g_free(walker->port_steering);
}

uint32_t walker_ask(const struct walker *walker, enum direction direction)
{
    return direction == INGRESS ? walker->marks->ask_ingress : walker->marks->ask_egress;
}

static void *memo_key(const void *what, const void *with, enum view view)
{
    return hash_as_key(hash_number(hash_number(view, (uintptr_t)what), (uintptr_t)with));
}

static const struct chain *set_truth(struct walker *walker, bool truth)
{
    struct draft *draft = chain_begin(walker->ruleset, truth ? "true" : "false");
    then_mark(draft, truth ? walker->marks->truth : 0, walker->marks->truth);
    return chain_end(draft);
}

/* Ends a rule that has begun: drops unless the packet came by the tunnel, or will go by it. */
static void require_tunnel(struct walker *walker, struct draft *draft, bool arriving,
                           unsigned tunnel)
{
    const struct marks *marks = walker->marks;
    if (arriving)
        unless_mark(draft, marks_arrival(marks, tunnel), marks->arrival);
    else
        unless_mark(draft, marks_departure(marks, tunnel), marks->departure);
    count_as(draft, COUNTER_UNPROTECTED);
    then_drop(draft);
}

static void add_verdict(struct walker *walker, struct draft *draft, enum direction direction,
                        const struct decision *decision, enum view view)
{
    uint32_t ask = walker_ask(walker, direction);
    if (decision->verdict == VERDICT_DROP) {
        if_mark(draft, ask, ask);
        then_drop(draft);
    } else if (decision->verdict == VERDICT_PROTECT && view == VIEW_HEADER) {
        if_mark(draft, ask, ask);
        require_tunnel(walker, draft, direction == INGRESS, decision->tunnel);
    } else if (decision->verdict == VERDICT_PROTECT) {
        /* Where the flow came in by a tunnel, its replies go out by it, and the other way round. */
        for (enum flow_fact way = FLOW_ORIGINAL; way <= FLOW_REPLY; way++) {
            if_mark(draft, ask, ask);
            if_flow(draft, way);
            require_tunnel(walker, draft, (direction == INGRESS) == (way == FLOW_ORIGINAL),
                           decision->tunnel);
        }
    }
}

static void add_log(struct draft *draft, const struct decision *decision, uint32_t ask)
{
    static const char *const words[] = {"drop", "accept", "protect"};
    if (!decision->log)
        return;
    g_autofree char *prefix = g_strdup_printf("%s %s", words[decision->verdict], decision->rule);
    unless_mark(draft, 0, ask);
    then_log(draft, prefix);
}

static const struct chain *decide(struct walker *walker, const struct outcome *outcome,
                                  enum view view)
{
    bool one_rule = outcome->decisions[INGRESS] == outcome->decisions[EGRESS];
    struct draft *draft = chain_begin(walker->ruleset, "verdict");
    if (one_rule)
        add_log(draft, outcome->decisions[INGRESS], walker->asks);
    for (enum direction direction = INGRESS; direction < DIRECTION_COUNT; direction++) {
        const struct decision *decision = outcome->decisions[direction];
        uint32_t ask = walker_ask(walker, direction);
        if (!one_rule) {
            if_mark(draft, ask, ask);
            count_as(draft, decision->rule);
            then_continue(draft);
            add_log(draft, decision, ask);
        }
        add_verdict(walker, draft, direction, decision, view);
    }
    then_mark(draft, 0, walker->asks);
    return chain_end(draft);
}

static const struct chain *steer(struct walker *walker, const struct outcome *outcome)
{
    const struct marks *marks = walker->marks;
    if (outcome->port == NULL && outcome->tunnel == 0)
        return walker->answered;
    struct draft *draft = chain_begin(walker->ruleset, "steer");
    if (outcome->port) {
        then_call(draft, walker->port_steering[outcome->port - walker->plan->ports]);
        then_mark(draft, 0, walker->asks);
    } else {
        then_mark(draft, marks_departure(marks, outcome->tunnel), marks->departure | walker->asks);
    }
    return chain_end(draft);
}

/* Ends a rule that matches a term. */
static void then_outcome(struct walker *walker, struct draft *draft, const struct outcome *outcome,
                         enum view view)
{
    if (outcome == NULL) {
        then_goto(draft, set_truth(walker, true));
        return;
    }
    const struct decision *decision = outcome->decisions[INGRESS];
    bool one_rule = decision && decision == outcome->decisions[EGRESS];
    if (one_rule)
        count_as(draft, decision->rule ? decision->rule : COUNTER_DEFAULT);

    if (decision == NULL)
        then_goto(draft, steer(walker, outcome));
    else if (!one_rule || decision->log || decision->verdict == VERDICT_PROTECT)
        then_goto(draft, decide(walker, outcome, view));
    else if (decision->verdict == VERDICT_ACCEPT)
        then_goto(draft, walker->answered);
    else
        then_drop(draft);
}

static const struct chain *lower(struct walker *walker, const struct node *node, enum view view,
                                 bool is_condition);

/* Goes on to `next` if the condition holds, and returns if not. The truth bit is clear on entry
 * and on either way out, so conditions nest to any depth with that one bit. */
static const struct chain *guard(struct walker *walker, const struct condition *condition,
                                 const struct chain *next, enum view view)
{
    uint32_t truth = walker->marks->truth;
    struct draft *draft = chain_begin(walker->ruleset, "if");
    if (condition->test) {
        if_test(draft, condition->test);
    } else {
        then_call(draft, lower(walker, condition->tree, view, true));
        if_mark(draft, condition->negated ? truth : 0, truth);
        then_goto(draft, condition->negated ? set_truth(walker, false) : NULL);
        if (!condition->negated)
            then_mark(draft, 0, truth);
    }
    then_goto(draft, next);
    return chain_end(draft);
}

static const struct chain *lower_conditions(struct walker *walker, const struct term *term,
                                            enum view view)
{
    void *key = memo_key(term->conditions, term->outcome, view);
    const struct chain *chain = g_hash_table_lookup(walker->made, key);
    if (chain)
        return chain;

    struct draft *draft = chain_begin(walker->ruleset, "then");
    then_outcome(walker, draft, term->outcome, view);
    chain = chain_end(draft);
    for (const struct condition *each = term->conditions; each; each = each->next)
        chain = guard(walker, each, chain, view);
    g_hash_table_insert(walker->made, key, (void *)chain);
    return chain;
}

static void return_if_matched(struct walker *walker, struct draft *draft, bool is_condition)
{
    if (is_condition)
        unless_mark(draft, 0, walker->marks->truth);
    else
        if_mark(draft, 0, walker->asks);
    then_return(draft);
}

static void add_leaf(struct walker *walker, struct draft *draft, const struct node *leaf,
                     enum view view, bool is_condition)
{
    for (size_t i = 0; i < leaf->term_count; i++) {
        const struct term *term = leaf->terms[i];
        if_box(draft, &term->box, view);
        if (term->conditions == NULL) {
            then_outcome(walker, draft, term->outcome, view);
            continue;
        }
        then_call(draft, lower_conditions(walker, term, view));
        if (i + 1 < leaf->term_count)
            return_if_matched(walker, draft, is_condition);
    }
}

/* A node's second branch follows in the same chain, which saves a jump, unless it is shared. */
static const struct chain *lower(struct walker *walker, const struct node *node, enum view view,
                                 bool is_condition)
{
    void *key = memo_key(node, NULL, view);
    const struct chain *chain = g_hash_table_lookup(walker->made, key);
    if (chain)
        return chain;

    struct draft *draft = chain_begin(walker->ruleset, "tree");
    do {
        if (node->kind == NODE_LEAF) {
            add_leaf(walker, draft, node, view, is_condition);
        } else if (node->kind == NODE_CUT) {
            if_box(draft, &node->cut, view);
            then_goto(draft, lower(walker, node->first, view, is_condition));
        } else {
            then_call(draft, lower(walker, node->first, view, is_condition));
            return_if_matched(walker, draft, is_condition);
        }
        node = node->second;
    } while (node && !node->shared);
    if (node)
        then_goto(draft, lower(walker, node, view, is_condition));

    chain = chain_end(draft);
    g_hash_table_insert(walker->made, key, (void *)chain);
    return chain;
}

void walk(struct walker *walker, struct draft *draft, uint32_t asks, const struct node *tree,
          enum view view)
{
    then_mark(draft, asks, walker->asks | walker->marks->truth);
    then_call(draft, lower(walker, tree, view, false));
}
