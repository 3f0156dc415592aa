/* A tunnel as the plan wants it: everything that ipsec/ needs, and no reference to a row. */
#pragma once

#include "base/address.h"
#include "ipsec/algorithms.h"

#include <glib.h>

enum tunnel_kind { TUNNEL_STATIC = 1, TUNNEL_NEGOTIATED };

/* Zero is no limit. */
struct lifetime {
    uint64_t seconds;
    uint64_t octets;
};

/* One direction of a static tunnel. */
struct static_sa {
    uint32_t spi; /* 0: this direction has no SA, and carries nothing */
    const struct cipher *cipher;
    const struct hash *integrity; /* NULL with an AEAD cipher */
    GBytes *cipher_key;           /* with its salt; NULL with the null cipher */
    GBytes *integrity_key;
    struct lifetime lifetime;
    unsigned replay_window; /* in packets; 0 accepts replays */
};

/* What IKE and child SAs have in common. */
struct terms {
    GPtrArray *proposals; /* strongSwan's keywords, the preferred first */
    struct lifetime lifetime;
    struct lifetime rekey; /* how much of the lifetime may pass before the SA is replaced */
    uint32_t idle_seconds; /* 0: an idle SA stays */
};

/* Tunnels whose IKE actions have the same name share an IKE SA. */
struct ike {
    char *name;
    char *local_id; /* as strongSwan writes identities; NULL for the local address */
    char *remote_id;
    GBytes *psk;
    struct terms terms;
    bool log; /* each new IKE SA */
};

struct child {
    struct terms terms;
    unsigned replay_window;
    char *label; /* or NULL */
    bool always_up;
};

struct tunnel {
    /* The action's plugin fills these in. */
    enum tunnel_kind kind;
    char *name;           /* the action's */
    struct address local; /* no address: the route to the peer decides */
    struct address peer;  /* no address: the tunnel only responds, to any address */
    char *obstacle;       /* if set, why the tunnel must stay down; what follows is then partial */
    bool transport;       /* the two ends' own addresses then take the place of the selectors */
    bool clear_df;
    bool log;                           /* each new SA */
    struct static_sa inbound, outbound; /* for TUNNEL_STATIC */
    struct ike ike;                     /* for TUNNEL_NEGOTIATED */
    struct child child;                 /* likewise */

    /* The planner fills these in. */
    unsigned number;          /* gives the marks and the reqid; see base/marks.h */
    GArray *local_selectors;  /* struct prefix, of either family, sorted */
    GArray *remote_selectors; /* may be empty, like the other, if no rule can match */
};

struct tunnel *tunnel_new(enum tunnel_kind kind, const char *name);
void tunnel_free(struct tunnel *tunnel); /* wipes its keys */

bool tunnel_equal(const struct tunnel *a, const struct tunnel *b);

/* Whether any packet can lie within the tunnel's selectors. */
bool tunnel_has_traffic(const struct tunnel *tunnel);

/* A copy of a key that is wiped when its last reference goes. */
GBytes *secret_new(const void *bytes, size_t size);
