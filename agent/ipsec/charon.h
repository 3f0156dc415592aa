/* Makes charon's connections, keys and SAs equal to the negotiated tunnels. */
#pragma once

#include "ipsec/ipsec.h"
#include "ipsec/roster.h"

struct charon;

/* `on_arrival` runs when charon, having been absent, can be reached. */
struct charon *charon_new(const char *vici_path, void (*on_arrival)(void *data), void *data);
void charon_free(struct charon *charon);

bool charon_is_connected(const struct charon *charon);

/* Needs the findings about the kernel's SAs and policies. Gives true if more work is waiting. */
bool charon_sync(struct charon *charon, struct roster *roster, const struct snapshot *kernel);

/* The state of a tunnel that has a connection and no SAs. Sets *detail if it is down. */
enum tunnel_state charon_tunnel_state(const struct charon *charon, const struct tracked *tracked,
                                      const char **detail);
