#include "base/marks.h"

enum { FLAG_BITS = 3, MIN_FIELD_BITS = 2 };

bool marks_divide(uint32_t mask, struct marks *marks)
{
    int bits = __builtin_popcount(mask);
    if (bits < FLAG_BITS + 2 * MIN_FIELD_BITS)
        return false;
    int shift = __builtin_ctz(mask);
    if (shift + bits + __builtin_clz(mask) != 32)
        return false;

    int field_bits = (bits - FLAG_BITS) / 2;
    uint32_t field = (1U << field_bits) - 1;
    *marks = (struct marks){
        .all = mask,
        .ask_ingress = 1U << shift,
        .ask_egress = 2U << shift,
        .truth = 4U << shift,
        .undecided = 4U << shift, /* used between hooks, where `truth` is not */
        .taken = 2U << shift,     /* used between walks, where `ask_egress` is not */
        .departure = field << (shift + FLAG_BITS),
        .arrival = field << (shift + FLAG_BITS + field_bits),
        .max_tunnel = field - 1, /* all ones goes with `undecided` */
    };
    return true;
}

uint32_t marks_arrival(const struct marks *marks, unsigned tunnel)
{
    return tunnel << __builtin_ctz(marks->arrival);
}

uint32_t marks_departure(const struct marks *marks, unsigned tunnel)
{
    return tunnel << __builtin_ctz(marks->departure);
}
