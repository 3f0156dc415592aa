/*
 *   PREROUTING   steer
 *   INPUT        check the SA it came by; exemptions; judge ingress
 *   FORWARD      check the SA it came by; judge ingress and egress
 *   OUTPUT       steer
 *   POSTROUTING  for the gateway's own packets, exemptions and egress; check the SA it goes by
 *   source NAT   keep protected packets from being masqueraded
 *
 * Each judging hook comes after DNAT and before SNAT, and knows the real interfaces. */
#include "netfilter/hooks.h"

#include "netfilter/netfilter.h"
#include "netfilter/steering.h"
#include "plan/exempt.h"

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#define LOOPBACK "lo"
enum {
    MLD2_LISTENER_REPORT = 143,
    JUDGING_DEPTH = 5, /* the most chains that lead from a hook to a judging tree */
};

static const uint8_t neighbour_messages[] = {
    ND_NEIGHBOR_SOLICIT, ND_NEIGHBOR_ADVERT,  ND_ROUTER_SOLICIT,      ND_ROUTER_ADVERT,
    MLD_LISTENER_QUERY,  MLD_LISTENER_REPORT, MLD_LISTENER_REDUCTION, MLD2_LISTENER_REPORT,
};

static bool has_tunnels(const struct walker *walker)
{
    return walker->plan->tunnels->len != 0;
}

/* FORWARD leaves this bit for POSTROUTING, which cannot otherwise tell whose packet it has. */
static uint32_t judged(const struct walker *walker)
{
    return walker->marks->ask_ingress;
}

static const struct chain *ask(struct walker *walker, uint32_t asks, const struct binding *binding,
                               enum view view)
{
    if (!binding->managed)
        return NULL;
    static const struct node empty = {.kind = NODE_LEAF};
    const struct node *tree =
        g_hash_table_lookup(walker->judges, binding->judge[walker->ruleset->family]);
    struct draft *draft = chain_begin(walker->ruleset, "ask");
    walk(walker, draft, asks, tree ? tree : &empty, view, JUDGING_DEPTH);
    unless_mark(draft, 0, walker->asks);
    count_as(draft, COUNTER_DEFAULT);
    then_drop(draft);
    return chain_end(draft);
}

/* Judges a packet that crosses the port in this direction; with `one_walk`, in both. */
static const struct chain *judge(struct walker *walker, const struct port *port,
                                 enum direction direction, bool one_walk)
{
    enum direction opposite = direction == INGRESS ? EGRESS : INGRESS;
    const struct binding *binding = &port->bindings[direction];
    uint32_t own = one_walk ? walker->asks : walker_ask(walker, direction);
    uint32_t other = one_walk ? walker->asks : walker_ask(walker, opposite);
    if (!binding->stateful)
        return ask(walker, own, binding, VIEW_HEADER);

    struct draft *draft = chain_begin(walker->ruleset, "flow");
    if_flow(draft, FLOW_ORIGINAL);
    then_goto(draft, ask(walker, own, binding, VIEW_FLOW));
    if_flow(draft, FLOW_REPLY);
    then_goto(draft, ask(walker, other, &port->bindings[opposite], VIEW_FLOW));
    count_as(draft, COUNTER_UNTRACKED);
    then_drop(draft);
    return chain_end(draft);
}

static const struct chain *judge_direction(struct walker *walker, enum direction direction)
{
    const struct plan *plan = walker->plan;
    g_autofree const struct chain **by_port = g_new(const struct chain *, plan->port_count);
    for (size_t i = 0; i < plan->port_count; i++)
        by_port[i] = judge(walker, &plan->ports[i], direction, false);
    return by_interface(walker, direction == INGRESS ? MATCH_ARRIVES_ON : MATCH_LEAVES_BY, by_port);
}

/* Adds rules that return if the gateway's own packet is exempt. Only judging counts it. */
static void return_if_exempt(struct walker *walker, struct draft *draft, enum hook hook)
{
    const struct plan *plan = walker->plan;
    enum family family = walker->ruleset->family;
    enum direction direction = hook == HOOK_INPUT ? INGRESS : EGRESS;
    bool counts = hook_judges(hook);
    walk(walker, draft, walker_ask(walker, direction),
         counts ? plan->exempt[direction][family] : plan->unsteered[family], VIEW_HEADER,
         JUDGING_DEPTH);
    if_mark(draft, 0, walker->asks);
    then_return(draft);
    then_mark(draft, 0, walker->asks);

    for (size_t i = 0; family == FAMILY_IPV6 && i < G_N_ELEMENTS(neighbour_messages); i++) {
        if_match(draft, (struct match){MATCH_ICMP, neighbour_messages[i], ANY_CODE});
        count_as(draft, counts ? EXEMPTION_COUNTER EXEMPT_NEIGHBOURS : NULL);
        then_return(draft);
    }
    if (direction == EGRESS)
        return;

    /* This rule also keeps connection tracking loaded under a stateless policy. That brings
     * defragmentation, without which later fragments would miss every rule on ports. */
    if (family == FAMILY_IPV6)
        if_match(draft, (struct match){MATCH_ICMP, ICMP6_PACKET_TOO_BIG, ANY_CODE});
    else
        if_match(draft, (struct match){MATCH_ICMP, ICMP_DEST_UNREACH, ICMP_FRAG_NEEDED});
    if_flow(draft, FLOW_ERROR);
    count_as(draft, EXEMPTION_COUNTER EXEMPT_PATH_MTU);
    then_return(draft);
}

static void add_arrival_check(struct walker *walker, struct draft *draft)
{
    unless_mark(draft, 0, walker->marks->arrival);
    then_call(draft, check_arrival(walker));
}

static const struct chain *prerouting(struct walker *walker)
{
    if (!has_tunnels(walker))
        return NULL;
    struct draft *draft = chain_begin(walker->ruleset, "pre");
    if_interface(draft, MATCH_ARRIVES_ON, LOOPBACK);
    then_return(draft);
    then_mark(draft, 0, walker->marks->all & ~walker->marks->arrival);
    then_goto(draft, steer_by_route(walker));
    return chain_end(draft);
}

static const struct chain *input(struct walker *walker)
{
    struct draft *draft = chain_begin(walker->ruleset, "input");
    if_interface(draft, MATCH_ARRIVES_ON, LOOPBACK);
    count_as(draft, EXEMPTION_COUNTER EXEMPT_LOOPBACK);
    then_return(draft);
    if (has_tunnels(walker)) {
        then_mark(draft, 0, walker->marks->all & ~walker->marks->arrival);
        add_arrival_check(walker, draft);
    }
    return_if_exempt(walker, draft, HOOK_INPUT);
    then_goto(draft, judge_direction(walker, INGRESS));
    return chain_end(draft);
}

static const struct chain *no_turning_back(struct walker *walker)
{
    struct draft *draft = chain_begin(walker->ruleset, "hairpin");
    for (size_t i = 0; i < walker->plan->sealed->len; i++) {
        if_interface(draft, MATCH_ARRIVES_ON, walker->plan->sealed->pdata[i]);
        if_interface(draft, MATCH_LEAVES_BY, walker->plan->sealed->pdata[i]);
        count_as(draft, COUNTER_UNPROTECTED);
        then_drop(draft);
    }
    return chain_end(draft);
}

static const struct chain *forward(struct walker *walker)
{
    struct draft *draft = chain_begin(walker->ruleset, "forward");
    if (has_tunnels(walker)) {
        add_arrival_check(walker, draft);
        steer_again(walker, draft);
        unless_mark(draft, 0, walker->marks->arrival);
        if_mark(draft, 0, walker->marks->departure);
        then_call(draft, no_turning_back(walker));
    }
    walker->classifies = walker->plan->classifies;
    if (walker->plan->one_walk) {
        then_call(draft, judge(walker, &walker->plan->ports[0], INGRESS, true));
    } else {
        then_call(draft, judge_direction(walker, INGRESS));
        then_call(draft, judge_direction(walker, EGRESS));
    }
    walker->classifies = false;
    then_mark(draft, judged(walker), judged(walker));
    return chain_end(draft);
}

static const struct chain *output(struct walker *walker)
{
    /* An ESP packet, or an ICMP error, may have inherited the mark of the packet that caused it. */
    struct draft *draft = chain_begin(walker->ruleset, "output");
    then_mark(draft, 0, walker->marks->all);
    if (has_tunnels(walker)) {
        if_interface(draft, MATCH_LEAVES_BY, LOOPBACK);
        then_return(draft);
        return_if_exempt(walker, draft, HOOK_OUTPUT);
        then_goto(draft, steer_by_interface(walker));
    }
    return chain_end(draft);
}

static const struct chain *own_egress(struct walker *walker)
{
    struct draft *draft = chain_begin(walker->ruleset, "own");
    if_interface(draft, MATCH_LEAVES_BY, LOOPBACK);
    then_return(draft);
    return_if_exempt(walker, draft, HOOK_POSTROUTING);
    if (has_tunnels(walker))
        steer_again(walker, draft);
    then_goto(draft, judge_direction(walker, EGRESS));
    return chain_end(draft);
}

static const struct chain *postrouting(struct walker *walker)
{
    struct draft *draft = chain_begin(walker->ruleset, "post");
    if_mark(draft, 0, judged(walker));
    then_call(draft, own_egress(walker));
    then_mark(draft, 0, judged(walker) | walker->marks->arrival);
    if (has_tunnels(walker)) {
        unless_mark(draft, 0, walker->marks->departure);
        then_goto(draft, check_departure(walker));
    }
    return chain_end(draft);
}

/* A masqueraded source would be outside the tunnel's selectors. */
static const struct chain *source_nat(struct walker *walker)
{
    if (!has_tunnels(walker))
        return NULL;
    struct draft *draft = chain_begin(walker->ruleset, "no-snat");
    unless_mark(draft, 0, walker->marks->departure);
    then(draft, TARGET_KEEP_SOURCE, 0);
    return chain_end(draft);
}

void hooks_make(struct ruleset *ruleset, const struct plan *plan, GHashTable *judges,
                const struct marks *marks, const struct dialect *dialect,
                const struct chain *hooks[HOOK_COUNT])
{
    static const struct chain *(*const makers[HOOK_COUNT])(struct walker *) = {
        prerouting, input, forward, output, postrouting, source_nat};
    bool managed = plan_manages(plan, INGRESS) || plan_manages(plan, EGRESS);
    struct walker walker;
    walker_init(&walker, ruleset, plan, marks, dialect);
    walker.judges = judges;
    for (enum hook hook = 0; hook < HOOK_COUNT; hook++)
        hooks[hook] = managed ? makers[hook](&walker) : NULL;
    walker_clear(&walker);
}
