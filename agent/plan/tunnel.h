/* A tunnel as the plan wants it: everything that ipsec/ needs, and no reference to a row. */
#pragma once

#include "base/address.h"
#include "ipsec/algorithms.h"
#include "ipsec/identity.h"

#include <glib.h>

enum tunnel_kind { TUNNEL_STATIC = 1, TUNNEL_NEGOTIATED };

/* Zero is no limit. */
struct lifetime {
    uint64_t seconds;
    uint64_t octets;
};

struct static_sa {
    uint8_t protocol; /* IPPROTO_COMP, _ESP or _AH */
    uint32_t spi;
    const struct cipher *cipher;  /* for ESP */
    const struct hash *integrity; /* or NULL */
    GBytes *cipher_key;           /* with its salt; NULL with the null cipher */
    GBytes *integrity_key;
    struct lifetime lifetime;
    unsigned replay_window; /* in packets; 0 accepts replays */
};

enum { BUNDLE_MAX = 3 };

/* One direction of a static tunnel: its SAs, the innermost first. That one has the tunnel's mode,
 * and the others wrap it in transport mode. */
struct bundle {
    unsigned count; /* 0: this direction carries nothing */
    struct static_sa sas[BUNDLE_MAX];
};

/* Its packets are not authenticated, and those too small to compress bear no SPI. */
static inline bool bundle_only_compresses(const struct bundle *bundle)
{
    return bundle->count == 1 && bundle->sas[0].protocol == IPPROTO_COMP;
}

#define AH_PROPOSAL "ah:" /* starts a child's proposal that is not for ESP */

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
    struct identity remote; /* the same, for comparing */
    GBytes *psk;            /* one of these two */
    struct pki *pki;
    unsigned version;
    uint32_t dpd_seconds; /* 0: the peer is never asked whether it lives */
    bool log_refusals;    /* each negotiation that the rules turn away */
    struct terms terms;
    bool log; /* each new IKE SA */
};

enum grain { GRAIN_SUBNET = 1, GRAIN_ADDRESS, GRAIN_PROTOCOL, GRAIN_PORT };

/* What narrows the selectors. Zero is any. */
struct service {
    uint16_t protocol, local_port, remote_port;
};

struct child {
    struct terms terms;
    unsigned replay_window;
    char *label; /* or NULL */
    bool always_up;
    enum grain granularity;
    struct service service; /* from the planner */
    uint64_t autostart;     /* likewise; unless 0, the tunnel is started for each new value */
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
    bool compressed;                 /* IPComp may arrive by it */
    bool log;                        /* each new SA */
    struct bundle inbound, outbound; /* for TUNNEL_STATIC */
    struct ike ike;                  /* for TUNNEL_NEGOTIATED */
    struct child child;              /* likewise */

    /* The planner fills these in. */
    unsigned number;          /* gives the marks and the reqid; see base/marks.h */
    bool watched;             /* the plan depends on whether it is up */
    GArray *local_selectors;  /* struct prefix, of either family, sorted */
    GArray *remote_selectors; /* may be empty, like the other, if no rule can match */
};

struct tunnel *tunnel_new(enum tunnel_kind kind, const char *name);
void tunnel_free(struct tunnel *tunnel); /* wipes its keys */

/* Keeps the tunnel down. The first reason is the one that stays. */
void tunnel_obstruct(struct tunnel *tunnel, const char *format, ...) G_GNUC_PRINTF(2, 3);

bool tunnel_equal(const struct tunnel *a, const struct tunnel *b);

/* The number in the arrival mark of the tunnel's packets. IPComp alone vouches for nothing, so its
 * packets count as having arrived in clear. */
static inline unsigned tunnel_arrival(const struct tunnel *tunnel)
{
    return bundle_only_compresses(&tunnel->inbound) ? 0 : tunnel->number;
}

/* Whether any packet can lie within the tunnel's selectors. */
bool tunnel_has_traffic(const struct tunnel *tunnel);

/* A copy of a key that is wiped when its last reference goes. */
GBytes *secret_new(const void *bytes, size_t size);
