/* For eBPF programs: finding the addresses and the transport header of a packet.
 *
 * Without CAP_PERFMON, the verifier wants even a helper's output buffer to be initialized, and
 * Linux 6.1's lets nothing overwrite half of a word on the stack. So fields there take 64 bits. */
#pragma once

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/in6.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <stdbool.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

enum { MOST_IPV6_HEADERS = 8, IPV4_FRAGMENT_OFFSET = 0x1fff };

struct packet {
    __u64 source[2], destination[2]; /* an IPv4 address is followed by zeros */
    __u64 protocol;
    __u64 offset, size;      /* of the transport header with all that follows it */
    __u64 is_later_fragment; /* not zero if there is no transport header */
};

/* Gives back a size from 1 to `most`, a power of two, such that the verifier knows it too. */
static __always_inline __u64 bounded(__u64 size, __u64 most)
{
    __u64 last = size - 1;
    barrier_var(last);
    return last % most + 1;
}

static __always_inline bool read_ipv4(struct __sk_buff *skb, __u32 start, struct packet *packet)
{
    struct iphdr ip = {0};
    if (bpf_skb_load_bytes(skb, start, &ip, sizeof ip) != 0)
        return false;
    packet->source[0] = ip.saddr;
    packet->destination[0] = ip.daddr;
    packet->protocol = ip.protocol;
    packet->offset = start + ip.ihl * 4;
    packet->is_later_fragment = ip.frag_off & bpf_htons(IPV4_FRAGMENT_OFFSET);
    return true;
}

static __always_inline bool read_ipv6(struct __sk_buff *skb, __u32 start, struct packet *packet)
{
    struct ipv6hdr ip = {0};
    if (bpf_skb_load_bytes(skb, start, &ip, sizeof ip) != 0)
        return false;
    __builtin_memcpy(packet->source, &ip.saddr, sizeof packet->source);
    __builtin_memcpy(packet->destination, &ip.daddr, sizeof packet->destination);
    packet->protocol = ip.nexthdr;
    packet->offset = start + sizeof ip;
#pragma unroll /* the verifier follows mispredicted branches too, and finds no end to a loop */
    for (int i = 0; i <= MOST_IPV6_HEADERS; i++) {
        __u32 type = packet->protocol;
        if (type != IPPROTO_HOPOPTS && type != IPPROTO_ROUTING && type != IPPROTO_FRAGMENT &&
            type != IPPROTO_DSTOPTS)
            return true;
        struct {
            __u8 next, length;
            __be16 fragment; /* in that kind of header */
        } header = {0};
        if (bpf_skb_load_bytes(skb, packet->offset, &header, sizeof header) != 0)
            return false;
        if (type == IPPROTO_FRAGMENT)
            packet->is_later_fragment |= header.fragment & bpf_htons(0xfff8);
        packet->protocol = header.next;
        packet->offset += type == IPPROTO_FRAGMENT ? 8 : (header.length + 1) * 8;
    }
    return false;
}

/* `start` is the offset of the IP header. Fails if the headers run past the packet's end, or are
 * too many. */
static __always_inline bool read_packet(struct __sk_buff *skb, __u32 start, struct packet *packet)
{
    *packet = (struct packet){0};
    bool read = skb->protocol == bpf_htons(ETH_P_IP) ? read_ipv4(skb, start, packet)
                                                     : read_ipv6(skb, start, packet);
    packet->size = skb->len - packet->offset;
    return read && packet->offset <= skb->len;
}
