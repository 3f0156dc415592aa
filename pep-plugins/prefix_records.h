/* The rate monitor's tree, as the kernel and the agent share it: one array of records.
 *
 * A node divides a prefix by the next octet, into 256 records that stand together. */
#pragma once

#include <linux/types.h>

enum { NODE_RECORDS = 256, IPV4_ROOT = 0, IPV6_ROOT = 1, ROOT_COUNT = 2 };

struct record {
    __u32 sent, received; /* packets that went no deeper; the agent takes them away */
    __u32 sample;         /* the next four octets of the latest one's address */
    __u32 child;          /* the node that divides this prefix, or 0; only the agent sets it */
};
