/* Counts a packet at the longest prefix that the tree has of each of its addresses. */
#include "kernel/packet.bpf.h"
#include "prefix_records.h"

#include <stddef.h>

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __type(key, __u32);
    __type(value, struct record);
} records SEC(".maps");

/* The address starts at the top of `high`. */
static __always_inline void count(__u32 node, __u64 high, __u64 low, bool sent)
{
#pragma unroll
    for (unsigned level = 0; level < sizeof(struct in6_addr); level++) {
        __u32 index = node * NODE_RECORDS + (high >> 56);
        struct record *record = bpf_map_lookup_elem(&records, &index);
        if (!record)
            return;
        high = high << 8 | low >> 56;
        low <<= 8;
        node = record->child;
        if (node == 0) {
            record->sample = high >> 32;
            __sync_fetch_and_add(sent ? &record->sent : &record->received, 1);
            return;
        }
    }
}

SEC("socket")
int count_packet(struct __sk_buff *skb)
{
    __u64 words[4] = {0};
    if (skb->protocol == bpf_htons(ETH_P_IP)) {
        bpf_skb_load_bytes(skb, offsetof(struct iphdr, saddr), words, sizeof *words);
        __u64 both = bpf_be64_to_cpu(words[0]);
        count(IPV4_ROOT, both, 0, true);
        count(IPV4_ROOT, both << 32, 0, false);
    } else {
        bpf_skb_load_bytes(skb, offsetof(struct ipv6hdr, saddr), words, sizeof words);
        count(IPV6_ROOT, bpf_be64_to_cpu(words[0]), bpf_be64_to_cpu(words[1]), true);
        count(IPV6_ROOT, bpf_be64_to_cpu(words[2]), bpf_be64_to_cpu(words[3]), false);
    }
    return 1;
}
