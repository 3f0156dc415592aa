/* The notifications that wait for snmpd, and the limits on how many there may be. */
#pragma once

#include "store/row.h"

struct notification {
    const struct notification_type *type;
    struct row *row; /* holds the type's objects */
};

/* Each has an allowance of its own, so that a flood of packets cannot hide a tunnel's failure. */
enum topic { TOPIC_PACKETS, TOPIC_TUNNELS, TOPIC_DEFENCES, TOPIC_COUNT };

enum { NOTIFICATIONS_PER_SECOND = 20, NOTIFICATIONS_WAITING = 256 };

struct notifier {
    GAsyncQueue *waiting; /* struct notification */
    int event;            /* an eventfd, which counts each addition to `waiting` */
    uint32_t suppressed;

    gint64 second;
    unsigned posted[TOPIC_COUNT]; /* in that second */
};

void notifier_init(struct notifier *notifier);
void notifier_clear(struct notifier *notifier);

/* Whether the limits allow one more now. */
bool notifier_has_room(struct notifier *notifier, enum topic topic);

/* `values` has one element for each of the type's objects, which are all of the row at `key`. */
void notifier_post(struct notifier *notifier, enum topic topic,
                   const struct notification_type *type, const struct key *key,
                   const struct value *values);

void notification_free(void *notification);
