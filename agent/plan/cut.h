/* Choosing the question that best divides a list of terms. */
#pragma once

#include "plan/tree.h"

struct cut {
    struct box box;
    size_t inside;  /* terms that a packet in the box could match */
    size_t outside; /* terms that a packet outside it could match */
};

/* False if no question leaves fewer terms on both sides. */
bool cut_choose(const struct term *const *terms, size_t count, struct cut *best);
