/* From a schedule, which is in terms of a clock on the wall, to the instants at which it holds. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum { SECONDS_PER_DAY = 86400 };

/* Both ends are included. Readings of a wall clock count seconds as if that clock showed UTC. */
struct span {
    int64_t first, last;
};

/* The kernel takes times of 32 bits. */
#define SPAN_FOREVER ((struct span){0, UINT32_MAX})

/* Bit 0 of each mask is January, the first day, the last day, and Sunday. */
struct schedule {
    GTimeZone *zone;
    struct span period;
    struct span hours; /* since midnight, which they wrap if `first` is the greater */
    uint32_t months, days, days_from_end, weekdays;
};

/* Each reads an SpdTimePeriod, and gives NULL, or else what is wrong with it and the mend. */
const char *calendar_parse_period(const char *text, size_t size, struct span *period);
const char *calendar_parse_hours(const char *text, size_t size, struct span *hours);

/* NULL unless this gateway's copy of the IANA database has the name. */
GTimeZone *calendar_zone(const char *name);

/* Whether the masks rule out any time. */
bool schedule_recurs(const struct schedule *schedule);

/* The period, in Unix time. It is empty if `first` is the greater. */
struct span schedule_period(const struct schedule *schedule);

/* The spans of Unix time within `window` for which all the masks hold, in order. */
GArray *schedule_spans(const struct schedule *schedule, struct span window);
