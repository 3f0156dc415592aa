/* Makes charon's connections, keys and SAs equal to the negotiated tunnels. */
#pragma once

#include "ipsec/ipsec.h"
#include "ipsec/roster.h"

struct charon;
struct vici_node;

typedef void charon_observer(void *data, const char *event, const struct vici_node *message);

/* `on_arrival` runs when charon, having been absent, can be reached, or has a certificate to be
 * vetted. `observer` sees its events. */
struct charon *charon_new(const char *vici_path, void (*on_arrival)(void *data),
                          charon_observer *observer, void *data);
void charon_free(struct charon *charon);

bool charon_is_connected(const struct charon *charon);

/* Needs the findings about the kernel's SAs and policies. Gives true if more work is waiting. */
bool charon_sync(struct charon *charon, struct roster *roster, const struct snapshot *kernel);

/* The messages (struct vici_node *) that a command streams; none if charon is absent. It does not
 * wait for an IKE SA that charon is working on. */
GPtrArray *charon_list(struct charon *charon, const char *command, const char *event);

/* For a tunnel that has a connection. */
void charon_command(struct charon *charon, const struct tracked *tracked,
                    enum tunnel_command command);

/* The state of a tunnel that has a connection and no SAs. Sets *detail if it is down. */
enum tunnel_state charon_tunnel_state(const struct charon *charon, const struct tracked *tracked,
                                      const char **detail);
