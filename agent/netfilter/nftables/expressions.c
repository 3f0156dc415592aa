#include "netfilter/nftables/expressions.h"

#include "netfilter/iptables/entry.h"
#include "netfilter/netfilter.h"
#include "netfilter/nftables/register.h"

#include <linux/netfilter.h>
#include <linux/netfilter/nf_conntrack_common.h>
#include <linux/netfilter/nf_conntrack_tuple_common.h>
#include <linux/xfrm.h>
#include <netinet/tcp.h>
#include <string.h>

enum { TCP_FLAGS_OFFSET = 13 };

struct builder {
    struct nftnl_rule *rule;
    enum family family;
};

static void load_tuple(struct builder *builder, uint32_t key, int direction)
{
    nftnl_expr_set_u8(load_flow(builder->rule, key), NFTNL_EXPR_CT_DIR, (uint8_t)direction);
}

static void load_address(struct builder *builder, enum end end, uint32_t size)
{
    uint32_t offset = builder->family == FAMILY_IPV6 ? 8 + end * 16 : 12 + end * 4;
    load_payload(builder->rule, NFT_PAYLOAD_NETWORK_HEADER, offset, size);
}

static void to_big_endian(struct builder *builder, uint32_t size)
{
    ADD(builder->rule, "byteorder", {NFTNL_EXPR_BYTEORDER_SREG, REGISTER},
        {NFTNL_EXPR_BYTEORDER_DREG, REGISTER}, {NFTNL_EXPR_BYTEORDER_OP, NFT_BYTEORDER_HTON},
        {NFTNL_EXPR_BYTEORDER_LEN, size}, {NFTNL_EXPR_BYTEORDER_SIZE, size});
}

struct big_endian {
    uint8_t bytes[sizeof(uint64_t)];
};

static struct big_endian big_endian(uint64_t number, uint32_t size)
{
    struct big_endian out = {{0}};
    for (uint32_t i = size; i-- > 0; number >>= 8)
        out.bytes[i] = (uint8_t)number;
    return out;
}

/* The register holds a big-endian number. */
static void between(struct builder *builder, uint64_t min, uint64_t max, uint32_t size)
{
    if (min == max) {
        compare(builder->rule, NFT_CMP_EQ, big_endian(min, size).bytes, size);
        return;
    }
    struct nftnl_expr *expr = ADD(builder->rule, "range", {NFTNL_EXPR_RANGE_SREG, REGISTER},
                                  {NFTNL_EXPR_RANGE_OP, NFT_RANGE_EQ});
    nftnl_expr_set(expr, NFTNL_EXPR_RANGE_FROM_DATA, big_endian(min, size).bytes, size);
    nftnl_expr_set(expr, NFTNL_EXPR_RANGE_TO_DATA, big_endian(max, size).bytes, size);
}

/* In the flow, the source of the reply is the destination after DNAT. */
static int tuple_of(enum end end, enum view view)
{
    return (end == SOURCE) == (view == VIEW_FLOW) ? IP_CT_DIR_ORIGINAL : IP_CT_DIR_REPLY;
}

static void match_prefix(struct builder *builder, const struct box *box, enum end end,
                         enum view view)
{
    struct address address = bits_to_address(box->address[end], builder->family);
    if (view == VIEW_HEADER)
        load_address(builder, end, address.size);
    else
        load_tuple(builder, builder->family == FAMILY_IPV6 ? NFT_CT_SRC_IP6 : NFT_CT_SRC_IP,
                   tuple_of(end, view));
    if (box->length[end] % 8 == 0) {
        compare(builder->rule, NFT_CMP_EQ, address.bytes, box->length[end] / 8);
        return;
    }
    apply_mask(builder->rule, bits_to_address(bits_mask(box->length[end]), builder->family).bytes,
               address.size);
    compare(builder->rule, NFT_CMP_EQ, address.bytes, address.size);
}

/* The most telling field comes first. */
static void match_box(struct builder *builder, const struct box *box, enum view view)
{
    enum end longer = box->length[SOURCE] > box->length[DESTINATION] ? SOURCE : DESTINATION;
    enum end ends[] = {longer, longer == SOURCE ? DESTINATION : SOURCE};
    for (size_t i = 0; i < END_COUNT; i++)
        if (box->length[ends[i]] != 0)
            match_prefix(builder, box, ends[i], view);
    if (box->protocol == ANY_PROTOCOL)
        return;

    if (view == VIEW_HEADER)
        load_meta(builder->rule, NFT_META_L4PROTO);
    else
        load_flow(builder->rule, NFT_CT_PROTOCOL);
    equals_byte(builder->rule, (uint32_t)box->protocol);
    for (enum end end = SOURCE; end < END_COUNT; end++) {
        if (ports_are_any(box->ports[end]))
            continue;
        if (view == VIEW_HEADER)
            load_payload(builder->rule, NFT_PAYLOAD_TRANSPORT_HEADER, end * 2, 2);
        else
            load_tuple(builder, NFT_CT_PROTO_SRC, tuple_of(end, view));
        between(builder, box->ports[end].min, box->ports[end].max, 2);
    }
}

static void match_bytes(struct builder *builder, const struct test *test)
{
    uint32_t size = (uint32_t)test->size;
    if (test->offset > UINT8_MAX) { /* further than most kernels' payload expression reaches */
        size_t u32_size = 0;
        void *u32 = u32_match_new(test, &u32_size);
        match_xtables(builder->rule, "u32", 0, u32, u32_size);
        return;
    }
    load_payload(builder->rule, NFT_PAYLOAD_NETWORK_HEADER, test->offset, size);
    apply_mask(builder->rule, big_endian(test->mask, size).bytes, size);
    between(builder, (uint64_t)test->min, (uint64_t)test->max, size);
}

static void match_test(struct builder *builder, const struct test *test)
{
    const uint64_t nanoseconds = 1000000000;
    if (test->kind == TEST_BYTES) {
        match_bytes(builder, test);
    } else if (test->kind == TEST_TIME) {
        load_meta(builder->rule, NFT_META_TIME_NS);
        to_big_endian(builder, sizeof(uint64_t));
        between(builder, (uint64_t)CLAMP(test->min, 0, UINT32_MAX) * nanoseconds,
                ((uint64_t)CLAMP(test->max, 0, UINT32_MAX) + 1) * nanoseconds - 1,
                sizeof(uint64_t));
    } else if (test->kind == TEST_IPV6_HEADER) {
        match_ipv6_header(builder->rule, (uint8_t)test->min);
    } else {
        match_xtables(builder->rule, test->match, test->revision, g_memdup2(test->data, test->size),
                      test->size);
    }
}

static void match_fact(struct builder *builder, enum flow_fact fact)
{
    static const struct {
        uint32_t key, operation, mask;
    } facts[] = {
        [FLOW_FIRST_PACKET] = {NFT_CT_STATUS, NFT_CMP_EQ, IPS_CONFIRMED},
        [FLOW_FORWARDED_PORT] = {NFT_CT_STATUS, NFT_CMP_NEQ, IPS_DST_NAT},
        [FLOW_ERROR] = {NFT_CT_STATE, NFT_CMP_NEQ, NF_CT_STATE_BIT(IP_CT_RELATED)},
    };
    if (fact == FLOW_ORIGINAL || fact == FLOW_REPLY) {
        load_flow(builder->rule, NFT_CT_DIRECTION);
        equals_byte(builder->rule, fact == FLOW_ORIGINAL ? IP_CT_DIR_ORIGINAL : IP_CT_DIR_REPLY);
    } else {
        g_assert(fact < G_N_ELEMENTS(facts));
        load_flow(builder->rule, facts[fact].key);
        compare_word(builder->rule, facts[fact].operation, 0, facts[fact].mask);
    }
}

static void match_interface(struct builder *builder, const struct match *match)
{
    char name[IF_NAMESIZE] = {0};
    g_strlcpy(name, match->interface, sizeof name);
    if (match->kind == MATCH_ROUTED_TO)
        ADD(builder->rule, "fib", {NFTNL_EXPR_FIB_DREG, REGISTER},
            {NFTNL_EXPR_FIB_RESULT, NFT_FIB_RESULT_OIFNAME},
            {NFTNL_EXPR_FIB_FLAGS, NFTA_FIB_F_DADDR | NFTA_FIB_F_MARK});
    else
        load_meta(builder->rule,
                  match->kind == MATCH_ARRIVES_ON ? NFT_META_IIFNAME : NFT_META_OIFNAME);
    compare(builder->rule, NFT_CMP_EQ, name, sizeof name);
}

static void load_transport_byte(struct builder *builder, int protocol, uint32_t offset)
{
    load_meta(builder->rule, NFT_META_L4PROTO);
    equals_byte(builder->rule, (uint32_t)protocol);
    load_payload(builder->rule, NFT_PAYLOAD_TRANSPORT_HEADER, offset, 1);
}

static void add_match(struct builder *builder, const struct match *match)
{
    switch (match->kind) {
    case MATCH_BOX:
        match_box(builder, match->box, match->value);
        break;
    case MATCH_TEST:
        match_test(builder, match->test);
        break;
    case MATCH_ARRIVES_ON:
    case MATCH_LEAVES_BY:
    case MATCH_ROUTED_TO:
        match_interface(builder, match);
        break;
    case MATCH_MARK:
    case MATCH_NOT_MARK:
        load_meta(builder->rule, NFT_META_MARK);
        compare_word(builder->rule, match->kind == MATCH_MARK ? NFT_CMP_EQ : NFT_CMP_NEQ,
                     match->value, match->mask);
        break;
    case MATCH_FLOW:
        match_fact(builder, match->value);
        break;
    case MATCH_FLOW_MARK:
        load_flow(builder->rule, NFT_CT_MARK);
        compare_word(builder->rule, NFT_CMP_NEQ, 0, match->value);
        break;
    case MATCH_TCP_FLAGS:
        load_transport_byte(builder, IPPROTO_TCP, TCP_FLAGS_OFFSET);
        apply_mask(builder->rule, &(uint8_t){(uint8_t)match->mask}, 1);
        equals_byte(builder->rule, match->value);
        break;
    case MATCH_ICMP:
        load_transport_byte(builder, builder->family == FAMILY_IPV6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP,
                            0);
        equals_byte(builder->rule, match->value);
        if (match->mask != ANY_CODE) {
            load_payload(builder->rule, NFT_PAYLOAD_TRANSPORT_HEADER, 1, 1);
            equals_byte(builder->rule, match->mask);
        }
        break;
    case MATCH_TO_LOCAL:
        g_assert_not_reached();
    case MATCH_SA_IN:
    case MATCH_SA_OUT:
        nftnl_expr_set_u8(
            ADD(builder->rule, "xfrm", {NFTNL_EXPR_XFRM_DREG, REGISTER},
                {NFTNL_EXPR_XFRM_KEY, NFT_XFRM_KEY_REQID}, {NFTNL_EXPR_XFRM_SPNUM, 0}),
            NFTNL_EXPR_XFRM_DIR, match->kind == MATCH_SA_IN ? XFRM_POLICY_IN : XFRM_POLICY_OUT);
        compare_word(builder->rule, NFT_CMP_EQ, match->value, UINT32_MAX);
        break;
    }
}

static void add_log(struct builder *builder, const char *prefix)
{
    struct nftnl_expr *limit =
        ADD(builder->rule, "limit", {NFTNL_EXPR_LIMIT_BURST, LOGS_PER_SECOND},
            {NFTNL_EXPR_LIMIT_TYPE, NFT_LIMIT_PKTS});
    nftnl_expr_set_u64(limit, NFTNL_EXPR_LIMIT_RATE, LOGS_PER_SECOND);
    nftnl_expr_set_u64(limit, NFTNL_EXPR_LIMIT_UNIT, 1);

    struct nftnl_expr *log = ADD(builder->rule, "log", {0});
    nftnl_expr_set_u16(log, NFTNL_EXPR_LOG_GROUP, LOG_GROUP);
    nftnl_expr_set_str(log, NFTNL_EXPR_LOG_PREFIX, prefix);
}

/* The kernel only ever lowers the option. */
static void limit_mss(struct builder *builder, uint32_t mss)
{
    if (mss != 0) {
        nftnl_expr_set(ADD(builder->rule, "immediate", {NFTNL_EXPR_IMM_DREG, REGISTER}),
                       NFTNL_EXPR_IMM_DATA, big_endian(mss, 2).bytes, 2);
    } else {
        ADD(builder->rule, "rt", {NFTNL_EXPR_RT_DREG, REGISTER},
            {NFTNL_EXPR_RT_KEY, NFT_RT_TCPMSS});
        to_big_endian(builder, 2);
    }
    nftnl_expr_set_u8(ADD(builder->rule, "exthdr", {NFTNL_EXPR_EXTHDR_SREG, REGISTER},
                          {NFTNL_EXPR_EXTHDR_OP, NFT_EXTHDR_OP_TCPOPT},
                          {NFTNL_EXPR_EXTHDR_OFFSET, 2}, {NFTNL_EXPR_EXTHDR_LEN, 2}),
                      NFTNL_EXPR_EXTHDR_TYPE, TCPOPT_MAXSEG);
}

static void add_target(struct builder *builder, const struct rule *rule)
{
    bool v6 = builder->family == FAMILY_IPV6;
    switch (rule->target) {
    case TARGET_CONTINUE:
        break;
    case TARGET_CALL:
    case TARGET_GOTO:
        nftnl_expr_set_str(
            add_verdict(builder->rule, rule->target == TARGET_CALL ? NFT_JUMP : NFT_GOTO),
            NFTNL_EXPR_IMM_CHAIN, rule->chain->name);
        break;
    case TARGET_RETURN:
    case TARGET_DROP:
        add_verdict(builder->rule, rule->target == TARGET_DROP ? NF_DROP : NFT_RETURN);
        break;
    case TARGET_MARK:
        load_meta(builder->rule, NFT_META_MARK);
        mask_and_flip(builder->rule, &(uint32_t){~rule->mask}, &rule->value, sizeof rule->value);
        ADD(builder->rule, "meta", {NFTNL_EXPR_META_SREG, REGISTER},
            {NFTNL_EXPR_META_KEY, NFT_META_MARK});
        break;
    case TARGET_MARK_FLOW:
        load_flow(builder->rule, NFT_CT_MARK);
        mask_and_flip(builder->rule, &(uint32_t){~rule->value}, &rule->value, sizeof rule->value);
        ADD(builder->rule, "ct", {NFTNL_EXPR_CT_SREG, REGISTER}, {NFTNL_EXPR_CT_KEY, NFT_CT_MARK});
        break;
    case TARGET_LOG:
        add_log(builder, rule->prefix);
        break;
    case TARGET_LIMIT_MSS:
        limit_mss(builder, rule->value);
        break;
    case TARGET_CLASSIFY:
        set_priority(builder->rule, rule->value);
        break;
    case TARGET_KEEP_SOURCE:
        load_address(builder, SOURCE, v6 ? 16 : 4);
        ADD(builder->rule, "nat", {NFTNL_EXPR_NAT_TYPE, NFT_NAT_SNAT},
            {NFTNL_EXPR_NAT_FAMILY, v6 ? NFPROTO_IPV6 : NFPROTO_IPV4},
            {NFTNL_EXPR_NAT_REG_ADDR_MIN, REGISTER});
        break;
    }
}

void expressions_add(struct nftnl_rule *into, const struct rule *rule, enum family family)
{
    struct builder builder = {into, family};
    for (size_t i = 0; i < rule->match_count; i++)
        add_match(&builder, &rule->matches[i]);
    if (rule->counter)
        ADD(into, "counter", {0});
    add_target(&builder, rule);
}
