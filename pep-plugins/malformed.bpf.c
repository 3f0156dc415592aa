/* The normalizer's tests of lengths and checksums. Each gives 1 for a packet that fails it. */
#include "kernel/packet.bpf.h"

#include <linux/tcp.h>
#include <linux/udp.h>

enum { CHUNK = 128 };

SEC("socket")
int wrong_length(struct __sk_buff *skb)
{
    struct packet packet;
    if (!read_packet(skb, 0, &packet))
        return 1;
    if (packet.protocol == IPPROTO_UDP) {
        struct udphdr udp = {0};
        return bpf_skb_load_bytes(skb, packet.offset, &udp, sizeof udp) != 0 ||
               bpf_ntohs(udp.len) != packet.size;
    }
    if (packet.protocol == IPPROTO_TCP) {
        struct tcphdr tcp = {0};
        return bpf_skb_load_bytes(skb, packet.offset, &tcp, sizeof tcp) != 0 ||
               tcp.doff * 4U < sizeof tcp || tcp.doff * 4U > packet.size;
    }
    return 0;
}

struct summing {
    struct __sk_buff *skb;
    __u64 offset, sum;
};

static long add_chunk(__u32 number, struct summing *summing)
{
    __u32 words[CHUNK / 4] = {0};
    __u64 offset = summing->offset + (__u64)number * CHUNK;
    __u64 size = summing->skb->len - offset;
    if (size > CHUNK)
        size = CHUNK;
    if (bpf_skb_load_bytes(summing->skb, offset, words, bounded(size, CHUNK)) != 0)
        return 1;
#pragma unroll
    for (int i = 0; i < CHUNK / 4; i++)
        summing->sum += words[i];
    return 0;
}

/* Only for packets that connection tracking has rejected. It alone knows whether a checksum has
 * been verified by the card, or is yet to be filled in; this tells whether that was its reason. */
SEC("socket")
int wrong_checksum(struct __sk_buff *skb)
{
    struct packet packet;
    if (!read_packet(skb, 0, &packet))
        return 0;
    if (packet.protocol == IPPROTO_UDP) {
        struct udphdr udp = {0};
        if (bpf_skb_load_bytes(skb, packet.offset, &udp, sizeof udp) != 0 || udp.check == 0)
            return 0;
    } else if (packet.protocol != IPPROTO_TCP && packet.protocol != IPPROTO_ICMP &&
               packet.protocol != IPPROTO_ICMPV6) {
        return 0;
    }

    struct summing summing = {skb, packet.offset, 0};
    if (packet.protocol != IPPROTO_ICMP) { /* the pseudo-header */
        summing.sum = (__u64)bpf_htonl(packet.protocol) + bpf_htonl(packet.size);
#pragma unroll
        for (int i = 0; i < 2; i++)
            summing.sum += packet.source[i] % 0xffff + packet.destination[i] % 0xffff;
    }
    bpf_loop((packet.size + CHUNK - 1) / CHUNK, add_chunk, &summing, 0);
    return summing.sum % 0xffff != 0; /* in ones' complement, a right sum is zero */
}
