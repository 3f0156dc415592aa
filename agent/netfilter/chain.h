/* Chains of rules, in the terms that iptables and nftables have in common.
 *
 * A rule is any number of if_...() calls and one then_...(). A finished chain is named for a hash
 * of its content, so equal chains are one, and a chain that the kernel already holds under the
 * wanted name is the wanted chain. An empty chain is NULL. */
#pragma once

#include "plan/expr.h"

#include <glib.h>

#define CHAIN_PREFIX "PAL-"
enum { CHAIN_NAME_SIZE = 29 };

/* The first five have the kernel's numbers. */
enum hook {
    HOOK_PREROUTING,
    HOOK_INPUT,
    HOOK_FORWARD,
    HOOK_OUTPUT,
    HOOK_POSTROUTING,
    HOOK_SOURCE_NAT,
    HOOK_COUNT,
};

static inline bool hook_judges(enum hook hook)
{
    return hook == HOOK_INPUT || hook == HOOK_FORWARD || hook == HOOK_POSTROUTING;
}

/* Where a box finds a packet's addresses, protocol and ports. */
enum view {
    VIEW_HEADER,
    /* In its flow: the source before SNAT and the destination after DNAT of the packet that began
     * it. Replies and ICMP errors then match whatever their flow matches. */
    VIEW_FLOW,
    VIEW_FLOW_REVERSED,
};

/* None is true of an untracked packet. */
enum flow_fact {
    FLOW_ORIGINAL, /* the packet goes the way that the flow began */
    FLOW_REPLY,
    FLOW_FIRST_PACKET,
    FLOW_FORWARDED_PORT, /* its destination is translated */
    FLOW_ERROR,          /* the packet is an ICMP error about it */
    FLOW_TRANSLATED,     /* these two are for steering before DNAT: iptables only */
    FLOW_NOT_ERROR,
};

enum match_kind {
    MATCH_BOX,        /* `box`, in the view `value` */
    MATCH_TEST,       /* `test` */
    MATCH_ARRIVES_ON, /* `interface` */
    MATCH_LEAVES_BY,
    MATCH_ROUTED_TO, /* before routing; nftables only */
    MATCH_MARK,      /* `value` under `mask` */
    MATCH_NOT_MARK,
    MATCH_FLOW,      /* the fact `value` */
    MATCH_FLOW_MARK, /* the bit `value` is set */
    MATCH_TCP_FLAGS, /* `value` under `mask` */
    MATCH_ICMP,      /* the type `value`, and the code `mask` unless that is ANY_CODE */
    MATCH_TO_LOCAL,  /* the destination is the gateway's; iptables only */
    MATCH_SA_IN,     /* decrypted by an SA with the reqid `value` */
    MATCH_SA_OUT,    /* about to be encrypted by one */
};

enum { ANY_CODE = 256 };

struct match {
    enum match_kind kind;
    uint32_t value, mask;
    union {
        const struct box *box;
        const struct test *test;
        const char *interface;
    };
};

enum target_kind {
    TARGET_CONTINUE,
    TARGET_CALL, /* `chain`, and come back */
    TARGET_GOTO, /* `chain`, and return to our caller */
    TARGET_RETURN,
    TARGET_DROP,
    TARGET_MARK,        /* clear `mask`, then flip `value` */
    TARGET_MARK_FLOW,   /* set the bit `value` */
    TARGET_LOG,         /* with `prefix`, at most LOGS_PER_SECOND */
    TARGET_LIMIT_MSS,   /* to `value`; if that is 0, to fit the path */
    TARGET_KEEP_SOURCE, /* bind the flow to its own source, so that no later rule translates it */
    TARGET_CLASSIFY,    /* set the tc priority to `value`; iptables refuses it in reach of INPUT */
};

enum { LOGS_PER_SECOND = 10 };

struct rule {
    const struct match *matches;
    const char *counter; /* whose packets the rule counts, or NULL */
    uint32_t match_count;
    enum target_kind target;
    uint32_t value, mask;
    union {
        const struct chain *chain;
        const char *prefix;
    };
};

static inline bool rule_leads_to_chain(const struct rule *rule)
{
    return rule->target == TARGET_CALL || rule->target == TARGET_GOTO;
}

struct chain {
    char name[CHAIN_NAME_SIZE];
    uint32_t rule_count;
    uint32_t depth; /* the most chains that a packet can be in at once, from this one down */
    uint32_t visit;
    uint64_t hash;
    const struct rule *rules;
};

/* The agent's rules for one family. It keeps the chains of earlier plans, to use them again.
 * They point at those plans' terms, and so are of no use once the plans' epoch has changed. */
struct ruleset {
    enum family family;
    const struct chain *hooks[HOOK_COUNT];
    GHashTable *chains;  /* hash -> struct chain */
    GHashTable *lowered; /* see walk.c */
    struct arena *arena;
    uint32_t visit;
    uint32_t epoch;

    /* See overlay.h. While there is an overlay, the ruleset is as the last sync had it. */
    uint32_t taken;          /* the bit with which one would mark packets; 0 if there can be none */
    struct ruleset *overlay; /* or NULL */
};

struct ruleset *ruleset_new(enum family family);
void ruleset_free(struct ruleset *ruleset);

/* The chains that these hooks reach, each after all those that it calls. */
GPtrArray *ruleset_reach(struct ruleset *ruleset, enum hook first, enum hook last);

/* Whether the last ruleset_reach() gave a chain of this name. */
bool ruleset_reached(const struct ruleset *ruleset, const char *name);

struct draft;

/* The role, of up to seven letters, goes into the name for whoever lists the table. */
struct draft *chain_begin(struct ruleset *ruleset, const char *role);
const struct chain *chain_end(struct draft *draft);

/* Tests and names must last until chain_end(). */
void if_match(struct draft *draft, struct match match);
void if_box(struct draft *draft, const struct box *box, enum view view);
void if_lasting_box(struct draft *draft, const struct box *box, enum view view); /* not copied */
void if_interface(struct draft *draft, enum match_kind kind, const char *interface);
void if_flow(struct draft *draft, enum flow_fact fact);
void if_mark(struct draft *draft, uint32_t value, uint32_t mask);
void unless_mark(struct draft *draft, uint32_t value, uint32_t mask);

/* Credits the packets that the rule matches to this name, which must last or be NULL. */
void count_as(struct draft *draft, const char *counter);

void then(struct draft *draft, enum target_kind target, uint32_t value);
void then_call(struct draft *draft, const struct chain *chain);
void then_goto(struct draft *draft, const struct chain *chain);
void then_return(struct draft *draft);
void then_drop(struct draft *draft);
void then_mark(struct draft *draft, uint32_t value, uint32_t mask);
void then_log(struct draft *draft, const char *prefix); /* which is copied */
