/* Building iptables chains, as the bytes that libiptc takes.
 *
 * A rule is any number of if_...() calls and one then_...(). A finished chain is named for a hash
 * of its content, so equal chains are one, and a chain that the kernel already holds under the
 * wanted name is the wanted chain. An empty chain is NULL. */
#pragma once

#include "plan/expr.h"

#include <glib.h>

#define CHAIN_PREFIX "PAL-"
enum { CHAIN_NAME_SIZE = 29 };

enum hook { HOOK_PREROUTING, HOOK_INPUT, HOOK_FORWARD, HOOK_OUTPUT, HOOK_POSTROUTING, HOOK_COUNT };

struct rule {
    const void *entry;   /* a struct ipt_entry or ip6t_entry, with its matches and target */
    const char *target;  /* within the entry */
    const char *counter; /* whose packets the rule counts, or NULL */
};

struct chain {
    char name[CHAIN_NAME_SIZE];
    const struct rule *rules;
    size_t rule_count;
};

/* The agent's part of one table of one family. */
struct ruleset {
    enum family family;
    GHashTable *chains; /* name -> struct chain */
    const struct chain *hooks[HOOK_COUNT];
    struct arena *arena;
};

struct ruleset *ruleset_new(enum family family);
void ruleset_free(struct ruleset *ruleset);

struct draft;

/* The role, of up to seven letters, goes into the name for whoever lists the table. */
struct draft *chain_begin(struct ruleset *ruleset, const char *role);
const struct chain *chain_end(struct draft *draft);
enum family draft_family(const struct draft *draft);

void if_prefix(struct draft *draft, enum end end, const struct prefix *prefix);
void if_protocol(struct draft *draft, int protocol);
void if_arrives_on(struct draft *draft, const char *interface);
void if_leaves_by(struct draft *draft, const char *interface);
void if_test(struct draft *draft, const struct test *test);

/* Credits the packets that the rule matches to this name, which may be NULL. */
void count_as(struct draft *draft, const char *counter);

void then_call(struct draft *draft, const struct chain *chain); /* and come back */
void then_goto(struct draft *draft, const struct chain *chain); /* and return to our caller */
void then_return(struct draft *draft);
void then_drop(struct draft *draft);
void then_continue(struct draft *draft);
void then_target(struct draft *draft, const char *name, uint8_t revision, const void *data,
                 size_t size);

/* The rule by which a built-in chain calls `chain`. */
const struct rule *ruleset_call(struct ruleset *ruleset, const struct chain *chain);
