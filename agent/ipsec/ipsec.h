/* Makes XFRM and the IKE daemon equal to the plan's tunnels, and keeps them so.
 *
 * A deployment calls ipsec_stage(), switches the packet filter, and calls ipsec_settle(). If a
 * step fails, it calls ipsec_settle() with the former tunnels. The work between deployments runs
 * on GLib's default main context. */
#pragma once

#include "base/marks.h"
#include "plan/tunnel.h"

struct ipsec;

enum tunnel_state { TUNNEL_IDLE = 1, TUNNEL_CONNECTING, TUNNEL_UP, TUNNEL_DOWN };

struct tunnel_status {
    unsigned number;
    enum tunnel_state state;
    bool degraded;    /* up, but for only some pairs of its selectors */
    char detail[256]; /* why it is down or degraded */
};

/* The values of palisadeTunnelCommand. */
enum tunnel_command { COMMAND_NONE = 1, COMMAND_INITIATE, COMMAND_REKEY, COMMAND_CLEAR };

/* Touches nothing until the first tunnels are given. The file "static-sas" in `state_dir` keeps
 * the ages and sequence numbers of static SAs. */
struct ipsec *ipsec_new(const char *vici_path, const char *state_dir, const struct marks *marks);

/* Leaves the kernel and the daemon as they are, so that traffic outlives the agent. */
void ipsec_free(struct ipsec *ipsec);

/* Adds or updates `tunnels` (struct tunnel *), beside those that exist. Fails if the kernel or a
 * running daemon refuses one that is new or changed. An absent daemon is no failure. */
bool ipsec_stage(struct ipsec *ipsec, GPtrArray *tunnels, GError **error);

/* Makes `tunnels` the only ones, and may hold a reference to the array, which must own them.
 * What cannot be done now shows in the tunnel's status, and is tried again. */
void ipsec_settle(struct ipsec *ipsec, GPtrArray *tunnels);

/* Does now the work that ipsec_settle() left for later, as a process must that is about to exit. */
void ipsec_finish(struct ipsec *ipsec);

bool ipsec_daemon_connected(const struct ipsec *ipsec);

/* struct tunnel_status, as last settled. Cheap: it reads the kernel only after a change. */
GArray *ipsec_tunnel_statuses(struct ipsec *ipsec);
