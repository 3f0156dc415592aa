/* The kernel's SAs and policies, through netlink. Dumps and events cover only SAs whose reqid is
 * the agent's, and only policies that lead to such SAs or that block at the agent's priority.
 *
 * A dump may lack what was added or replaced while it ran, and the kernel does not say so. */
#pragma once

#include "plan/tunnel.h"

#include <linux/xfrm.h>

struct xfrm;

/* A lower number wins. These beat strongSwan's own, which start near 100,000, since an unmarked
 * policy of some other connection must not take packets that were marked for a tunnel. */
enum {
    PRIORITY_STATIC = 4807,
    PRIORITY_NEGOTIATED, /* charon installs these for the agent */
    PRIORITY_UNDECIDED,  /* and up to 256 more, for shorter prefixes */
    PRIORITY_BLOCK = 0x7fff4807,
    PRIORITY_STRAY = PRIORITY_BLOCK - 1, /* blocks too, but tells why */
};

struct kernel_sa {
    unsigned tunnel;
    bool inbound; /* only outbound SAs are marked */
    bool larval;  /* a packet has asked for an SA, and this holds its place */
    bool transport;
    uint8_t protocol;
    uint32_t spi;
    struct address source, destination;
    struct xfrm_mark mark;
    uint32_t stamp;    /* see SA_STAMPED */
    uint32_t sequence; /* the highest number sent or received */
    uint64_t packets, octets;
    uint64_t added; /* in seconds of the epoch */
    const struct cipher *cipher;
    unsigned key_bits;
    const struct hash *integrity;
};

/* Each SA has a field for the number of the acquire that led to it. A static SA has no use for
 * that, and carries a digest of its settings there, with this bit set. So a restarted agent can
 * tell whether the SA is as wanted, even where the kernel hides keys. */
#define SA_STAMPED 0x80000000U

static inline bool kernel_sa_is_static(const struct kernel_sa *sa)
{
    return !sa->larval && (sa->stamp & SA_STAMPED) != 0;
}

struct new_sa {
    unsigned tunnel;
    bool inbound, transport, clear_df;
    bool any_family; /* it serves packets of the other family too */
    struct address source, destination;
    const struct static_sa *settings;
    struct lifetime lifetime;  /* what is left of the one in `settings` */
    struct xfrm_mark mark;     /* of the policies that may use the SA */
    struct xfrm_mark set_mark; /* what the SA does to its packets' marks */
    uint32_t stamp;
    uint32_t sequence; /* numbers up to this one are used up */
};

struct kernel_policy {
    /* This has no padding, so it compares and hashes as bytes. */
    struct policy_id {
        struct xfrm_mark mark;
        struct prefix source, destination;
        uint32_t direction; /* XFRM_POLICY_IN, _OUT or _FWD */
    } id;
    uint32_t index; /* the kernel's handle, in a dump */
    uint64_t used;  /* when a packet last met it, in seconds of the epoch; likewise */
    uint32_t priority;
    unsigned tunnel;                                /* 0 blocks */
    struct address outer_source, outer_destination; /* none in transport mode */
    bool transport;
    uint8_t protocols[BUNDLE_MAX]; /* the innermost first, and then zeros */
};

enum xfrm_event {
    XFRM_SA_ADDED,
    XFRM_SA_EXPIRED,
    XFRM_SA_DELETED,
    XFRM_LOSS, /* other SAs or a policy are gone, or events were missed; `sa` is NULL */
};

typedef void xfrm_listener(void *data, enum xfrm_event event, const struct kernel_sa *sa);

/* Events come from the default main context. */
struct xfrm *xfrm_open(xfrm_listener *listener, void *data, GError **error);
void xfrm_close(struct xfrm *xfrm);

GArray *xfrm_dump_sas(struct xfrm *xfrm, GError **error); /* struct kernel_sa */
bool xfrm_add_sa(struct xfrm *xfrm, const struct new_sa *sa, GError **error);
void xfrm_delete_sa(struct xfrm *xfrm, const struct kernel_sa *sa);

GArray *xfrm_dump_policies(struct xfrm *xfrm, GError **error); /* struct kernel_policy */
bool xfrm_put_policy(struct xfrm *xfrm, const struct kernel_policy *policy, GError **error);
void xfrm_delete_policy(struct xfrm *xfrm, const struct kernel_policy *policy);
