/* The agent's copy of a table, which serves for reading it and for writing the next.
 *
 * Reading a large table takes the kernel half as long as replacing it, and is needless if nobody
 * has replaced it since the agent did. To tell, the agent seals the table: it puts a random number
 * in the counters of the first label, which no packet meets and no iptables command carries over.
 */
#pragma once

#include "netfilter/iptables/entry.h"

#include <linux/netfilter_ipv4/ip_tables.h>

enum { COPY_ORIGIN = sizeof(struct ipt_replace) }; /* the entries follow room for a request */

struct table_copy {
    enum family family;
    const char *name;
    struct ipt_getinfo info;
    GByteArray *bytes; /* or NULL */
    size_t most_read;  /* into them; a GByteArray never gives memory back */
    uint64_t seal;     /* if the kernel's table bears it, the bytes are that table; 0 for none */
    uint32_t seal_offset;
};

/* Reads the table, with its counters. Sets errno on failure. */
bool copy_read(struct table_copy *copy);

/* Whether the copy is still true of all but the counters. */
bool copy_is_current(const struct table_copy *copy);

/* Lets go of the bytes if they are many; the second, in any case. */
void copy_put_away(struct table_copy *copy);
void copy_clear(struct table_copy *copy);
