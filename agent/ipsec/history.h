/* What each tunnel has carried and suffered. This outlasts its SAs and changes to its settings,
 * but not the agent. */
#pragma once

#include "ipsec/roster.h"

struct traffic {
    uint64_t packets, octets;
};

/* Times are monotonic seconds, unless they say otherwise. */
struct history {
    int64_t began;
    struct traffic in, out;
    uint32_t rekeys, ike_rekeys;
    char *failure; /* the latest, or NULL */
    int64_t failed;

    /* In seconds of the epoch: up to then, dropped packets are accounted for. 0 unless it is up. */
    uint64_t strays_until;
};

struct histories;

struct histories *histories_new(void);
void histories_free(struct histories *histories);

/* Begins one if the tunnel has none. */
struct history *history_of(struct histories *histories, unsigned tunnel);
void history_note_failure(struct history *history, const char *words);

/* Adds what the SA has carried since it was last seen. */
void histories_meter(struct histories *histories, const struct roster *roster,
                     const struct kernel_sa *sa);

/* Forgets the tunnels that are not in the roster, and the SAs that are long gone. */
void histories_prune(struct histories *histories, const struct roster *roster);

static inline int64_t seconds_now(void)
{
    return g_get_monotonic_time() / G_USEC_PER_SEC;
}
