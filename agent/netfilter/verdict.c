#include "netfilter/verdict.h"

#include "base/hash.h"
#include "netfilter/netfilter.h"

/* Ends a rule that has begun: drops unless the packet came by one of the tunnels, or will go by it.
 */
static void require_tunnel(struct walker *walker, struct draft *draft, bool arriving,
                           const struct decision *decision)
{
    const struct marks *marks = walker->marks;
    if (arriving && decision->admits_clear)
        unless_mark(draft, 0, marks->arrival);
    for (size_t i = 0; i < decision->tunnel_count; i++) {
        if (arriving)
            unless_mark(draft, marks_arrival(marks, decision->tunnels[i]), marks->arrival);
        else
            unless_mark(draft, marks_departure(marks, decision->tunnels[i]), marks->departure);
    }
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
        require_tunnel(walker, draft, direction == INGRESS, decision);
    } else if (decision->verdict == VERDICT_PROTECT) {
        /* Where the flow came in by a tunnel, its replies go out by it, and the other way round. */
        for (enum flow_fact way = FLOW_ORIGINAL; way <= FLOW_REPLY; way++) {
            if_mark(draft, ask, ask);
            if_flow(draft, way);
            require_tunnel(walker, draft, (direction == INGRESS) == (way == FLOW_ORIGINAL),
                           decision);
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

static bool gives_class(const struct walker *walker, const struct decision *decision)
{
    return walker->classifies && decision->traffic_class != 0;
}

static void add_class(struct walker *walker, struct draft *draft, const struct decision *decision,
                      uint32_t ask)
{
    if (!gives_class(walker, decision))
        return;
    unless_mark(draft, 0, ask);
    then(draft, TARGET_CLASSIFY, decision->traffic_class);
}

static const struct chain *decide(struct walker *walker, const struct outcome *outcome,
                                  enum view view)
{
    bool one_rule = outcome->decisions[INGRESS] == outcome->decisions[EGRESS];
    struct draft *draft = chain_begin(walker->ruleset, "verdict");
    if (one_rule) {
        add_log(draft, outcome->decisions[INGRESS], walker->asks);
        add_class(walker, draft, outcome->decisions[INGRESS], walker->asks);
    }
    for (enum direction direction = INGRESS; direction < DIRECTION_COUNT; direction++) {
        const struct decision *decision = outcome->decisions[direction];
        uint32_t ask = walker_ask(walker, direction);
        if (!one_rule) {
            if_mark(draft, ask, ask);
            count_as(draft, decision->rule);
            then(draft, TARGET_CONTINUE, 0);
            if (direction == EGRESS && decision->log) /* the mark tells the reader who logs */
                then_mark(draft, 0, walker_ask(walker, INGRESS));
            add_log(draft, decision, ask);
            add_class(walker, draft, decision, ask);
        }
        add_verdict(walker, draft, direction, decision, view);
    }
    then_mark(draft, 0, walker->asks);
    return chain_end(draft);
}

static const struct chain *steer(struct walker *walker, const struct outcome *outcome)
{
    const struct marks *marks = walker->marks;
    if (outcome->kind == OUTCOME_STEER && outcome->number == 0)
        return walker->answered;
    struct draft *draft = chain_begin(walker->ruleset, "steer");
    if (outcome->kind == OUTCOME_ROUTE) {
        then_call(draft, walker->port_steering[outcome->number]);
        then_mark(draft, 0, walker->asks);
    } else {
        then_mark(draft, marks_departure(marks, outcome->number), marks->departure | walker->asks);
    }
    return chain_end(draft);
}

/* Returns the chain that the rule leads to, or NULL if it drops. */
static const struct chain *then_outcome(struct walker *walker, struct draft *draft,
                                        const struct outcome *outcome, enum view view)
{
    const struct decision *decision = outcome ? outcome->decisions[INGRESS] : NULL;
    bool one_rule = decision && decision == outcome->decisions[EGRESS];
    if (one_rule)
        count_as(draft, decision->rule ? decision->rule : COUNTER_DEFAULT);

    const struct chain *next = NULL;
    if (outcome == NULL)
        next = walker->affirmed;
    else if (decision == NULL)
        next = steer(walker, outcome);
    else if (!one_rule || decision->log || decision->verdict == VERDICT_PROTECT ||
             gives_class(walker, decision))
        next = decide(walker, outcome, view);
    else if (decision->verdict == VERDICT_ACCEPT)
        next = walker->answered;

    if (next)
        then_goto(draft, next);
    else
        then_drop(draft);
    return next;
}

static void evaluate(struct walker *walker, struct draft *draft, const struct condition *condition,
                     enum view view);

/* Adds the rules that follow those of the first operand. */
static void finish_operation(struct walker *walker, struct draft *draft,
                             const struct condition *condition, enum view view)
{
    uint32_t truth = walker->marks->truth;
    bool is_and = condition->kind == CONDITION_AND;
    if (condition->kind == CONDITION_NOT)
        then_mark(draft, truth, 0);
    for (size_t i = 1; i < condition->operand_count; i++) {
        struct draft *operand = chain_begin(walker->ruleset, is_and ? "and" : "or");
        if (is_and)
            then_mark(operand, 0, truth);
        evaluate(walker, operand, condition->operands[i], view);
        if_mark(draft, is_and ? truth : 0, truth);
        then_call(draft, chain_end(operand));
    }
}

/* Adds rules that set the truth bit, which is clear before them, if the condition holds. The first
 * operand is evaluated in the same chain, so chains, and these calls, nest only as deep as the
 * condition's rank. */
static void evaluate(struct walker *walker, struct draft *draft, const struct condition *condition,
                     enum view view)
{
    g_autoptr(GPtrArray) operations = g_ptr_array_new();
    for (; condition->operand_count != 0; condition = condition->operands[0])
        g_ptr_array_add(operations, (void *)condition);

    if (condition->kind == CONDITION_TREE) {
        walk_condition(walker, draft, condition->tree, view);
    } else {
        if_match(draft, (struct match){MATCH_TEST, .test = condition->test});
        then_mark(draft, walker->marks->truth, walker->marks->truth);
    }
    for (size_t i = operations->len; i-- > 0;)
        finish_operation(walker, draft, operations->pdata[i], view);
}

/* The many terms of one rule often share their condition. */
static const struct chain *guard(struct walker *walker, const struct term *term, enum view view)
{
    uint64_t context = hash_number(hash_number(view, walker->classifies), (uintptr_t)term->outcome);
    void *id = hash_as_key(hash_number(term->condition->hash, context));
    const struct chain *chain = g_hash_table_lookup(walker->guards, id);
    if (chain)
        return chain;

    uint32_t truth = walker->marks->truth;
    struct draft *draft = chain_begin(walker->ruleset, "if");
    evaluate(walker, draft, term->condition, view);
    if_mark(draft, 0, truth);
    then_return(draft);
    then_mark(draft, 0, truth);
    then_outcome(walker, draft, term->outcome, view);
    chain = chain_end(draft);
    g_hash_table_insert(walker->guards, id, (void *)chain);
    return chain;
}

bool then_term(struct walker *walker, struct draft *draft, const struct term *term, enum view view,
               unsigned *depth)
{
    const struct condition *condition = term->condition;
    bool calls = condition && condition->kind != CONDITION_TEST;
    const struct chain *next = NULL;
    if (calls) {
        next = guard(walker, term, view);
        then_call(draft, next);
    } else {
        if (condition)
            if_match(draft, (struct match){MATCH_TEST, .test = condition->test});
        next = then_outcome(walker, draft, term->outcome, view);
    }
    *depth = MAX(*depth, next ? next->depth : 0);
    return calls;
}
