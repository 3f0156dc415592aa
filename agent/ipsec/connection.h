/* Tunnels as charon's configuration: a connection for each IKE action, and a child for each tunnel.
 *
 * The name of a connection or a child ends with a digest of its settings. So an SA that was
 * negotiated under other settings bears a name that is no longer wanted, and one rule retires
 * the SAs of both changed and removed tunnels, whatever the agent remembers. */
#pragma once

#include "ipsec/roster.h"

#define CONNECTION_PREFIX "palisade-"

struct connection {
    char *name;                  /* of its key too */
    const struct tunnel *tunnel; /* any one of its tunnels, for what they share */
    GPtrArray *members;          /* struct tracked * */
    GByteArray *request;         /* for load-conn */
    unsigned children_at;        /* in the request */
};

/* Gives the connections by name, and fills in `connection` and `child_name` of their members. */
GHashTable *connections_gather(const GPtrArray *tracked, const struct marks *marks);

/* The request for load-conn, but taking only these certificates (X509 *) of the peer's CA. */
GByteArray *connection_request_for(const struct connection *connection, const GPtrArray *approved);

/* The request for load-shared. Wipe it after use. */
GByteArray *connection_key_request(const struct connection *connection);
