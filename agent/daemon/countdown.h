/* The confirm timer's count. It runs on the time since boot, which nobody can set and which goes on
 * while the agent is dead. How long a gateway was down is unknown, so a reboot ends the count. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { BOOT_ID_SIZE = 40 };

/* Stored as it is. */
struct countdown {
    uint32_t state;   /* as palisadeConfirmState */
    uint32_t seconds; /* as palisadeConfirmTimeout */
    int64_t deadline; /* microseconds since boot */
    char boot_id[BOOT_ID_SIZE];
};

struct countdown countdown_start(uint32_t seconds);
bool countdown_is_running(const struct countdown *countdown);

/* Whether it runs, and has no time left. */
bool countdown_is_over(const struct countdown *countdown);

/* In seconds, rounded up. */
uint32_t countdown_remaining(const struct countdown *countdown);
