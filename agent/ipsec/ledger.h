/* What must be remembered of each static SA when the kernel loses it: how much of its lifetime is
 * spent, and which sequence numbers its peer may have seen. */
#pragma once

#include "plan/tunnel.h"

struct ledger;

struct ledger_entry {
    struct lifetime lifetime; /* as configured; another starts afresh */
    uint64_t born;            /* in seconds of the epoch */
    uint64_t earlier_octets;  /* carried by copies that the kernel no longer has */
    uint64_t octets;          /* carried by the present copy */
    uint64_t stamp;           /* of the present copy */
    uint64_t reserved;        /* no sequence number above this one was sent */
    uint64_t reserved_from;   /* the sequence number when that was last raised */
    uint64_t reserved_at;     /* and the time */
    uint64_t expired;         /* nonzero once the kernel has ended the SA */
    uint64_t retired;         /* when it ceased to be wanted, or 0 */
};

/* A file that is missing or unreadable gives an empty ledger. */
struct ledger *ledger_load(const char *path);
void ledger_free(struct ledger *ledger);

/* Finds the entry, or makes one of zeros, and notes that it is in use. */
struct ledger_entry *ledger_use(struct ledger *ledger, const char *id);
void ledger_note_expiry(struct ledger *ledger, uint32_t stamp);

/* Retires the entries that were not used since the last call. They are kept for a month, so that
 * an SA which comes back does not repeat sequence numbers. */
void ledger_retire_unused(struct ledger *ledger, uint64_t now);

/* Writes the file if an entry has changed. */
void ledger_save(struct ledger *ledger);
