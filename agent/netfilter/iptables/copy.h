/* The agent's copy of a table, which serves for reading it and for writing the next.
 *
 * The kernel does not tell when a table is replaced, and the new one may have the same size. So the
 * agent seals a table that it has written or checked: it puts a random number in the counters of
 * the first label, which no packet meets and no iptables command carries over. While that is there,
 * the table need not be read, which takes the kernel half as long as replacing it. */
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
    uint64_t seal;     /* if the kernel's table bears it, any bytes are that table; 0 for none */
    uint32_t seal_offset;
};

/* Reads the table, with its counters. Sets errno on failure. */
bool copy_read(struct table_copy *copy);

/* Sealing takes two steps, and the bytes must be the kernel's table. The first puts them away, and
 * gives counters to be added to each entry's, which the caller may fill. The second frees those,
 * and sets errno on failure. */
struct xt_counters_info *copy_begin_seal(struct table_copy *copy);
bool copy_end_seal(struct table_copy *copy, struct xt_counters_info *additions);

/* Whether the kernel's table bears the seal. It makes the kernel sum every counter. */
bool copy_is_sealed(const struct table_copy *copy);

/* Lets go of the bytes if they are many; the second, in any case. */
void copy_put_away(struct table_copy *copy);
void copy_clear(struct table_copy *copy);
