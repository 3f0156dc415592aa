/* Makes the kernel's packet filter equal to the plan. */
#pragma once

#include "base/marks.h"
#include "plan/plan.h"

struct netfilter;

struct counter {
    uint64_t packets, octets;
};

/* Counters that belong to no rule. A rule's name is UTF-8, so none can be one of these. */
#define COUNTER_DEFAULT "\377default"
#define COUNTER_UNTRACKED "\377untracked"
#define COUNTER_UNPROTECTED "\377unprotected"

/* The NFLOG group for rules that log. Its prefix is "VERDICT RULE". */
enum { LOG_GROUP = 4807 };

/* The values of palisadeBackend, and a choice between them: nftables, unless the kernel lacks it or
 * the host already uses legacy tables. */
enum backend_kind { BACKEND_AUTO, BACKEND_IPTABLES, BACKEND_NFTABLES };

struct netfilter *netfilter_new(enum backend_kind kind, const struct marks *marks);
void netfilter_free(struct netfilter *netfilter); /* leaves the kernel as it is */

enum backend_kind netfilter_backend(const struct netfilter *netfilter);
bool netfilter_needs_routes(const struct netfilter *netfilter); /* in the plan */

/* Each family switches in one step. After a failure one may have switched and not the other:
 * enforce the former plan to undo that. */
bool netfilter_enforce(struct netfilter *netfilter, const struct plan *plan, GError **error);

/* A small change may be enforced by an overlay, which is meant to be folded into the other chains
 * once changes have paused. The second call has the next netfilter_enforce() do that. */
bool netfilter_wants_folding(const struct netfilter *netfilter);
void netfilter_fold_next(struct netfilter *netfilter);

/* Cheap. True if anyone has changed the tables since they were last enforced. */
bool netfilter_disturbed(const struct netfilter *netfilter);

/* How many changes netfilter_enforce() has had to make so far. */
uint64_t netfilter_commits(const struct netfilter *netfilter);

/* Reads all the counters from the kernel, for netfilter_counter() to give out. */
void netfilter_read_counters(struct netfilter *netfilter);
struct counter netfilter_counter(const struct netfilter *netfilter, const char *name);

/* Fold first: a chain beneath an overlay would bring the count back. */
void netfilter_forget_counter(struct netfilter *netfilter, const char *name);
