/* The tunnels that are wanted, and what the latest audit found out about each. */
#pragma once

#include "base/marks.h"
#include "ipsec/xfrm.h"

struct connection;

struct tracked {
    const struct tunnel *tunnel;
    struct connection *connection; /* NULL unless charon is to negotiate the tunnel */
    char *child_name;              /* in charon */
    char *logged;                  /* the problem that the log has been told of */
    char *gap;                     /* which of its selectors its child SAs leave out */
    bool was_sound;                /* the audit before this one left it whole */
    bool forget_replays;           /* its static inbound SAs are to start with empty windows */

    /* Each audit finds these anew. */
    struct findings {
        char *problem;      /* why the tunnel is down */
        bool refused;       /* the problem is reason to refuse a deployment */
        const char *repair; /* what something had removed, and the audit put back */
        bool has_inbound, has_outbound, has_larval;
        unsigned sa_count;        /* but for larval ones */
        unsigned charon_policies; /* a bit for each direction in which charon's exist */
        bool has_child;           /* charon lists a child SA with the wanted settings */
        struct address local;     /* of a static tunnel, if it has one */

        /* The latest packet that was dropped because its source is outside the selectors. */
        struct stray {
            uint64_t when; /* in seconds of the epoch, or 0 */
            struct prefix destination;
        } stray;
    } found;
};

struct roster {
    struct marks marks;
    GPtrArray *tunnels;      /* struct tunnel * */
    GPtrArray *tracked;      /* struct tracked *, in the same order */
    GHashTable *by_number;   /* the same */
    GHashTable *connections; /* struct connection *, by name */
    bool staging;            /* other tunnels may still be in use, so nothing is removed */
};

/* One look at the kernel. */
struct snapshot {
    struct xfrm *xfrm;
    GArray *sas;      /* struct kernel_sa */
    GArray *policies; /* struct kernel_policy */
};

struct roster *roster_new(GPtrArray *tunnels, const struct marks *marks);
void roster_free(struct roster *roster);

struct tracked *roster_find(const struct roster *roster, unsigned number);

/* Whether the kernel may hold charon's SAs and policies for this number. */
bool roster_negotiates(const struct roster *roster, unsigned number);

void roster_forget_findings(struct roster *roster);

/* Sets each tunnel's has_inbound, has_outbound, has_larval and sa_count. */
void roster_count_sas(struct roster *roster, const GArray *sas);

/* Whether the tunnel should have SAs and policies. */
bool tracked_is_usable(const struct tracked *tracked);
bool tracked_is_up(const struct tracked *tracked);

/* The first problem of an audit is the one that stays. */
void tracked_report(struct tracked *tracked, const char *format, ...) G_GNUC_PRINTF(2, 3);
void tracked_refuse(struct tracked *tracked, const GError *error);

/* `what` is a constant, such as "its SAs". */
void tracked_note_repair(struct tracked *tracked, const char *what);
