/* From the kernel's counters, which belong to the rules of chains, to totals by name. */
#pragma once

#include "netfilter/chain.h"
#include "netfilter/netfilter.h"

/* Which name each rule of one chain counts for. Free it with g_free(). */
struct tally;

/* NULL if no rule counts. */
struct tally *tally_new(const struct chain *chain);

/* Adds what the rule at `position` has counted to `totals` (name -> struct counter). */
void tally_add(const struct tally *tally, size_t position, struct counter counted,
               GHashTable *totals);
