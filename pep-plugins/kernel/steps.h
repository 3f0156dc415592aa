/* The steps of a rule in a defence's own table. The rule goes on only while each `when` holds. */
#pragma once

#include "base/address.h"
#include "kernel/own_table.h"

#include <linux/netfilter.h>
#include <linux/netfilter/nf_conntrack_common.h>
#include <linux/netfilter/nf_tables.h>

/* Some bits of an aligned 16-bit word in a header. Values are as they stand in that word. */
struct field {
    enum nft_payload_bases header;
    uint8_t offset;
    uint16_t mask;
    uint8_t checksum; /* the offset of the one that covers it, or 0 */
};

#define IPV4_FIELD(offset, mask) ((struct field){NFT_PAYLOAD_NETWORK_HEADER, offset, mask, 10})
#define IPV6_FIELD(offset, mask) ((struct field){NFT_PAYLOAD_NETWORK_HEADER, offset, mask, 0})
#define TCP_FIELD(offset, mask) ((struct field){NFT_PAYLOAD_TRANSPORT_HEADER, offset, mask, 16})

void when_family(struct own_table *table, enum family family);
void when_protocol(struct own_table *table, enum nft_cmp_ops relation, uint8_t protocol);
void when_field(struct own_table *table, struct field field, enum nft_cmp_ops relation,
                uint16_t value);
void when_tcp_flags(struct own_table *table, uint8_t among, uint8_t set);
void when_source(struct own_table *table, const struct prefix *prefix);
void when_ipv6_header(struct own_table *table, uint8_t type);

/* `end` is NFTA_FIB_F_SADDR or _DADDR. The first holds if that is one host, and not the gateway. */
void when_other_host(struct own_table *table, uint32_t end);
void when_gateway(struct own_table *table, uint32_t end);

/* Whether connection tracking has any of these bits in NFT_CT_STATE or NFT_CT_STATUS, or none. */
void when_flow(struct own_table *table, enum nft_ct_keys key, uint32_t bits);
void unless_flow(struct own_table *table, enum nft_ct_keys key, uint32_t bits);
void when_reply(struct own_table *table);

/* The packet's tc priority. */
void when_class(struct own_table *table, enum nft_cmp_ops relation, uint32_t mask, uint32_t value);
void do_classify(struct own_table *table, uint32_t traffic_class);

/* The packets that get this far exceed the rate. After a pause, a second's worth may pass at once,
 * and one more of the largest size. */
void when_faster(struct own_table *table, uint64_t octets_per_second);

/* An eBPF socket filter gives other than 0. Its packet starts at the IP header. */
void when_program(struct own_table *table, int fd);

/* What a set holds: flows, or one element that serves as a flag. */
enum set_key { KEY_FLOW, KEY_FLAG };
void when_in_set(struct own_table *table, const char *set, enum set_key key);

/* Adding to a full set ends the rule. */
void do_set(struct own_table *table, enum nft_dynset_ops change, const char *set, enum set_key key);

/* Recent kernels ignore a write to any field of the IP header that gives the packet its shape. */
void do_write(struct own_table *table, struct field field, uint16_t value);
void do_verdict(struct own_table *table, int verdict); /* NF_ACCEPT or NF_DROP */
void do_goto(struct own_table *table, const char *chain);

/* Answers a SYN with a cookie; opens the connection for an ACK that returns one, or drops that. */
void do_syn_proxy(struct own_table *table, uint16_t mss);
