/* What charon.c, which loads the configuration, shares with proofs.c, which loads the keys, and
 * supervisor.c, which tends the SAs. */
#pragma once

#include "ipsec/charon.h"
#include "ipsec/keyring.h"
#include "ipsec/vetting.h"

/* What is known of a connection that the present charon has been given. */
struct loaded {
    GByteArray *request;
    unsigned children_at; /* in the request */
    GBytes *psk;
    uint64_t certificates; /* a hash of those that it was given */
    bool stale;            /* it must be loaded again, for their sake */
    struct approval approval;
    bool challenged;    /* a negotiation has failed for want of an approved certificate */
    uint64_t autostart; /* the sum of its tunnels', when they were last started for it */
    bool log;
    const char *failure; /* of the latest negotiation, in words */

    /* IKE SAs cling to the copy of a connection that they began with. If that was unloaded, they
     * never learn of later children, and are `outdated` once there are some. */
    bool orphaned, outdated;

    /* Each audit finds these anew. */
    bool in_flux;     /* it was loaded after the snapshot, or is yet to be */
    bool established; /* it has an IKE SA */
    bool busy;        /* it has an exchange under way */
};

struct supervisor;

/* proofs.c. `present` says whether charon lists the secret. */
bool proofs_load_secret(struct vici *vici, const struct connection *connection,
                        struct loaded *loaded, bool present, GError **error);
bool proofs_load_certificates(struct keyring *keyring, struct vetting *vetting,
                              const struct connection *connection, struct loaded *loaded,
                              GError **error);

/* Ends the IKE SAs of a peer that is no longer approved, and calls back one that now is. */
void proofs_follow_approval(struct supervisor *supervisor, const struct connection *connection,
                            struct loaded *loaded);

struct supervisor *supervisor_new(struct vici *vici, GHashTable *loaded);
void supervisor_free(struct supervisor *supervisor);

/* Has the tunnel negotiated again without waiting for a packet, since the next one may come from
 * a peer that cannot start the tunnel, or that does not know it is gone. */
void supervisor_resume(struct supervisor *supervisor, unsigned tunnel);

void supervisor_command(struct supervisor *supervisor, const struct tracked *tracked,
                        enum tunnel_command command);

/* Ends all the IKE SAs of the connection. */
void supervisor_end_sessions(struct supervisor *supervisor, const struct connection *connection);

/* Resumes the tunnels that were up when charon began to stop. */
void supervisor_note_loss(struct supervisor *supervisor);

/* Ends the SAs that are unwanted or broken, and starts those that are due. `sessions` is the reply
 * to list-sas, taken after `kernel`. Gives true if more work is waiting. */
bool supervisor_run(struct supervisor *supervisor, struct roster *roster,
                    const struct snapshot *kernel, const GPtrArray *sessions);

/* Whether a packet or the agent has asked for the tunnel since it was last up. */
bool supervisor_is_awaited(const struct supervisor *supervisor, unsigned tunnel);
