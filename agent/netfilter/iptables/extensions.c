/* Chains are named for their bytes, so padding must be zero: hence memset, and no initializers. */
#include "netfilter/iptables/extensions.h"

#include "netfilter/netfilter.h"

#include <limits.h>
#include <linux/netfilter/nf_conntrack_common.h>
#include <linux/netfilter/nf_nat.h>
#include <linux/netfilter/xt_NFLOG.h>
#include <linux/netfilter/xt_TCPMSS.h>
#include <linux/netfilter/xt_addrtype.h>
#include <linux/netfilter/xt_connmark.h>
#include <linux/netfilter/xt_conntrack.h>
#include <linux/netfilter/xt_limit.h>
#include <linux/netfilter/xt_mark.h>
#include <linux/netfilter/xt_multiport.h>
#include <linux/netfilter/xt_policy.h>
#include <linux/netfilter/xt_tcpudp.h>
#include <linux/netfilter_ipv4/ip_tables.h>
#include <netinet/tcp.h>
#include <string.h>

#define ZEROED(type, name)                                                                         \
    type name;                                                                                     \
    memset(&(name), 0, sizeof(name))
#define MATCH(draft, name, revision, info)                                                         \
    if_test(draft, &(struct test){name, revision, &(info), sizeof(info)})
#define TARGET(draft, name, revision, info)                                                        \
    then_target(draft, name, revision, &(info), sizeof(info))

enum { LOGS_PER_SECOND = 10 };

static void if_ports(struct draft *draft, enum end end, struct ports ports)
{
    ZEROED(struct xt_multiport_v1, info);
    info.flags = end == SOURCE ? XT_MULTIPORT_SOURCE : XT_MULTIPORT_DESTINATION;
    info.count = ports.min == ports.max ? 1 : 2;
    info.pflags[0] = ports.min != ports.max;
    info.ports[0] = ports.min;
    info.ports[1] = ports.max;
    MATCH(draft, "multiport", 1, info);
}

static void if_header_in(struct draft *draft, const struct box *box)
{
    if (box->protocol != ANY_PROTOCOL)
        if_protocol(draft, box->protocol);
    for (enum end end = SOURCE; end < END_COUNT; end++) {
        struct prefix prefix = box_prefix(box, end, draft_family(draft));
        if (prefix.length != 0)
            if_prefix(draft, end, &prefix);
        if (!ports_are_any(box->ports[end]))
            if_ports(draft, end, box->ports[end]);
    }
}

static void set_address(union nf_inet_addr *into, bits128 bits, enum family family)
{
    struct address address = bits_to_address(bits, family);
    memcpy(into, address.bytes, address.size);
}

/* The source of the reply is the destination after DNAT. */
static void if_flow_in(struct draft *draft, const struct box *box, enum end client, enum end server)
{
    enum family family = draft_family(draft);
    ZEROED(struct xt_conntrack_mtinfo3, info);
    if (box->protocol != ANY_PROTOCOL) {
        info.match_flags |= XT_CONNTRACK_PROTO;
        info.l4proto = (uint16_t)box->protocol;
    }
    if (box->length[client] != 0) {
        info.match_flags |= XT_CONNTRACK_ORIGSRC;
        set_address(&info.origsrc_addr, box->address[client], family);
        set_address(&info.origsrc_mask, bits_mask(box->length[client]), family);
    }
    if (box->length[server] != 0) {
        info.match_flags |= XT_CONNTRACK_REPLSRC;
        set_address(&info.replsrc_addr, box->address[server], family);
        set_address(&info.replsrc_mask, bits_mask(box->length[server]), family);
    }
    if (!ports_are_any(box->ports[client])) {
        info.match_flags |= XT_CONNTRACK_ORIGSRC_PORT;
        info.origsrc_port = box->ports[client].min;
        info.origsrc_port_high = box->ports[client].max;
    }
    if (!ports_are_any(box->ports[server])) {
        info.match_flags |= XT_CONNTRACK_REPLSRC_PORT;
        info.replsrc_port = box->ports[server].min;
        info.replsrc_port_high = box->ports[server].max;
    }
    if (info.match_flags != 0)
        MATCH(draft, "conntrack", 3, info);
}

void if_box(struct draft *draft, const struct box *box, enum view view)
{
    if (view == VIEW_HEADER)
        if_header_in(draft, box);
    else if (view == VIEW_FLOW)
        if_flow_in(draft, box, SOURCE, DESTINATION);
    else
        if_flow_in(draft, box, DESTINATION, SOURCE);
}

void if_flow(struct draft *draft, enum flow_fact fact)
{
    enum {
        RELATED = XT_CONNTRACK_STATE_BIT(IP_CT_RELATED),
        NEW = XT_CONNTRACK_STATE_BIT(IP_CT_NEW),
        ESTABLISHED = XT_CONNTRACK_STATE_BIT(IP_CT_ESTABLISHED),
    };
    static const struct {
        uint16_t match, invert, states, status;
    } facts[] = {
        [FLOW_ORIGINAL] = {XT_CONNTRACK_DIRECTION, 0, 0, 0},
        [FLOW_REPLY] = {XT_CONNTRACK_DIRECTION, XT_CONNTRACK_DIRECTION, 0, 0},
        [FLOW_FIRST_PACKET] = {XT_CONNTRACK_STATUS, XT_CONNTRACK_STATUS, 0, IPS_CONFIRMED},
        [FLOW_TRANSLATED] = {XT_CONNTRACK_STATE, 0,
                             XT_CONNTRACK_STATE_SNAT | XT_CONNTRACK_STATE_DNAT, 0},
        [FLOW_FORWARDED_PORT] = {XT_CONNTRACK_STATE, 0, XT_CONNTRACK_STATE_DNAT, 0},
        [FLOW_ERROR] = {XT_CONNTRACK_STATE, 0, RELATED, 0},
        [FLOW_NOT_ERROR] = {XT_CONNTRACK_STATE, 0, NEW | ESTABLISHED, 0},
    };
    ZEROED(struct xt_conntrack_mtinfo3, info);
    info.match_flags = facts[fact].match;
    info.invert_flags = facts[fact].invert;
    info.state_mask = facts[fact].states;
    info.status_mask = facts[fact].status;
    MATCH(draft, "conntrack", 3, info);
}

void if_flow_mark(struct draft *draft, uint32_t bit)
{
    ZEROED(struct xt_connmark_mtinfo1, info);
    info.mark = info.mask = bit;
    MATCH(draft, "connmark", 1, info);
}

static void match_mark(struct draft *draft, uint32_t value, uint32_t mask, bool invert)
{
    ZEROED(struct xt_mark_mtinfo1, info);
    info.mark = value;
    info.mask = mask;
    info.invert = invert;
    MATCH(draft, "mark", 1, info);
}

void if_mark(struct draft *draft, uint32_t value, uint32_t mask)
{
    match_mark(draft, value, mask, false);
}

void unless_mark(struct draft *draft, uint32_t value, uint32_t mask)
{
    match_mark(draft, value, mask, true);
}

void if_syn(struct draft *draft, bool with_ack_too)
{
    ZEROED(struct xt_tcp, info);
    info.spts[1] = info.dpts[1] = UINT16_MAX;
    info.flg_mask = TH_SYN | TH_RST | (with_ack_too ? 0 : TH_ACK);
    info.flg_cmp = TH_SYN;
    if_protocol(draft, IPPROTO_TCP);
    MATCH(draft, "tcp", 0, info);
}

void if_icmp(struct draft *draft, uint8_t type, uint8_t code_min, uint8_t code_max)
{
    bool v6 = draft_family(draft) == FAMILY_IPV6;
    struct ipt_icmp info = {type, {code_min, code_max}, 0}; /* ip6t_icmp is the same */
    if_protocol(draft, v6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP);
    MATCH(draft, v6 ? "icmp6" : "icmp", 0, info);
}

void if_to_local_address(struct draft *draft)
{
    ZEROED(struct xt_addrtype_info_v1, info);
    info.dest = XT_ADDRTYPE_LOCAL;
    MATCH(draft, "addrtype", 1, info);
}

void if_under_sa(struct draft *draft, bool inbound, uint32_t reqid)
{
    ZEROED(struct xt_policy_info, info);
    info.flags = inbound ? XT_POLICY_MATCH_IN : XT_POLICY_MATCH_OUT;
    info.len = 1;
    info.pol[0].reqid = reqid;
    info.pol[0].match.reqid = 1;
    MATCH(draft, "policy", 0, info);
}

void then_mark(struct draft *draft, uint32_t value, uint32_t mask)
{
    struct xt_mark_tginfo2 info = {value, mask};
    TARGET(draft, "MARK", 2, info);
}

void then_mark_flow(struct draft *draft, uint32_t bit)
{
    ZEROED(struct xt_connmark_tginfo1, info);
    info.mode = XT_CONNMARK_SET;
    info.ctmark = info.ctmask = bit;
    TARGET(draft, "CONNMARK", 1, info);
}

void then_log(struct draft *draft, const char *prefix)
{
    ZEROED(struct xt_rateinfo, rate);
    rate.avg = XT_LIMIT_SCALE / LOGS_PER_SECOND;
    rate.burst = LOGS_PER_SECOND;
    MATCH(draft, "limit", 0, rate);

    ZEROED(struct xt_nflog_info, info);
    info.group = LOG_GROUP;
    g_strlcpy(info.prefix, prefix, sizeof info.prefix);
    TARGET(draft, "NFLOG", 0, info);
}

void then_limit_mss(struct draft *draft, unsigned mss)
{
    struct xt_tcpmss_info info = {mss ? (uint16_t)mss : XT_TCPMSS_CLAMP_PMTU};
    TARGET(draft, "TCPMSS", 0, info);
}

void then_keep_source(struct draft *draft)
{
    /* An empty range binds the flow to its own source. ACCEPT would end only this table, and leave
     * the flow to nftables' masquerading. */
    ZEROED(struct nf_nat_range, range);
    TARGET(draft, "SNAT", 1, range);
}
