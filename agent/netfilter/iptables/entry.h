/* A rule as the bytes that libiptc takes: a struct ipt_entry or ip6t_entry, matches and target. */
#pragma once

#include "netfilter/chain.h"

GByteArray *entry_encode(const struct rule *rule, enum family family);

/* The name that libiptc gives to the rule's target. */
const char *entry_target(const struct rule *rule);

/* A TEST_BYTES as the data of a "u32" match, which nftables also needs. Free it with g_free(). */
void *u32_match_new(const struct test *test, size_t *size);
