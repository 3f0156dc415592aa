/* A connection to charon's VICI socket.
 *
 * Calls block, but never for long: a daemon that stays silent past the time-out counts as absent,
 * and calls fail at once until it stirs again. */
#pragma once

#include "ipsec/vici_message.h"

struct vici;

struct vici_listener {
    /* Both end with NULL. */
    const char *const *streams; /* the events that answer vici_list() */
    const char *const *events;  /* those that come unasked, the most frequent last */

    /* Neither may call the daemon. The first also runs during a call. */
    void (*on_event)(void *data, const char *event, const struct vici_node *message);
    void (*on_loss)(void *data); /* the connection ended between calls */
    void *data;
};

struct vici *vici_new(const char *path, int timeout_ms, const struct vici_listener *listener);
void vici_free(struct vici *vici);

/* Connects and subscribes, unless that is done already. */
bool vici_connect(struct vici *vici);
bool vici_is_connected(const struct vici *vici);

/* Gives the reply, or NULL. After a refusal the connection is still there; after any other
 * failure it is not. `request` may be NULL. */
struct vici_node *vici_call(struct vici *vici, const char *command, const GByteArray *request,
                            GError **error);

/* The same, for a command whose reply only tells of success. */
bool vici_command(struct vici *vici, const char *command, const GByteArray *request,
                  GError **error);

/* The same, for a command that answers with a stream of events, one of the listener's `streams`.
 * Gives their messages (struct vici_node *), or NULL. */
GPtrArray *vici_list(struct vici *vici, const char *command, const GByteArray *request,
                     const char *event);
