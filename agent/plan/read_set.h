/* The look-ups that planning has made, failed ones too. If a change touches none of them, the plan
 * would come out the same again. */
#pragma once

#include "store/row.h"

struct read_set;

struct read_set *read_set_new(void);
struct read_set *read_set_ref(struct read_set *reads);
void read_set_unref(struct read_set *reads);

void read_set_add(struct read_set *reads, uint64_t lookup);
bool read_set_covers(const struct read_set *reads, const struct row *row);
