#include "netfilter/iptables/entry.h"

#include "netfilter/netfilter.h"

#include <limits.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_conntrack_common.h>
#include <linux/netfilter/nf_nat.h>
#include <linux/netfilter/xt_CLASSIFY.h>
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
#include <linux/netfilter/xt_time.h>
#include <linux/netfilter/xt_u32.h>
#include <linux/netfilter_ipv4/ip_tables.h>
#include <linux/netfilter_ipv6/ip6_tables.h>
#include <linux/netfilter_ipv6/ip6t_ipv6header.h>
#include <string.h>

/* ADD(entry, "mark", 1, struct xt_mark_mtinfo1, .mark = 1) */
#define ADD(entry, name, revision, type, ...)                                                      \
    add(entry, name, revision, &(type){__VA_ARGS__}, sizeof(type))

#define VERDICT_OF(netfilter_verdict) (-(netfilter_verdict)-1)

struct entry {
    enum family family;
    GByteArray *bytes;
    size_t start; /* the header is written last, into room left here */
    size_t target;
    struct ipt_ip v4;
    struct ip6t_ip6 v6;
};

/* A match and a target have the same layout. */
static void add(struct entry *entry, const char *name, uint8_t revision, const void *data,
                size_t size)
{
    size_t start = entry->bytes->len;
    size_t total = sizeof(struct xt_entry_match) + XT_ALIGN(size);
    g_byte_array_set_size(entry->bytes, (guint)(start + total));
    struct xt_entry_match *extension = memset(entry->bytes->data + start, 0, total);
    extension->u.user.match_size = (uint16_t)total;
    extension->u.user.revision = revision;
    memcpy(extension->u.user.name, name, strnlen(name, sizeof extension->u.user.name - 1));
    memcpy(extension->data, data, size);
}

static void put_bits(void *into, bits128 bits, enum family family)
{
    struct address address = bits_to_address(bits, family);
    memcpy(into, address.bytes, address.size);
}

static void set_protocol(struct entry *entry, int protocol)
{
    entry->v4.proto = entry->v6.proto = (uint16_t)protocol;
    entry->v6.flags |= IP6T_F_PROTO;
}

static void match_header(struct entry *entry, const struct box *box)
{
    bool v6 = entry->family == FAMILY_IPV6;
    void *addresses[2][END_COUNT] = {{&entry->v4.src, &entry->v4.dst},
                                     {&entry->v6.src, &entry->v6.dst}};
    void *masks[2][END_COUNT] = {{&entry->v4.smsk, &entry->v4.dmsk},
                                 {&entry->v6.smsk, &entry->v6.dmsk}};
    if (box->protocol != ANY_PROTOCOL)
        set_protocol(entry, box->protocol);
    for (enum end end = SOURCE; end < END_COUNT; end++) {
        put_bits(addresses[v6][end], box->address[end], entry->family);
        put_bits(masks[v6][end], bits_mask(box->length[end]), entry->family);
        struct ports ports = box->ports[end];
        if (!ports_are_any(ports))
            ADD(entry, "multiport", 1, struct xt_multiport_v1,
                .flags = end == SOURCE ? XT_MULTIPORT_SOURCE : XT_MULTIPORT_DESTINATION,
                .count = ports.min == ports.max ? 1 : 2, .ports = {ports.min, ports.max},
                .pflags = {ports.min != ports.max});
    }
}

/* The source of the reply is the destination after DNAT. */
static void match_flow(struct entry *entry, const struct box *box, enum end client, enum end server)
{
    struct xt_conntrack_mtinfo3 info = {
        .match_flags = (box->protocol != ANY_PROTOCOL ? XT_CONNTRACK_PROTO : 0) |
                       (box->length[client] ? XT_CONNTRACK_ORIGSRC : 0) |
                       (box->length[server] ? XT_CONNTRACK_REPLSRC : 0) |
                       (ports_are_any(box->ports[client]) ? 0 : XT_CONNTRACK_ORIGSRC_PORT) |
                       (ports_are_any(box->ports[server]) ? 0 : XT_CONNTRACK_REPLSRC_PORT),
        .l4proto = (uint16_t)MAX(box->protocol, 0),
        .origsrc_port = box->ports[client].min,
        .origsrc_port_high = box->ports[client].max,
        .replsrc_port = box->ports[server].min,
        .replsrc_port_high = box->ports[server].max,
    };
    put_bits(&info.origsrc_addr, box->address[client], entry->family);
    put_bits(&info.origsrc_mask, bits_mask(box->length[client]), entry->family);
    put_bits(&info.replsrc_addr, box->address[server], entry->family);
    put_bits(&info.replsrc_mask, bits_mask(box->length[server]), entry->family);
    add(entry, "conntrack", 3, &info, sizeof info);
}

static void match_fact(struct entry *entry, enum flow_fact fact)
{
    enum {
        STATE = XT_CONNTRACK_STATE,
        NEW = XT_CONNTRACK_STATE_BIT(IP_CT_NEW),
        ESTABLISHED = XT_CONNTRACK_STATE_BIT(IP_CT_ESTABLISHED),
    };
    static const struct {
        uint16_t match, invert, states, status;
    } facts[] = {
        [FLOW_ORIGINAL] = {XT_CONNTRACK_DIRECTION, 0, 0, 0},
        [FLOW_REPLY] = {XT_CONNTRACK_DIRECTION, XT_CONNTRACK_DIRECTION, 0, 0},
        [FLOW_FIRST_PACKET] = {XT_CONNTRACK_STATUS, XT_CONNTRACK_STATUS, 0, IPS_CONFIRMED},
        [FLOW_TRANSLATED] = {STATE, 0, XT_CONNTRACK_STATE_SNAT | XT_CONNTRACK_STATE_DNAT, 0},
        [FLOW_FORWARDED_PORT] = {STATE, 0, XT_CONNTRACK_STATE_DNAT, 0},
        [FLOW_ERROR] = {STATE, 0, XT_CONNTRACK_STATE_BIT(IP_CT_RELATED), 0},
        [FLOW_NOT_ERROR] = {STATE, 0, NEW | ESTABLISHED, 0},
    };
    ADD(entry, "conntrack", 3, struct xt_conntrack_mtinfo3, .match_flags = facts[fact].match,
        .invert_flags = facts[fact].invert, .state_mask = facts[fact].states,
        .status_mask = facts[fact].status);
}

void *u32_match_new(const struct test *test, size_t *size)
{
    /* The match always reads four bytes, so it ends where the test does if it can. */
    uint32_t end = MAX(test->offset + (uint32_t)test->size, 4);
    unsigned shift = 8 * (end - test->offset - (unsigned)test->size);
    struct xt_u32 *u32 = g_new0(struct xt_u32, 1);
    u32->ntests = 1;
    u32->tests[0] = (struct xt_u32_test){
        .location = {{end - 4},
                     {shift, XT_U32_RIGHTSH},
                     {test->mask & UINT32_MAX >> (32 - 8 * test->size), XT_U32_AND}},
        .value = {{(uint32_t)test->min, (uint32_t)test->max}},
        .nnums = 3,
        .nvalues = 1,
    };
    *size = sizeof *u32;
    return u32;
}

static void match_test(struct entry *entry, const struct test *test)
{
    static const uint8_t headers[] = {[IPPROTO_HOPOPTS] = MASK_HOPOPTS,
                                      [IPPROTO_ROUTING] = MASK_ROUTING,
                                      [IPPROTO_FRAGMENT] = MASK_FRAGMENT,
                                      [IPPROTO_AH] = MASK_AH,
                                      [IPPROTO_DSTOPTS] = MASK_DSTOPTS};
    if (test->kind == TEST_BYTES) {
        size_t size = 0;
        g_autofree void *u32 = u32_match_new(test, &size);
        add(entry, "u32", 0, u32, size);
    } else if (test->kind == TEST_TIME) {
        ADD(entry, "time", 0, struct xt_time_info,
            .date_start = (uint32_t)CLAMP(test->min, 0, UINT32_MAX),
            .date_stop = (uint32_t)CLAMP(test->max, 0, UINT32_MAX),
            .daytime_stop = XT_TIME_MAX_DAYTIME, .monthdays_match = XT_TIME_ALL_MONTHDAYS,
            .weekdays_match = XT_TIME_ALL_WEEKDAYS);
    } else if (test->kind == TEST_IPV6_HEADER) {
        ADD(entry, "ipv6header", 0, struct ip6t_ipv6header_info, .matchflags = headers[test->min],
            .modeflag = 1); /* whatever other headers it has */
    } else {
        add(entry, test->match, test->revision, test->data, test->size);
    }
}

static void set_interface(char *name, unsigned char *mask, const char *interface)
{
    g_strlcpy(name, interface, IFNAMSIZ);
    memset(mask, 0xff, strlen(name) + 1);
}

static void match_icmp(struct entry *entry, uint8_t type, uint32_t code)
{
    bool v6 = entry->family == FAMILY_IPV6;
    set_protocol(entry, v6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP);
    ADD(entry, v6 ? "icmp6" : "icmp", 0, struct ipt_icmp, /* ip6t_icmp is the same */
        .type = type, .code = {code == ANY_CODE ? 0 : code, code == ANY_CODE ? UINT8_MAX : code});
}

static void add_match(struct entry *entry, const struct match *match)
{
    switch (match->kind) {
    case MATCH_BOX:
        if (match->value == VIEW_HEADER)
            match_header(entry, match->box);
        else if (match->value == VIEW_FLOW)
            match_flow(entry, match->box, SOURCE, DESTINATION);
        else
            match_flow(entry, match->box, DESTINATION, SOURCE);
        break;
    case MATCH_TEST:
        match_test(entry, match->test);
        break;
    case MATCH_ARRIVES_ON:
        set_interface(entry->v4.iniface, entry->v4.iniface_mask, match->interface);
        set_interface(entry->v6.iniface, entry->v6.iniface_mask, match->interface);
        break;
    case MATCH_LEAVES_BY:
        set_interface(entry->v4.outiface, entry->v4.outiface_mask, match->interface);
        set_interface(entry->v6.outiface, entry->v6.outiface_mask, match->interface);
        break;
    case MATCH_MARK:
    case MATCH_NOT_MARK:
        ADD(entry, "mark", 1, struct xt_mark_mtinfo1, match->value, match->mask,
            match->kind == MATCH_NOT_MARK);
        break;
    case MATCH_FLOW:
        match_fact(entry, match->value);
        break;
    case MATCH_FLOW_MARK:
        ADD(entry, "connmark", 1, struct xt_connmark_mtinfo1, match->value, match->value);
        break;
    case MATCH_TCP_FLAGS:
        set_protocol(entry, IPPROTO_TCP);
        ADD(entry, "tcp", 0, struct xt_tcp, .spts = {0, UINT16_MAX}, .dpts = {0, UINT16_MAX},
            .flg_mask = (uint8_t)match->mask, .flg_cmp = (uint8_t)match->value);
        break;
    case MATCH_ICMP:
        match_icmp(entry, (uint8_t)match->value, match->mask);
        break;
    case MATCH_TO_LOCAL:
        ADD(entry, "addrtype", 1, struct xt_addrtype_info_v1, .dest = XT_ADDRTYPE_LOCAL);
        break;
    case MATCH_SA_IN:
    case MATCH_SA_OUT:
        ADD(entry, "policy", 0, struct xt_policy_info, .len = 1,
            .flags = match->kind == MATCH_SA_IN ? XT_POLICY_MATCH_IN : XT_POLICY_MATCH_OUT,
            .pol = {{.reqid = match->value, .match.reqid = 1}});
        break;
    case MATCH_ROUTED_TO:
        g_assert_not_reached();
    }
}

const char *entry_target(const struct rule *rule)
{
    static const char *const names[] = {
        [TARGET_CONTINUE] = "",          [TARGET_RETURN] = "RETURN",
        [TARGET_DROP] = "DROP",          [TARGET_MARK] = "MARK",
        [TARGET_LOG] = "NFLOG",          [TARGET_LIMIT_MSS] = "TCPMSS",
        [TARGET_MARK_FLOW] = "CONNMARK", [TARGET_KEEP_SOURCE] = "SNAT",
        [TARGET_CLASSIFY] = "CLASSIFY",
    };
    return rule_leads_to_chain(rule) ? rule->chain->name : names[rule->target];
}

static void add_target(struct entry *entry, const struct rule *rule, size_t origin)
{
    const char *name = entry_target(rule);
    if (rule->target == TARGET_MARK) {
        ADD(entry, name, 2, struct xt_mark_tginfo2, rule->value, rule->mask);
    } else if (rule->target == TARGET_MARK_FLOW) {
        ADD(entry, name, 1, struct xt_connmark_tginfo1, .ctmark = rule->value,
            .ctmask = rule->value, .mode = XT_CONNMARK_SET);
    } else if (rule->target == TARGET_LOG) {
        struct xt_nflog_info info = {.group = LOG_GROUP};
        g_strlcpy(info.prefix, rule->prefix, sizeof info.prefix);
        add(entry, name, 0, &info, sizeof info);
    } else if (rule->target == TARGET_LIMIT_MSS) {
        ADD(entry, name, 0, struct xt_tcpmss_info,
            rule->value ? (uint16_t)rule->value : XT_TCPMSS_CLAMP_PMTU);
    } else if (rule->target == TARGET_KEEP_SOURCE) {
        /* An empty range does it. ACCEPT would leave the flow to nftables' masquerading. */
        ADD(entry, name, 1, struct nf_nat_range, 0);
    } else if (rule->target == TARGET_CLASSIFY) {
        ADD(entry, name, 0, struct xt_classify_target_info, rule->value);
    } else if (rule->target == TARGET_CONTINUE) {
        size_t size = XT_ALIGN(sizeof(struct xt_standard_target));
        ADD(entry, XT_STANDARD_TARGET, 0, int, (int)(entry->bytes->len + size - origin));
    } else {
        ADD(entry, XT_STANDARD_TARGET, 0, int,
            rule->target == TARGET_DROP ? VERDICT_OF(NF_DROP) : XT_RETURN);
    }
}

static size_t header_size(enum family family)
{
    return family == FAMILY_IPV6 ? sizeof(struct ip6t_entry) : sizeof(struct ipt_entry);
}

static struct entry begin(GByteArray *bytes, enum family family)
{
    struct entry entry = {family, bytes, bytes->len};
    g_byte_array_set_size(bytes, (guint)(entry.start + header_size(family)));
    return entry;
}

static void finish(const struct entry *entry)
{
    void *header = entry->bytes->data + entry->start;
    uint16_t target = (uint16_t)(entry->target - entry->start);
    uint16_t next = (uint16_t)(entry->bytes->len - entry->start);
    if (entry->family == FAMILY_IPV6)
        *(struct ip6t_entry *)header =
            (struct ip6t_entry){.ipv6 = entry->v6, .target_offset = target, .next_offset = next};
    else
        *(struct ipt_entry *)header =
            (struct ipt_entry){.ip = entry->v4, .target_offset = target, .next_offset = next};
}

void entry_add_rule(GByteArray *bytes, size_t origin, enum family family, const struct rule *rule)
{
    struct entry entry = begin(bytes, family);
    for (size_t i = 0; i < rule->match_count; i++)
        add_match(&entry, &rule->matches[i]);
    if (rule->target == TARGET_LOG)
        ADD(&entry, "limit", 0, struct xt_rateinfo, .avg = XT_LIMIT_SCALE / LOGS_PER_SECOND,
            .burst = LOGS_PER_SECOND);
    if (rule->target == TARGET_GOTO) {
        entry.v4.flags |= IPT_F_GOTO;
        entry.v6.flags |= IP6T_F_GOTO;
    }
    entry.target = bytes->len;
    add_target(&entry, rule, origin);
    finish(&entry);
}

void entry_add_label(GByteArray *bytes, enum family family, const char *name)
{
    char label[XT_FUNCTION_MAXNAMELEN] = {0};
    g_strlcpy(label, name, sizeof label);
    struct entry entry = begin(bytes, family);
    entry.target = bytes->len;
    add(&entry, XT_ERROR_TARGET, 0, label, sizeof label);
    finish(&entry);
}

struct entry_view entry_view(const uint8_t *entry, enum family family)
{
    const struct ipt_entry *v4 = (const void *)entry;
    const struct ip6t_entry *v6 = (const void *)entry;
    bool is_v6 = family == FAMILY_IPV6;
    const struct xt_entry_target *target =
        (const void *)(entry + (is_v6 ? v6->target_offset : v4->target_offset));
    struct entry_view view = {.size = is_v6 ? v6->next_offset : v4->next_offset,
                              .target = target->u.user.name};
    if (strcmp(view.target, XT_ERROR_TARGET) == 0) {
        view.label = (const char *)target->data;
    } else if (strcmp(view.target, XT_STANDARD_TARGET) == 0) {
        int verdict = ((const struct xt_standard_target *)target)->verdict;
        view.jump = (uint32_t)MAX(verdict, 0);
        view.target = verdict >= 0                     ? ""
                      : verdict == XT_RETURN           ? "RETURN"
                      : verdict == VERDICT_OF(NF_DROP) ? "DROP"
                                                       : "ACCEPT";
    }
    return view;
}

struct counter entry_counter(const uint8_t *entry, enum family family)
{
    const struct xt_counters *counted = family == FAMILY_IPV6
                                            ? &((const struct ip6t_entry *)entry)->counters
                                            : &((const struct ipt_entry *)entry)->counters;
    return (struct counter){counted->pcnt, counted->bcnt};
}

void entry_set_jump(uint8_t *end, uint32_t offset)
{
    uint8_t *target = end - XT_ALIGN(sizeof(struct xt_standard_target));
    ((struct xt_standard_target *)target)->verdict = (int)offset;
}
