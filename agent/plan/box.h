/* A box is a set of packets of one family: a prefix for each address, a protocol, port ranges. */
#pragma once

#include "base/address.h"

/* An address from its top bit down, so that both families share the code. */
__extension__ typedef unsigned __int128 __attribute__((aligned(8))) bits128;

enum end { SOURCE, DESTINATION, END_COUNT };
enum { ANY_PROTOCOL = -1 };

struct ports {
    uint16_t min, max;
};

struct box {
    bits128 address[END_COUNT]; /* no bits set beyond the length */
    uint8_t length[END_COUNT];
    int16_t protocol;
    struct ports ports[END_COUNT]; /* narrowed only along with a protocol that has ports */
};

#define BOX_ANY                                                                                    \
    ((struct box){.protocol = ANY_PROTOCOL, .ports = {{0, UINT16_MAX}, {0, UINT16_MAX}}})

static inline bits128 bits_mask(unsigned length)
{
    return length == 0 ? 0 : ~(bits128)0 << (128 - length);
}

static inline bool ports_are_any(struct ports ports)
{
    return ports.min == 0 && ports.max == UINT16_MAX;
}

/* These two are inline, because building a tree is little else. */
static inline bool box_overlaps(const struct box *a, const struct box *b)
{
    for (enum end end = SOURCE; end < END_COUNT; end++) {
        unsigned shorter = a->length[end] < b->length[end] ? a->length[end] : b->length[end];
        if (((a->address[end] ^ b->address[end]) & bits_mask(shorter)) != 0 ||
            a->ports[end].min > b->ports[end].max || b->ports[end].min > a->ports[end].max)
            return false;
    }
    return a->protocol == b->protocol || a->protocol == ANY_PROTOCOL || b->protocol == ANY_PROTOCOL;
}

static inline bool box_contains(const struct box *outer, const struct box *inner)
{
    for (enum end end = SOURCE; end < END_COUNT; end++)
        if (outer->length[end] > inner->length[end] ||
            (inner->address[end] & bits_mask(outer->length[end])) != outer->address[end] ||
            outer->ports[end].min > inner->ports[end].min ||
            outer->ports[end].max < inner->ports[end].max)
            return false;
    return outer->protocol == ANY_PROTOCOL || outer->protocol == inner->protocol;
}

bool box_is_any(const struct box *box);
struct box box_intersection(const struct box *a, const struct box *b); /* they must overlap */
uint64_t box_hash(const struct box *box);

void box_set_prefix(struct box *box, enum end end, const struct prefix *prefix);
struct prefix box_prefix(const struct box *box, enum end end, enum family family);

bits128 bits_from_address(const struct address *address);
struct address bits_to_address(bits128 bits, enum family family);
unsigned bits_common_length(bits128 a, bits128 b);
