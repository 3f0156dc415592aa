/* Remembers the first copy of recent TCP data, and gives 1 for a segment that contradicts it. */
#include "retransmissions.h"

#include "kernel/packet.bpf.h"

#include <linux/tcp.h>

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __type(key, struct stream);
    __type(value, struct receiver);
} receivers SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __type(key, struct block_key);
    __type(value, struct block);
} blocks SEC(".maps");

/* The verifier cannot tell that an offset and a size are bounded together, so it wants room. */
struct scratch {
    struct block block;
    __u8 room[BLOCK_BYTES];
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct scratch);
} scratches SEC(".maps");

/* Read from N octets before its middle, this is a mask of all but the first N of a block. */
static const volatile __u8 ramp[3 * BLOCK_BYTES] = {[BLOCK_BYTES... 3 * BLOCK_BYTES - 1] = 0xff};

static __always_inline const volatile __u64 *octets_from(__u64 first)
{
    __u64 offset = (BLOCK_BYTES - first) & (2 * BLOCK_BYTES - 1);
    barrier_var(offset);
    return (const volatile __u64 *)(ramp + offset);
}

/* The part of a segment's data that is still to be compared. */
struct comparison {
    struct __sk_buff *skb;
    struct block_key key;
    __u64 offset, sequence;
    __u64 differences;
};

static long compare_block(__u32 round __attribute__((unused)), struct comparison *rest)
{
    __u32 zero = 0;
    struct block *copy = bpf_map_lookup_elem(&scratches, &zero);
    __u64 first = rest->sequence % BLOCK_BYTES;
    __u64 size = rest->skb->len - rest->offset;
    if (size > BLOCK_BYTES - first)
        size = BLOCK_BYTES - first;
    size = bounded(size, BLOCK_BYTES);
    if (!copy || bpf_skb_load_bytes(rest->skb, rest->offset, (__u8 *)copy + first, size) != 0)
        return 1;

    const volatile __u64 *from = octets_from(first);
    const volatile __u64 *beyond = octets_from(first + size);
#pragma unroll
    for (int i = 0; i < BLOCK_WORDS; i++)
        copy->known[i] = from[i] & ~beyond[i];
    rest->key.number = (__u32)rest->sequence / BLOCK_BYTES;
    rest->offset += size;
    rest->sequence += size;

    struct block *original = bpf_map_lookup_elem(&blocks, &rest->key);
    if (!original) {
        bpf_map_update_elem(&blocks, &rest->key, copy, BPF_NOEXIST);
        return 0;
    }
#pragma unroll
    for (int i = 0; i < BLOCK_WORDS; i++)
        rest->differences |=
            (original->data[i] ^ copy->data[i]) & original->known[i] & copy->known[i];
    if (rest->differences)
        return 1;
#pragma unroll
    for (int i = 0; i < BLOCK_WORDS; i++) {
        original->data[i] ^= (original->data[i] ^ copy->data[i]) & copy->known[i];
        original->known[i] |= copy->known[i];
    }
    return 0;
}

/* The segment's sender is the receiver of the opposite stream. */
static __always_inline void hear_receiver(const struct packet *packet, const struct tcphdr *tcp)
{
    struct stream opposite = {.ports = (__u64)tcp->dest << 16 | tcp->source};
    __builtin_memcpy(opposite.source, packet->destination, sizeof opposite.source);
    __builtin_memcpy(opposite.destination, packet->source, sizeof opposite.destination);
    struct receiver heard = {tcp->syn ? tcp->seq : 0, bpf_ntohl(tcp->ack_seq)};
    struct receiver *known = bpf_map_lookup_elem(&receivers, &opposite);
    if (known && !tcp->syn)
        known->acknowledged = heard.acknowledged;
    else
        bpf_map_update_elem(&receivers, &opposite, &heard, BPF_ANY);
}

SEC("socket")
int contradicts(struct __sk_buff *skb)
{
    struct packet packet;
    struct tcphdr tcp = {0};
    if (!read_packet(skb, 0, &packet) ||
        bpf_skb_load_bytes(skb, packet.offset, &tcp, sizeof tcp) != 0)
        return 1;
    if (tcp.rst)
        return 0;
    hear_receiver(&packet, &tcp);
    if (packet.size <= tcp.doff * 4U)
        return 0;

    __u32 size = packet.size - tcp.doff * 4U;
    struct comparison rest = {
        .skb = skb,
        .key.stream = {.ports = (__u64)tcp.source << 16 | tcp.dest},
        .offset = skb->len - size,
        .sequence = bpf_ntohl(tcp.seq) + tcp.syn,
    };
    __builtin_memcpy(rest.key.stream.source, packet.source, sizeof packet.source);
    __builtin_memcpy(rest.key.stream.destination, packet.destination, sizeof packet.destination);
    const struct receiver *receiver = bpf_map_lookup_elem(&receivers, &rest.key.stream);
    if (receiver) {
        if (size == 1 && (__u32)(rest.sequence + 1) == receiver->acknowledged)
            return 0; /* a keep-alive, whose octet may be anything */
        rest.key.connection = receiver->first_sequence;
    }
    __u32 count = (rest.sequence % BLOCK_BYTES + size + BLOCK_BYTES - 1) / BLOCK_BYTES;
    bpf_loop(count, compare_block, &rest, 0);
    return rest.differences != 0;
}
