/* palisadeSynGuardTable: budgets of half-open connections, after Escort (OSDI 1999).
 *
 * A budget is a set of flows with a size and a timeout. A SYN takes its place only once the rules
 * have passed it, so that knocking on closed ports spends nothing. One that finds no place raises
 * a flag, and while that is up, SYNs of its class are dropped before connection tracking.
 *
 * The proxy too comes after the rules. The SYN and the ACK that it consumes are judged as new flows
 * and then forgotten, and what it sends is steered and judged like any packet of the gateway's. */
#include "kernel/steps.h"
#include "kernel/tracking.h"
#include "mib.h"
#include "plugin.h"

#include <netinet/tcp.h>

enum {
    MS_PER_SECOND = 1000,
    FLAG_PLACES = 16, /* a flag that has expired still needs one, until it is swept */
    OPENING_FLAGS = TH_SYN | TH_ACK | TH_RST,
};

/* The names of a class's chains, sets and counters. */
static const struct class_names {
    const char *early, *admit, *half_open, *full, *admitted, *dropped, *proxied;
} classes[] = {
#define NAMES(kind)                                                                                \
    {                                                                                              \
        kind "-early", kind "-admit", kind "-half-open", kind "-full", kind " admitted",           \
            kind " dropped", kind " proxied"                                                       \
    }
    [palisadeSynGuardClass_trusted] = NAMES("trusted"),
    [palisadeSynGuardClass_untrusted] = NAMES("untrusted"),
};

static const struct class_names *names_of(const struct row *budget)
{
    return &classes[row_index_number(budget, &palisadeSynGuardClass)];
}

static void sort_sources(struct own_table *table, struct store *store, const char *trusted,
                         const char *untrusted)
{
    store_each (row, store, &palisadeSynGuardTrustTable, NULL) {
        struct address address = row_address(row, &palisadeSynGuardTrustAddress);
        struct prefix prefix =
            prefix_make(&address, (unsigned)row_number(row, &palisadeSynGuardTrustPrefixLength));
        own_rule(table);
        when_source(table, &prefix);
        do_goto(table, trusted);
    }
    own_rule(table);
    do_goto(table, untrusted);
}

static void give_place_back(struct own_table *table, struct store *store)
{
    store_each (budget, store, &palisadeSynGuardTable, NULL)
        do_set(table, NFT_DYNSET_OP_DELETE, names_of(budget)->half_open, KEY_FLOW);
    do_verdict(table, NF_ACCEPT);
}

static void add_hooks(struct own_table *table, struct store *store)
{
    const struct class_names *trusted = &classes[palisadeSynGuardClass_trusted];
    const struct class_names *untrusted = &classes[palisadeSynGuardClass_untrusted];

    own_hook(table, "prerouting", NF_INET_PRE_ROUTING, BEFORE_TRACKING);
    own_rule(table);
    when_protocol(table, NFT_CMP_EQ, IPPROTO_TCP);
    when_tcp_flags(table, OPENING_FLAGS, TH_SYN);
    do_goto(table, "early");
    own_chain(table, "early");
    sort_sources(table, store, trusted->early, untrusted->early);

    own_hook(table, "forward", NF_INET_FORWARD, AFTER_RULES);
    own_rule(table);
    when_protocol(table, NFT_CMP_NEQ, IPPROTO_TCP);
    do_verdict(table, NF_ACCEPT);
    own_rule(table); /* it takes the server's sequence number to get this far */
    when_flow(table, NFT_CT_STATUS, IPS_ASSURED);
    give_place_back(table, store);
    own_rule(table);
    when_tcp_flags(table, TH_RST, TH_RST);
    when_reply(table);
    give_place_back(table, store);
    own_rule(table);
    unless_flow(table, NFT_CT_STATE, NF_CT_STATE_BIT(IP_CT_NEW));
    do_verdict(table, NF_ACCEPT);
    sort_sources(table, store, trusted->admit, untrusted->admit);
}

/* The proxy opens its connection to the translated address, where the client would not follow. */
static void proxy(struct own_table *table, const struct row *budget, uint8_t flags)
{
    own_rule(table);
    when_tcp_flags(table, OPENING_FLAGS, flags);
    when_in_set(table, names_of(budget)->full, KEY_FLAG);
    unless_flow(table, NFT_CT_STATUS, IPS_DST_NAT);
    if (flags == TH_SYN)
        own_counter(table, names_of(budget)->proxied);
    do_syn_proxy(table, (uint16_t)row_number(budget, &palisadeSynGuardProxyMss));
}

static void add_class(struct own_table *table, const struct row *budget)
{
    const struct class_names *names = names_of(budget);
    bool proxies = row_flag(budget, &palisadeSynGuardProxy);
    uint32_t timeout = (uint32_t)row_number(budget, &palisadeSynGuardTimeout) * MS_PER_SECOND;
    own_set(table, names->half_open, (uint32_t)row_number(budget, &palisadeSynGuardBudget),
            timeout);
    /* The flag stays up until there may be room again, or for as long as a cookie may return. */
    own_set(table, names->full, FLAG_PLACES, proxies ? timeout : SWEEP_MS);

    own_chain(table, names->early);
    if (!proxies) {
        own_rule(table);
        when_in_set(table, names->full, KEY_FLAG);
        when_other_host(table, NFTA_FIB_F_DADDR);
        own_counter(table, names->dropped);
        do_verdict(table, NF_DROP);
    }

    own_chain(table, names->admit);
    if (proxies)
        proxy(table, budget, TH_ACK);
    own_rule(table);
    when_field(table, TCP_FIELD(12, OPENING_FLAGS), NFT_CMP_NEQ, TH_SYN);
    do_verdict(table, NF_ACCEPT);
    own_rule(table);
    do_set(table, NFT_DYNSET_OP_ADD, names->half_open, KEY_FLOW);
    own_counter(table, names->admitted);
    do_verdict(table, NF_ACCEPT);
    own_rule(table);
    do_set(table, NFT_DYNSET_OP_UPDATE, names->full, KEY_FLAG);
    if (proxies)
        proxy(table, budget, TH_SYN);
    own_rule(table);
    own_counter(table, names->dropped);
    do_verdict(table, NF_DROP);
}

static bool enforce(void *table, struct store *store, GError **error)
{
    own_table_begin(table);
    if (store_first(store, &palisadeSynGuardTable, NULL) == NULL)
        return own_table_commit(table, error);

    add_hooks(table, store);
    for (uint32_t kind = palisadeSynGuardClass_trusted; kind < G_N_ELEMENTS(classes); kind++) {
        const struct row *budget =
            store_first(store, &palisadeSynGuardTable, &(struct key){1, {kind}});
        if (budget) {
            add_class(table, budget);
        } else {
            own_chain(table, classes[kind].early);
            own_chain(table, classes[kind].admit);
        }
    }
    return own_table_commit(table, error);
}

static uint64_t measure(void *table, const struct row *row, const struct column *column)
{
    const struct class_names *names = names_of(row);
    if (column == &palisadeSynGuardHalfOpen)
        return own_table_elements(table, names->half_open);
    if (column == &palisadeSynGuardAdmitted)
        return own_table_packets(table, names->admitted);
    return own_table_packets(table,
                             column == &palisadeSynGuardDropped ? names->dropped : names->proxied);
}

/* A returning cookie is an ACK of no known flow. The rules can judge it only as a new one. */
static bool check_budget(struct store *store G_GNUC_UNUSED, const struct row *row,
                         struct fault *fault)
{
    return !row_flag(row, &palisadeSynGuardProxy) ||
           check_tracking("tcp_loose", true, row, &palisadeSynGuardProxy, fault);
}

static bool check_trust(struct store *store G_GNUC_UNUSED, const struct row *row,
                        struct fault *fault)
{
    if (!check_address(row, &palisadeSynGuardTrustAddressType, &palisadeSynGuardTrustAddress, false,
                       fault))
        return false;
    unsigned bits = row_address(row, &palisadeSynGuardTrustAddress).size * 8U;
    return row_number(row, &palisadeSynGuardTrustPrefixLength) <= bits ||
           refuse(fault, row, &palisadeSynGuardTrustPrefixLength,
                  "is longer than the address. Give at most %u.", bits);
}

static const struct table_rules budget_rules = {&palisadeSynGuardTable, .check = check_budget};
static const struct table_rules trust_rules = {&palisadeSynGuardTrustTable, .check = check_trust};

const struct plugin syn_guard_plugin = {
    .rules = (const struct table_rules *const[]){&budget_rules, &trust_rules, NULL},
    .defence = &(const struct defence){"syn-guard", own_table_open, own_table_close, enforce,
                                       own_table_disturbed, measure},
};
