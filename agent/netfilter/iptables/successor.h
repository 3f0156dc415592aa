/* The table that is to replace an image, written chain by chain: the built-in ones first, and then
 * the others by name, since the iptables commands are slow to read any other order. */
#pragma once

#include "netfilter/iptables/image.h"

#define NEW_RULE UINT32_MAX

struct successor;

/* Writes over the copy that the image was made from. */
struct successor *successor_new(const struct image *image, struct table_copy *copy);

/* The name must last until the commit. */
void successor_begin_chain(struct successor *successor, const char *name, int hook);

/* `former` is the index of the entry whose counters the rule takes over, or NEW_RULE. */
void successor_add(struct successor *successor, const struct rule *rule, uint32_t former);

/* Copies somebody else's rule, or the end of their chain, with its counters. */
void successor_copy(struct successor *successor, const struct cursor *cursor);

/* Replaces the table in one step, and frees the successor. Gives what each former entry had counted
 * at that moment, for g_free(); or NULL, with errno set. */
struct xt_counters *successor_commit(struct successor *successor);
