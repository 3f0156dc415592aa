/* Queues for what leaves by an interface: an HTB qdisc at its root, with one class for each.
 *
 * A packet joins the queue that its tc priority names, or else the first. The priority outlasts
 * IPsec and fragmentation. A queue sends at its own rate whatever the others hold, and the busy
 * ones share equally what remains of the link's. */
#pragma once

#include "base/host.h"

#include <linux/pkt_sched.h>

#define QUEUES_HANDLE 0x48070000U
#define QUEUE_CLASS(number) TC_H_MAKE(QUEUES_HANDLE, (uint32_t)(number))

enum { LAST_QUEUE = 0xfff0 };

struct queue {
    uint16_t number; /* from 1 to LAST_QUEUE */
    uint64_t rate;   /* in octets a second, as the link's is */
    uint32_t drops;  /* the packets that it has had no room for */
};

/* Queues that stay keep their packets and counts, unless they were slow and become faster. It
 * refuses to replace another program's qdisc. */
bool queues_set(const struct interface *link, uint64_t rate, const GArray *queues, GError **error);

/* The ifIndex (int) of each interface that has queues. */
GArray *queues_links(void);
void queues_remove(int link);

/* From the kernel, now. */
GArray *queues_get(int link);
const struct queue *queues_find(const GArray *queues, uint16_t number);
