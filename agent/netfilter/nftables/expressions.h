/* A rule as nftables expressions. */
#pragma once

#include "netfilter/chain.h"

struct nftnl_rule;

void expressions_add(struct nftnl_rule *into, const struct rule *rule, enum family family);
