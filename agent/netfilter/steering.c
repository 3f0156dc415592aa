#include "netfilter/steering.h"

#include "netfilter/netfilter.h"

#include <netinet/tcp.h>

enum {
    STEERING_DEPTH = 7, /* the most chains that lead from a hook to a steering tree */
    TUNNELS_PER_CHAIN = 8,
    /* An outer IPv6 header, UDP, and ESP with its longest IV, padding and ICV. */
    TUNNEL_OVERHEAD = 40 + 8 + 8 + 16 + 17 + 32,
    TCP_HEADER = 20,
};

const struct chain *by_interface(struct walker *walker, enum match_kind which,
                                 const struct chain *const *by_port)
{
    size_t last = walker->plan->port_count - 1;
    struct draft *draft = chain_begin(walker->ruleset, "port");
    for (size_t i = 0; i < last; i++) {
        if (by_port[i] == by_port[last])
            continue;
        if_interface(draft, which, walker->plan->ports[i].interface);
        then_goto(draft, by_port[i]);
    }
    then_goto(draft, by_port[last]);
    return chain_end(draft);
}

static const struct chain *steer(struct walker *walker, const struct node *tree, enum view view)
{
    if (tree == NULL)
        return NULL;
    struct draft *draft = chain_begin(walker->ruleset, "steer");
    walk(walker, draft, walker->marks->ask_egress, tree, view, STEERING_DEPTH);
    then_mark(draft, 0, walker->asks);
    return chain_end(draft);
}

/* Walks by the header as it will be once NAT has restored or replaced the destination. */
static const struct chain *steer_after_nat(struct walker *walker, const struct node *tree)
{
    if (tree == NULL || walker->dialect->steers_after_dnat)
        return steer(walker, tree, VIEW_HEADER);
    struct draft *translated = chain_begin(walker->ruleset, "nat");
    if_flow(translated, FLOW_ORIGINAL);
    then_goto(translated, steer(walker, tree, VIEW_FLOW));
    then_goto(translated, steer(walker, tree, VIEW_FLOW_REVERSED));

    struct draft *draft = chain_begin(walker->ruleset, "steer");
    if_flow(draft, FLOW_TRANSLATED);
    if_flow(draft, FLOW_NOT_ERROR);
    then_goto(draft, chain_end(translated));
    then_goto(draft, steer(walker, tree, VIEW_HEADER));
    return chain_end(draft);
}

/* Once a flow is forgotten, its next reply looks like the start of a new flow the other way, which
 * some other rule may accept. So a flow whose reverse would be protected is protected too, unless
 * it cannot be such a leftover: ICMP, or TCP that was seen from its SYN. */
static const struct chain *steer_forgotten(struct walker *walker, const struct node *ingress,
                                           const struct node *egress)
{
    if (ingress == NULL && egress == NULL)
        return NULL;
    uint32_t opened = walker->marks->ask_egress; /* in the flow's mark, not the packet's */
    struct box icmp = BOX_ANY;
    icmp.protocol = walker->ruleset->family == FAMILY_IPV6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP;

    struct draft *draft = chain_begin(walker->ruleset, "forgot");
    if_match(draft, (struct match){MATCH_TCP_FLAGS, TH_SYN, TH_SYN | TH_RST | TH_ACK});
    if_flow(draft, FLOW_FIRST_PACKET);
    then(draft, TARGET_MARK_FLOW, opened);
    if_match(draft, (struct match){MATCH_FLOW_MARK, opened});
    then_return(draft);
    if_box(draft, &icmp, VIEW_FLOW);
    then_return(draft);
    if_flow(draft, FLOW_ORIGINAL);
    then_goto(draft, steer(walker, ingress, VIEW_FLOW_REVERSED));
    if_flow(draft, FLOW_REPLY);
    then_goto(draft, steer(walker, egress, VIEW_FLOW_REVERSED));
    return chain_end(draft);
}

static const struct chain *steer_port(struct walker *walker, const struct port *port)
{
    const struct binding *bindings = port->bindings;
    const struct node *ingress = bindings[INGRESS].steer[walker->ruleset->family];
    const struct node *egress = bindings[EGRESS].steer[walker->ruleset->family];

    struct draft *draft = chain_begin(walker->ruleset, "steer");
    if (bindings[INGRESS].stateful || bindings[EGRESS].stateful) {
        if_flow(draft, FLOW_REPLY);
        then_call(draft, steer(walker, ingress, VIEW_FLOW));
    }
    if (bindings[EGRESS].stateful) {
        if_flow(draft, FLOW_ORIGINAL);
        then_call(draft, steer(walker, egress, VIEW_FLOW));
        if_mark(draft, 0, walker->marks->departure);
        then_call(draft, steer_forgotten(walker, ingress, egress));
    } else {
        then_call(draft, steer_after_nat(walker, egress));
    }
    return chain_end(draft);
}

static void steer_ports(struct walker *walker)
{
    for (size_t i = 0; i < walker->plan->port_count; i++)
        walker->port_steering[i] = steer_port(walker, &walker->plan->ports[i]);
}

const struct chain *steer_by_interface(struct walker *walker)
{
    steer_ports(walker);
    return by_interface(walker, MATCH_LEAVES_BY, walker->port_steering);
}

const struct chain *steer_by_route(struct walker *walker)
{
    const struct marks *marks = walker->marks;
    const struct node *routes = walker->plan->route[walker->ruleset->family];
    steer_ports(walker);
    if (walker->dialect->steers_after_dnat)
        return by_interface(walker, MATCH_ROUTED_TO, walker->port_steering);

    struct draft *draft = chain_begin(walker->ruleset, "steer");
    then_call(draft, routes ? steer_after_nat(walker, routes) : walker->port_steering[0]);

    /* iptables has no hook between DNAT and XFRM, so a port forward's first packet does not show
     * where it is going. XFRM guesses by its selectors, and steer_again() checks the guess. */
    if_mark(draft, 0, marks->departure);
    if_flow(draft, FLOW_FIRST_PACKET);
    if_match(draft, (struct match){MATCH_TO_LOCAL});
    then_mark(draft, marks->departure | marks->undecided, marks->departure | marks->undecided);
    return chain_end(draft);
}

void steer_again(struct walker *walker, struct draft *draft)
{
    const struct marks *marks = walker->marks;
    if (walker->dialect->steers_after_dnat && walker->plan->port_count == 1)
        return;
    struct draft *again = chain_begin(walker->ruleset, "again");
    then_mark(again, 0, marks->departure | marks->undecided);
    then_goto(again, steer_by_interface(walker));

    if (walker->plan->port_count == 1) { /* otherwise any route may have misled */
        if_flow(draft, FLOW_FIRST_PACKET);
        if_flow(draft, FLOW_FORWARDED_PORT);
    }
    then_call(draft, chain_end(again));
}

struct sa_check {
    struct walker *walker;
    bool inbound;
    const struct chain *passed, *failed;
};

static uint32_t mark_of(const struct sa_check *check, unsigned tunnel)
{
    const struct marks *marks = check->walker->marks;
    return check->inbound ? marks_arrival(marks, tunnel) : marks_departure(marks, tunnel);
}

/* Finds the packet's tunnel among these sorted numbers, one bit of its mark at a time. */
static const struct chain *check_among(const struct sa_check *check, const unsigned *numbers,
                                       size_t count)
{
    const struct marks *marks = check->walker->marks;
    struct draft *draft = chain_begin(check->walker->ruleset, "sa");
    while (count > TUNNELS_PER_CHAIN) {
        unsigned bit = 0x80000000U >> __builtin_clz(numbers[0] ^ numbers[count - 1]);
        size_t without = 0;
        while ((numbers[without] & bit) == 0)
            without++;
        if_mark(draft, mark_of(check, bit), mark_of(check, bit));
        then_goto(draft, check_among(check, numbers + without, count - without));
        count = without;
    }
    for (size_t i = 0; i < count; i++) {
        if_mark(draft, mark_of(check, numbers[i]),
                check->inbound ? marks->arrival : marks->departure);
        if_match(draft, (struct match){check->inbound ? MATCH_SA_IN : MATCH_SA_OUT,
                                       tunnel_reqid(numbers[i])});
        then_goto(draft, check->passed);
    }
    then_goto(draft, check->failed);
    return chain_end(draft);
}

static int ascending(const void *a, const void *b)
{
    return (int)*(const unsigned *)a - (int)*(const unsigned *)b;
}

static const struct chain *check_sa(struct walker *walker, bool inbound, unsigned mss,
                                    const struct chain *failed)
{
    const GPtrArray *tunnels = walker->plan->tunnels;
    g_autoptr(GArray) numbers = g_array_new(FALSE, FALSE, sizeof(unsigned));
    for (size_t i = 0; i < tunnels->len; i++)
        g_array_append_val(numbers, ((const struct tunnel *)tunnels->pdata[i])->number);
    g_array_sort(numbers, ascending);

    struct draft *passed = chain_begin(walker->ruleset, "mss");
    if_match(passed, (struct match){MATCH_TCP_FLAGS, TH_SYN, TH_SYN | TH_RST});
    then(passed, TARGET_LIMIT_MSS, mss);
    struct sa_check check = {walker, inbound, chain_end(passed), failed};
    return check_among(&check, &g_array_index(numbers, unsigned, 0), numbers->len);
}

const struct chain *check_arrival(struct walker *walker)
{
    /* The gateway's own sockets size their segments by the unmarked route, which knows nothing of
     * the tunnel. Only the MSS that the peer seems to announce holds them back. */
    unsigned ip_header = walker->ruleset->family == FAMILY_IPV6 ? 40 : 20;
    unsigned mss = walker->plan->least_mtu - TUNNEL_OVERHEAD - ip_header - TCP_HEADER;

    struct draft *failed = chain_begin(walker->ruleset, "forged");
    then_mark(failed, 0, walker->marks->arrival);
    return check_sa(walker, true, mss, chain_end(failed));
}

const struct chain *check_departure(struct walker *walker)
{
    struct draft *failed = chain_begin(walker->ruleset, "clear");
    count_as(failed, COUNTER_UNPROTECTED);
    then_drop(failed);
    return check_sa(walker, false, 0, chain_end(failed));
}
