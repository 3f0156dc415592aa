/* A tunnel as the plan wants it: everything that ipsec/ needs, and no reference to a row. */
#pragma once

#include "base/address.h"

#include <glib.h>

enum tunnel_kind { TUNNEL_STATIC = 1, TUNNEL_NEGOTIATED };

struct tunnel {
    /* The action's plugin fills these in. */
    enum tunnel_kind kind;
    char *name;           /* the action's */
    struct address local; /* no address: the route to the peer decides */
    struct address peer;  /* no address: the tunnel only responds, to any address */

    /* The planner fills these in. */
    unsigned number;          /* gives the marks and the reqid; see base/marks.h */
    GArray *local_selectors;  /* struct prefix, of either family, sorted */
    GArray *remote_selectors; /* may be empty, like the other, if no rule can match */
};

struct tunnel *tunnel_new(enum tunnel_kind kind, const char *name);
void tunnel_free(struct tunnel *tunnel); /* wipes its keys */
