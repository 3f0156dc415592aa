/* A way of putting chains into the kernel. */
#pragma once

#include "netfilter/chain.h"

struct dialect {
    unsigned max_depth;     /* of chains, below a hook; 0 for no limit */
    bool steers_after_dnat; /* and can ask the kernel for a packet's route */
    unsigned fan_out;    /* the least factor by which a chain should narrow the terms; 0 for any */
    unsigned leaf_terms; /* a tree with no more is tried term by term, where a chain is bulky */
    bool has_overlays;   /* see overlay.h */
};

struct backend {
    struct dialect dialect;
    void *(*open)(void);
    void (*close)(void *self);

    /* Makes the agent's part of the kernel's tables equal to the rulesets; a family that the
     * kernel lacks has none. What the chains that go had counted is added to `totals` (name ->
     * struct counter). Adds to *commits for each change that it has to make. */
    bool (*sync)(void *self, struct ruleset *const rulesets[FAMILY_COUNT], GHashTable *totals,
                 uint64_t *commits, GError **error);

    /* Cheap. False if the tables are as the last sync left them. */
    bool (*disturbed)(void *self);

    /* Adds what the present chains have counted. */
    void (*count)(void *self, GHashTable *totals);
};

extern const struct backend iptables_backend, nftables_backend;

void iptables_load(void);   /* its modules, while the agent still may */
bool iptables_in_use(void); /* by anything but the agent */
bool nftables_available(void);
