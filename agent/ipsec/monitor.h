/* The tunnels as an operator sees them and commands them. See ipsec.h for their states. */
#pragma once

#include "ipsec/history.h"
#include "ipsec/ipsec.h"

struct sa_status {
    unsigned tunnel;
    bool inbound;
    uint32_t spi;
    struct address source, destination;
    uint8_t protocol;
    bool transport;
    char algorithms[64];
    uint64_t packets, octets;
    uint32_t age; /* seconds */
};

/* Of what other programs removed. */
struct repairs {
    uint32_t count;
    char *latest; /* in words, or NULL */
};

/* Reads the kernel's SAs, so that the states and histories that follow are of this moment. */
void ipsec_refresh(struct ipsec *ipsec);

const struct history *ipsec_history(struct ipsec *ipsec, unsigned tunnel);
GArray *ipsec_sa_statuses(struct ipsec *ipsec); /* struct sa_status */
const struct repairs *ipsec_repairs(const struct ipsec *ipsec);

/* charon's IKE SAs or connections, foreign ones too. Each element (struct vici_node *) holds a
 * section that bears the connection's name. Empty while charon is absent. */
GPtrArray *ipsec_list_sessions(struct ipsec *ipsec);
GPtrArray *ipsec_list_connections(struct ipsec *ipsec);

bool ipsec_has_tunnel(const struct ipsec *ipsec, unsigned tunnel);

/* Why the tunnel, which must exist, cannot obey; or NULL. */
const char *ipsec_objection(struct ipsec *ipsec, unsigned tunnel, enum tunnel_command command);

/* Does nothing if the tunnel has since gone, or come to object. Does not wait for the peer. */
void ipsec_command(struct ipsec *ipsec, unsigned tunnel, enum tunnel_command command);
