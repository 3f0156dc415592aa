/* The look-ups that a computation made, failed ones too. If a change touches none of them, the
 * computation would give the same result again. */
#pragma once

#include "store/row.h"

struct read_set;

struct read_set *read_set_new(void);
void read_set_free(struct read_set *reads);

void read_set_add(struct read_set *reads, const struct table *table, const struct instance *start);
bool read_set_covers(const struct read_set *reads, const struct row *row);
