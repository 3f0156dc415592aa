#include "kernel/steps.h"

#include "kernel/conversation.h"
#include "netfilter/nftables/register.h"

#include <linux/netfilter/nf_conntrack_tuple_common.h>
#include <linux/netfilter/nf_synproxy.h>
#include <linux/netfilter/nf_tables_compat.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/xt_bpf.h>
#include <linux/rtnetlink.h>

enum { IPV4_SOURCE = 12, IPV6_SOURCE = 8, TCP_FLAGS = 12 };
enum { LARGEST_PACKET = 1 << 16 };

static struct nftnl_expr *store_payload(struct nftnl_rule *rule, uint32_t base, uint32_t offset,
                                        uint32_t size)
{
    return ADD(rule, "payload", {NFTNL_EXPR_PAYLOAD_SREG, REGISTER},
               {NFTNL_EXPR_PAYLOAD_BASE, base}, {NFTNL_EXPR_PAYLOAD_OFFSET, offset},
               {NFTNL_EXPR_PAYLOAD_LEN, size});
}

static void load_word(struct nftnl_rule *rule, struct field field, uint16_t keep, uint16_t add)
{
    load_payload(rule, field.header, field.offset, sizeof keep);
    mask_and_flip(rule, &(uint16_t){htons(keep)}, &(uint16_t){htons(add)}, sizeof keep);
}

void when_family(struct own_table *table, enum family family)
{
    struct nftnl_rule *rule = own_latest_rule(table);
    load_meta(rule, NFT_META_NFPROTO);
    equals_byte(rule, family == FAMILY_IPV6 ? NFPROTO_IPV6 : NFPROTO_IPV4);
}

void when_protocol(struct own_table *table, enum nft_cmp_ops relation, uint8_t protocol)
{
    struct nftnl_rule *rule = own_latest_rule(table);
    load_meta(rule, NFT_META_L4PROTO);
    compare(rule, relation, &protocol, sizeof protocol);
}

void when_field(struct own_table *table, struct field field, enum nft_cmp_ops relation,
                uint16_t value)
{
    struct nftnl_rule *rule = own_latest_rule(table);
    load_word(rule, field, field.mask, 0);
    compare(rule, relation, &(uint16_t){htons(value)}, sizeof value);
}

void when_tcp_flags(struct own_table *table, uint8_t among, uint8_t set)
{
    when_field(table, TCP_FIELD(TCP_FLAGS, among), NFT_CMP_EQ, set);
}

void when_source(struct own_table *table, const struct prefix *prefix)
{
    struct nftnl_rule *rule = own_latest_rule(table);
    enum family family = address_family(&prefix->address);
    struct address ones = prefix->address;
    memset(ones.bytes, UINT8_MAX, ones.size);
    struct prefix mask = prefix_make(&ones, prefix->length);

    when_family(table, family);
    load_payload(rule, NFT_PAYLOAD_NETWORK_HEADER,
                 family == FAMILY_IPV6 ? IPV6_SOURCE : IPV4_SOURCE, ones.size);
    apply_mask(rule, mask.address.bytes, ones.size);
    compare(rule, NFT_CMP_EQ, prefix->address.bytes, ones.size);
}

void when_ipv6_header(struct own_table *table, uint8_t type)
{
    match_ipv6_header(own_latest_rule(table), type);
}

static void when_address_type(struct own_table *table, uint32_t end, uint32_t type)
{
    struct nftnl_rule *rule = own_latest_rule(table);
    ADD(rule, "fib", {NFTNL_EXPR_FIB_DREG, REGISTER},
        {NFTNL_EXPR_FIB_RESULT, NFT_FIB_RESULT_ADDRTYPE}, {NFTNL_EXPR_FIB_FLAGS, end});
    compare(rule, NFT_CMP_EQ, &type, sizeof type);
}

void when_other_host(struct own_table *table, uint32_t end)
{
    when_address_type(table, end, RTN_UNICAST);
}

void when_gateway(struct own_table *table, uint32_t end)
{
    when_address_type(table, end, RTN_LOCAL);
}

void when_flow(struct own_table *table, enum nft_ct_keys key, uint32_t bits)
{
    struct nftnl_rule *rule = own_latest_rule(table);
    load_flow(rule, key);
    compare_word(rule, NFT_CMP_NEQ, 0, bits);
}

void unless_flow(struct own_table *table, enum nft_ct_keys key, uint32_t bits)
{
    struct nftnl_rule *rule = own_latest_rule(table);
    load_flow(rule, key);
    compare_word(rule, NFT_CMP_EQ, 0, bits);
}

void when_reply(struct own_table *table)
{
    struct nftnl_rule *rule = own_latest_rule(table);
    load_flow(rule, NFT_CT_DIRECTION);
    equals_byte(rule, IP_CT_DIR_REPLY);
}

void when_class(struct own_table *table, enum nft_cmp_ops relation, uint32_t mask, uint32_t value)
{
    struct nftnl_rule *rule = own_latest_rule(table);
    load_meta(rule, NFT_META_PRIORITY);
    compare_word(rule, relation, value, mask);
}

void do_classify(struct own_table *table, uint32_t traffic_class)
{
    set_priority(own_latest_rule(table), traffic_class);
}

void when_faster(struct own_table *table, uint64_t octets_per_second)
{
    struct nftnl_expr *expr =
        ADD(own_latest_rule(table), "limit", {NFTNL_EXPR_LIMIT_TYPE, NFT_LIMIT_PKT_BYTES},
            {NFTNL_EXPR_LIMIT_FLAGS, NFT_LIMIT_F_INV}, {NFTNL_EXPR_LIMIT_BURST, LARGEST_PACKET});
    nftnl_expr_set_u64(expr, NFTNL_EXPR_LIMIT_RATE, octets_per_second);
    nftnl_expr_set_u64(expr, NFTNL_EXPR_LIMIT_UNIT, 1);
}

/* The kernel loads an xtables module by itself for IPv4, but not for the inet family. */
static void load_match(const char *name)
{
    struct conversation talk = {0};
    struct nlmsghdr *request = conversation_add(&talk, 0, 0);
    request->nlmsg_type = NFNL_SUBSYS_NFT_COMPAT << 8 | NFNL_MSG_COMPAT_GET;
    ((struct nfgenmsg *)mnl_nlmsg_get_payload(request))->nfgen_family = NFPROTO_IPV4;
    mnl_attr_put_strz(request, NFTA_COMPAT_NAME, name);
    mnl_attr_put_u32(request, NFTA_COMPAT_REV, 0);
    mnl_attr_put_u32(request, NFTA_COMPAT_TYPE, 0);
    conversation_ask(&talk, NULL, NULL);
}

void when_program(struct own_table *table, int fd)
{
    load_match("bpf");
    struct xt_bpf_info_v1 *info = g_new0(struct xt_bpf_info_v1, 1);
    info->mode = XT_BPF_MODE_FD_ELF;
    info->fd = fd;
    match_xtables(own_latest_rule(table), "bpf", 1, info, sizeof *info);
}

static void load_key(struct nftnl_rule *rule, enum set_key key)
{
    if (key == KEY_FLOW) {
        load_flow(rule, NFT_CT_ID);
        return;
    }
    /* nft can print a key only if it comes from the packet, so a flag is none of the mark. */
    load_meta(rule, NFT_META_MARK);
    apply_mask(rule, &(uint32_t){0}, sizeof(uint32_t));
}

void when_in_set(struct own_table *table, const char *set, enum set_key key)
{
    struct nftnl_rule *rule = own_latest_rule(table);
    load_key(rule, key);
    nftnl_expr_set_str(ADD(rule, "lookup", {NFTNL_EXPR_LOOKUP_SREG, REGISTER}),
                       NFTNL_EXPR_LOOKUP_SET, set);
}

void do_set(struct own_table *table, enum nft_dynset_ops change, const char *set, enum set_key key)
{
    struct nftnl_rule *rule = own_latest_rule(table);
    load_key(rule, key);
    nftnl_expr_set_str(
        ADD(rule, "dynset", {NFTNL_EXPR_DYNSET_SREG_KEY, REGISTER}, {NFTNL_EXPR_DYNSET_OP, change}),
        NFTNL_EXPR_DYNSET_SET_NAME, set);
}

void do_write(struct own_table *table, struct field field, uint16_t value)
{
    struct nftnl_rule *rule = own_latest_rule(table);
    if (field.mask == UINT8_MAX && !field.checksum) { /* the kernel may guard its neighbour */
        load_payload(rule, field.header, field.offset + 1, 1);
        mask_and_flip(rule, &(uint8_t){0}, &(uint8_t){(uint8_t)value}, 1);
        store_payload(rule, field.header, field.offset + 1, 1);
        return;
    }
    load_word(rule, field, (uint16_t)~field.mask, value);
    struct nftnl_expr *expr = store_payload(rule, field.header, field.offset, sizeof value);
    if (field.checksum) {
        nftnl_expr_set_u32(expr, NFTNL_EXPR_PAYLOAD_CSUM_TYPE, NFT_PAYLOAD_CSUM_INET);
        nftnl_expr_set_u32(expr, NFTNL_EXPR_PAYLOAD_CSUM_OFFSET, field.checksum);
    }
}

void do_verdict(struct own_table *table, int verdict)
{
    add_verdict(own_latest_rule(table), verdict);
}

void do_goto(struct own_table *table, const char *chain)
{
    nftnl_expr_set_str(add_verdict(own_latest_rule(table), NFT_GOTO), NFTNL_EXPR_IMM_CHAIN, chain);
}

void do_syn_proxy(struct own_table *table, uint16_t mss)
{
    /* Other options ride on timestamps, and the proxy echoes a wrong one to the server, for which
     * recent kernels refuse the handshake. */
    nftnl_expr_set_u16(
        ADD(own_latest_rule(table), "synproxy", {NFTNL_EXPR_SYNPROXY_FLAGS, NF_SYNPROXY_OPT_MSS}),
        NFTNL_EXPR_SYNPROXY_MSS, mss);
}
