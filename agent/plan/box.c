#include "plan/box.h"

#include "base/hash.h"

#include <glib.h>

bool box_is_any(const struct box *box)
{
    return box_contains(box, &BOX_ANY);
}

struct box box_intersection(const struct box *a, const struct box *b)
{
    struct box box = {.protocol = MAX(a->protocol, b->protocol)};
    for (enum end end = SOURCE; end < END_COUNT; end++) {
        box.address[end] = a->address[end] | b->address[end];
        box.length[end] = MAX(a->length[end], b->length[end]);
        box.ports[end].min = MAX(a->ports[end].min, b->ports[end].min);
        box.ports[end].max = MIN(a->ports[end].max, b->ports[end].max);
    }
    return box;
}

uint64_t box_hash(const struct box *box)
{
    uint64_t hash = hash_bytes((uint16_t)box->protocol, box->address, sizeof box->address);
    return hash_bytes(hash_bytes(hash, box->length, sizeof box->length), box->ports,
                      sizeof box->ports);
}

void box_set_prefix(struct box *box, enum end end, const struct prefix *prefix)
{
    box->address[end] = bits_from_address(&prefix->address);
    box->length[end] = prefix->length;
}

struct prefix box_prefix(const struct box *box, enum end end, enum family family)
{
    return (struct prefix){bits_to_address(box->address[end], family), box->length[end]};
}

bits128 bits_from_address(const struct address *address)
{
    bits128 bits = 0;
    for (size_t i = 0; i < sizeof address->bytes; i++)
        bits = bits << 8 | address->bytes[i];
    return bits;
}

struct address bits_to_address(bits128 bits, enum family family)
{
    struct address address = {.size = family == FAMILY_IPV4 ? 4 : 16};
    uint64_t halves[] = {GUINT64_TO_BE((uint64_t)(bits >> 64)), GUINT64_TO_BE((uint64_t)bits)};
    if (family == FAMILY_IPV4)
        memcpy(address.bytes, halves, 4);
    else
        memcpy(address.bytes, halves, sizeof halves);
    return address;
}

unsigned bits_common_length(bits128 a, bits128 b)
{
    uint64_t high = (uint64_t)((a ^ b) >> 64);
    uint64_t low = (uint64_t)(a ^ b);
    if (high != 0)
        return (unsigned)__builtin_clzll(high);
    return low != 0 ? 64 + (unsigned)__builtin_clzll(low) : 128;
}
