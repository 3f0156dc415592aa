#include "kernel/steps.h"

#include "kernel/conversation.h"

#include <stdio.h> /* libnftnl uses it without including it */

#include <libnftnl/expr.h>
#include <linux/netfilter/nf_conntrack_tuple_common.h>
#include <linux/netfilter/nf_synproxy.h>
#include <linux/netfilter/nf_tables_compat.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/xt_bpf.h>
#include <linux/rtnetlink.h>

enum { REGISTER = NFT_REG_1, IPV4_SOURCE = 12, IPV6_SOURCE = 8, TCP_FLAGS = 12 };
enum { LARGEST_PACKET = 1 << 16 };

static struct nftnl_expr *step(struct own_table *table, const char *kind)
{
    struct nftnl_expr *expr = nftnl_expr_alloc(kind);
    own_step(table, expr);
    return expr;
}

static void compare(struct own_table *table, enum nft_cmp_ops relation, const void *value,
                    uint32_t size)
{
    struct nftnl_expr *expr = step(table, "cmp");
    nftnl_expr_set_u32(expr, NFTNL_EXPR_CMP_SREG, REGISTER);
    nftnl_expr_set_u32(expr, NFTNL_EXPR_CMP_OP, relation);
    nftnl_expr_set(expr, NFTNL_EXPR_CMP_DATA, value, size);
}

static void mask_and_flip(struct own_table *table, const void *mask, const void *flip,
                          uint32_t size)
{
    struct nftnl_expr *expr = step(table, "bitwise");
    nftnl_expr_set_u32(expr, NFTNL_EXPR_BITWISE_SREG, REGISTER);
    nftnl_expr_set_u32(expr, NFTNL_EXPR_BITWISE_DREG, REGISTER);
    nftnl_expr_set_u32(expr, NFTNL_EXPR_BITWISE_LEN, size);
    nftnl_expr_set(expr, NFTNL_EXPR_BITWISE_MASK, mask, size);
    nftnl_expr_set(expr, NFTNL_EXPR_BITWISE_XOR, flip, size);
}

/* `way` is NFTNL_EXPR_PAYLOAD_DREG to read, and _SREG to write. */
static struct nftnl_expr *payload(struct own_table *table, uint16_t way,
                                  enum nft_payload_bases header, uint32_t offset, uint32_t size)
{
    struct nftnl_expr *expr = step(table, "payload");
    nftnl_expr_set_u32(expr, way, REGISTER);
    nftnl_expr_set_u32(expr, NFTNL_EXPR_PAYLOAD_BASE, header);
    nftnl_expr_set_u32(expr, NFTNL_EXPR_PAYLOAD_OFFSET, offset);
    nftnl_expr_set_u32(expr, NFTNL_EXPR_PAYLOAD_LEN, size);
    return expr;
}

static void load_meta(struct own_table *table, enum nft_meta_keys key)
{
    struct nftnl_expr *expr = step(table, "meta");
    nftnl_expr_set_u32(expr, NFTNL_EXPR_META_DREG, REGISTER);
    nftnl_expr_set_u32(expr, NFTNL_EXPR_META_KEY, key);
}

static void load_flow(struct own_table *table, enum nft_ct_keys key)
{
    struct nftnl_expr *expr = step(table, "ct");
    nftnl_expr_set_u32(expr, NFTNL_EXPR_CT_DREG, REGISTER);
    nftnl_expr_set_u32(expr, NFTNL_EXPR_CT_KEY, key);
}

static void load_word(struct own_table *table, struct field field, uint16_t keep, uint16_t add)
{
    payload(table, NFTNL_EXPR_PAYLOAD_DREG, field.header, field.offset, sizeof keep);
    mask_and_flip(table, &(uint16_t){htons(keep)}, &(uint16_t){htons(add)}, sizeof keep);
}

void when_family(struct own_table *table, enum family family)
{
    load_meta(table, NFT_META_NFPROTO);
    compare(table, NFT_CMP_EQ, &(uint8_t){family == FAMILY_IPV6 ? NFPROTO_IPV6 : NFPROTO_IPV4}, 1);
}

void when_protocol(struct own_table *table, enum nft_cmp_ops relation, uint8_t protocol)
{
    load_meta(table, NFT_META_L4PROTO);
    compare(table, relation, &protocol, sizeof protocol);
}

void when_field(struct own_table *table, struct field field, enum nft_cmp_ops relation,
                uint16_t value)
{
    load_word(table, field, field.mask, 0);
    compare(table, relation, &(uint16_t){htons(value)}, sizeof value);
}

void when_tcp_flags(struct own_table *table, uint8_t among, uint8_t set)
{
    when_field(table, TCP_FIELD(TCP_FLAGS, among), NFT_CMP_EQ, set);
}

void when_source(struct own_table *table, const struct prefix *prefix)
{
    static const uint8_t zeros[sizeof prefix->address.bytes];
    enum family family = address_family(&prefix->address);
    struct address ones = prefix->address;
    memset(ones.bytes, UINT8_MAX, ones.size);
    struct prefix mask = prefix_make(&ones, prefix->length);

    when_family(table, family);
    payload(table, NFTNL_EXPR_PAYLOAD_DREG, NFT_PAYLOAD_NETWORK_HEADER,
            family == FAMILY_IPV6 ? IPV6_SOURCE : IPV4_SOURCE, ones.size);
    mask_and_flip(table, mask.address.bytes, zeros, ones.size);
    compare(table, NFT_CMP_EQ, prefix->address.bytes, ones.size);
}

void when_ipv6_header(struct own_table *table, uint8_t type)
{
    struct nftnl_expr *expr = step(table, "exthdr");
    nftnl_expr_set_u32(expr, NFTNL_EXPR_EXTHDR_DREG, REGISTER);
    nftnl_expr_set_u8(expr, NFTNL_EXPR_EXTHDR_TYPE, type);
    nftnl_expr_set_u32(expr, NFTNL_EXPR_EXTHDR_OFFSET, 0);
    nftnl_expr_set_u32(expr, NFTNL_EXPR_EXTHDR_LEN, 1);
    nftnl_expr_set_u32(expr, NFTNL_EXPR_EXTHDR_FLAGS, NFT_EXTHDR_F_PRESENT);
    compare(table, NFT_CMP_EQ, &(uint8_t){1}, 1);
}

static void when_address_type(struct own_table *table, uint32_t end, uint32_t type)
{
    struct nftnl_expr *expr = step(table, "fib");
    nftnl_expr_set_u32(expr, NFTNL_EXPR_FIB_DREG, REGISTER);
    nftnl_expr_set_u32(expr, NFTNL_EXPR_FIB_RESULT, NFT_FIB_RESULT_ADDRTYPE);
    nftnl_expr_set_u32(expr, NFTNL_EXPR_FIB_FLAGS, end);
    compare(table, NFT_CMP_EQ, &type, sizeof type);
}

void when_other_host(struct own_table *table, uint32_t end)
{
    when_address_type(table, end, RTN_UNICAST);
}

void when_gateway(struct own_table *table, uint32_t end)
{
    when_address_type(table, end, RTN_LOCAL);
}

static void compare_flow(struct own_table *table, enum nft_ct_keys key, uint32_t bits,
                         enum nft_cmp_ops relation)
{
    static const uint32_t none = 0;
    load_flow(table, key);
    mask_and_flip(table, &bits, &none, sizeof bits);
    compare(table, relation, &none, sizeof none);
}

void when_flow(struct own_table *table, enum nft_ct_keys key, uint32_t bits)
{
    compare_flow(table, key, bits, NFT_CMP_NEQ);
}

void unless_flow(struct own_table *table, enum nft_ct_keys key, uint32_t bits)
{
    compare_flow(table, key, bits, NFT_CMP_EQ);
}

void when_reply(struct own_table *table)
{
    load_flow(table, NFT_CT_DIRECTION);
    compare(table, NFT_CMP_EQ, &(uint8_t){IP_CT_DIR_REPLY}, 1);
}

void when_class(struct own_table *table, enum nft_cmp_ops relation, uint32_t mask, uint32_t value)
{
    load_meta(table, NFT_META_PRIORITY);
    if (mask != UINT32_MAX)
        mask_and_flip(table, &mask, &(uint32_t){0}, sizeof mask);
    compare(table, relation, &value, sizeof value);
}

void do_classify(struct own_table *table, uint32_t traffic_class)
{
    struct nftnl_expr *expr = step(table, "immediate");
    nftnl_expr_set_u32(expr, NFTNL_EXPR_IMM_DREG, REGISTER);
    nftnl_expr_set_u32(expr, NFTNL_EXPR_IMM_DATA, traffic_class);
    expr = step(table, "meta");
    nftnl_expr_set_u32(expr, NFTNL_EXPR_META_SREG, REGISTER);
    nftnl_expr_set_u32(expr, NFTNL_EXPR_META_KEY, NFT_META_PRIORITY);
}

void when_faster(struct own_table *table, uint64_t octets_per_second)
{
    struct nftnl_expr *expr = step(table, "limit");
    nftnl_expr_set_u32(expr, NFTNL_EXPR_LIMIT_TYPE, NFT_LIMIT_PKT_BYTES);
    nftnl_expr_set_u32(expr, NFTNL_EXPR_LIMIT_FLAGS, NFT_LIMIT_F_INV);
    nftnl_expr_set_u64(expr, NFTNL_EXPR_LIMIT_RATE, octets_per_second);
    nftnl_expr_set_u64(expr, NFTNL_EXPR_LIMIT_UNIT, 1);
    nftnl_expr_set_u32(expr, NFTNL_EXPR_LIMIT_BURST, LARGEST_PACKET);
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
    struct xt_bpf_info_v1 *info = g_new0(struct xt_bpf_info_v1, 1); /* the step frees it */
    info->mode = XT_BPF_MODE_FD_ELF;
    info->fd = fd;
    struct nftnl_expr *expr = step(table, "match");
    nftnl_expr_set_str(expr, NFTNL_EXPR_MT_NAME, "bpf");
    nftnl_expr_set_u32(expr, NFTNL_EXPR_MT_REV, 1);
    nftnl_expr_set(expr, NFTNL_EXPR_MT_INFO, info, sizeof *info);
}

static void load_key(struct own_table *table, enum set_key key)
{
    if (key == KEY_FLOW) {
        load_flow(table, NFT_CT_ID);
        return;
    }
    /* nft can print a key only if it comes from the packet, so a flag is none of the mark. */
    static const uint32_t none = 0;
    load_meta(table, NFT_META_MARK);
    mask_and_flip(table, &none, &none, sizeof none);
}

void when_in_set(struct own_table *table, const char *set, enum set_key key)
{
    load_key(table, key);
    struct nftnl_expr *expr = step(table, "lookup");
    nftnl_expr_set_u32(expr, NFTNL_EXPR_LOOKUP_SREG, REGISTER);
    nftnl_expr_set_str(expr, NFTNL_EXPR_LOOKUP_SET, set);
}

void do_set(struct own_table *table, enum nft_dynset_ops change, const char *set, enum set_key key)
{
    load_key(table, key);
    struct nftnl_expr *expr = step(table, "dynset");
    nftnl_expr_set_u32(expr, NFTNL_EXPR_DYNSET_SREG_KEY, REGISTER);
    nftnl_expr_set_u32(expr, NFTNL_EXPR_DYNSET_OP, change);
    nftnl_expr_set_str(expr, NFTNL_EXPR_DYNSET_SET_NAME, set);
}

void do_write(struct own_table *table, struct field field, uint16_t value)
{
    if (field.mask == UINT8_MAX && !field.checksum) { /* the kernel may guard its neighbour */
        payload(table, NFTNL_EXPR_PAYLOAD_DREG, field.header, field.offset + 1, 1);
        mask_and_flip(table, &(uint8_t){0}, &(uint8_t){(uint8_t)value}, 1);
        payload(table, NFTNL_EXPR_PAYLOAD_SREG, field.header, field.offset + 1, 1);
        return;
    }
    load_word(table, field, (uint16_t)~field.mask, value);
    struct nftnl_expr *expr =
        payload(table, NFTNL_EXPR_PAYLOAD_SREG, field.header, field.offset, sizeof value);
    if (field.checksum) {
        nftnl_expr_set_u32(expr, NFTNL_EXPR_PAYLOAD_CSUM_TYPE, NFT_PAYLOAD_CSUM_INET);
        nftnl_expr_set_u32(expr, NFTNL_EXPR_PAYLOAD_CSUM_OFFSET, field.checksum);
    }
}

static struct nftnl_expr *decide(struct own_table *table, int verdict)
{
    struct nftnl_expr *expr = step(table, "immediate");
    nftnl_expr_set_u32(expr, NFTNL_EXPR_IMM_DREG, NFT_REG_VERDICT);
    nftnl_expr_set_u32(expr, NFTNL_EXPR_IMM_VERDICT, (uint32_t)verdict);
    return expr;
}

void do_verdict(struct own_table *table, int verdict)
{
    decide(table, verdict);
}

void do_goto(struct own_table *table, const char *chain)
{
    nftnl_expr_set_str(decide(table, NFT_GOTO), NFTNL_EXPR_IMM_CHAIN, chain);
}

void do_syn_proxy(struct own_table *table, uint16_t mss)
{
    struct nftnl_expr *expr = step(table, "synproxy");
    nftnl_expr_set_u16(expr, NFTNL_EXPR_SYNPROXY_MSS, mss);
    /* Other options ride on timestamps, and the proxy echoes a wrong one to the server, for which
     * recent kernels refuse the handshake. */
    nftnl_expr_set_u32(expr, NFTNL_EXPR_SYNPROXY_FLAGS, NF_SYNPROXY_OPT_MSS);
}
