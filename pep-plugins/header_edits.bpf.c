/* Edits the headers of a forwarded packet as it leaves. */
#include "header_edits.h"

#include "kernel/packet.bpf.h"

#include <linux/pkt_cls.h>

enum { RESERVED = 0x8000, DONT_FRAGMENT = 0x4000, NO_OPERATIONS = 0x01010101 };
enum { TCP_RESERVED = 0x0e00 }; /* the fourth bit is Accurate ECN's */
enum { TCP_FLAGS = 12, TCP_CHECKSUM = 16 };
enum { FLAGS = 6, CHECKSUM = 10, PLAIN_WORDS = 5, MOST_WORDS = 15 };

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u32);
} settings SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, EDIT_COUNT);
    __type(key, __u32);
    __type(value, __u64);
} counters SEC(".maps");

/* Counts the edit if it is wanted. */
static __always_inline bool take(__u32 wanted, __u32 edit)
{
    __u64 *counter = wanted >> edit & 1 ? bpf_map_lookup_elem(&counters, &edit) : NULL;
    if (!counter)
        return false;
    ++*counter;
    return true;
}

/* Writes count from the link's header, whose length tc does not tell. Forwarding has cut off any
 * padding, so the IP header is as far from the end as it says. */
static __always_inline bool find_ip(struct __sk_buff *skb, bool ipv4, __u32 *start)
{
    union {
        __be16 words[4];
        __u64 whole;
    } header = {0}, there = {0};
    if (bpf_skb_load_bytes_relative(skb, 0, &header, sizeof header, BPF_HDR_START_NET) != 0)
        return false;
    __u32 length = bpf_ntohs(ipv4 ? header.words[1] : header.words[2]); /* 0 in BIG TCP */
    *start = length ? skb->len - length - (ipv4 ? 0 : sizeof(struct ipv6hdr)) : ETH_HLEN;
    return bpf_skb_load_bytes(skb, *start, &there, sizeof there) == 0 &&
           there.whole == header.whole;
}

static __noinline void edit_ipv4(struct __sk_buff *skb, __u32 start, __u32 wanted)
{
    struct iphdr ip = {0};
    if (bpf_skb_load_bytes(skb, start, &ip, sizeof ip) != 0)
        return;
    __be16 flags = ip.frag_off;
    if ((flags & bpf_htons(DONT_FRAGMENT)) && take(wanted, EDIT_DF))
        flags &= ~bpf_htons(DONT_FRAGMENT);
    if ((flags & bpf_htons(RESERVED)) && take(wanted, EDIT_RESERVED))
        flags &= ~bpf_htons(RESERVED);
    if (flags != ip.frag_off &&
        bpf_skb_store_bytes(skb, start + FLAGS, &flags, sizeof flags, 0) == 0)
        bpf_l3_csum_replace(skb, start + CHECKSUM, ip.frag_off, flags, sizeof flags);

    if (ip.ihl <= PLAIN_WORDS || !take(wanted, EDIT_OPTIONS))
        return;
#pragma unroll
    for (__u32 word = PLAIN_WORDS; word < MOST_WORDS; word++) {
        __u32 old = 0, blank = NO_OPERATIONS;
        if (word >= ip.ihl || bpf_skb_load_bytes(skb, start + 4 * word, &old, sizeof old) != 0 ||
            bpf_skb_store_bytes(skb, start + 4 * word, &blank, sizeof blank, 0) != 0)
            break;
        bpf_l3_csum_replace(skb, start + CHECKSUM, old, blank, sizeof blank);
    }
}

/* In a frame of its own, since a pointer on the stack may not be overwritten in part. */
static __noinline void edit_tcp(struct __sk_buff *skb, __u32 start, __u32 wanted)
{
    struct packet packet;
    __be16 old = 0;
    if (!read_packet(skb, start, &packet) || packet.protocol != IPPROTO_TCP ||
        packet.is_later_fragment ||
        bpf_skb_load_bytes(skb, packet.offset + TCP_FLAGS, &old, sizeof old) != 0)
        return;
    __be16 flags = old & ~bpf_htons(TCP_RESERVED);
    if (flags != old && take(wanted, EDIT_RESERVED) &&
        bpf_skb_store_bytes(skb, packet.offset + TCP_FLAGS, &flags, sizeof flags, 0) == 0)
        bpf_l4_csum_replace(skb, packet.offset + TCP_CHECKSUM, old, flags, sizeof flags);
}

SEC("tc")
int edit_headers(struct __sk_buff *skb)
{
    const __u32 *wanted = bpf_map_lookup_elem(&settings, &(__u32){0});
    bool ipv4 = skb->protocol == bpf_htons(ETH_P_IP);
    __u32 start = 0;
    if (!wanted || skb->ingress_ifindex == 0 || !(ipv4 || skb->protocol == bpf_htons(ETH_P_IPV6)) ||
        !find_ip(skb, ipv4, &start))
        return TC_ACT_UNSPEC;
    if (ipv4)
        edit_ipv4(skb, start, *wanted);
    if (*wanted >> EDIT_RESERVED & 1)
        edit_tcp(skb, start, *wanted);
    return TC_ACT_UNSPEC;
}
