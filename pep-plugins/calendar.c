#include "calendar.h"

#include <string.h>

enum { DATE_SIZE = 8, STAMP_SIZE = 15, LONGEST_MONTH = 31, DAYS_PER_WEEK = 7, MONTHS = 12 };
enum { UNIX_EPOCH_JULIAN = 719163 }; /* as GDate counts days */

#define OPEN_START "THISANDPRIOR"
#define OPEN_END "THISANDFUTURE"

/* One end of an SpdTimePeriod. */
struct stamp {
    bool open;
    unsigned year, month, day;
    int64_t seconds; /* since midnight, up to a whole day */
};

static unsigned digits(const char *text, size_t count)
{
    unsigned number = 0;
    for (size_t i = 0; i < count; i++)
        number = number * 10 + (unsigned)g_ascii_digit_value(text[i]);
    return number;
}

static bool parse_stamp(const char *text, size_t size, const char *open, struct stamp *stamp)
{
    *stamp = (struct stamp){.open = size == strlen(open) && memcmp(text, open, size) == 0};
    if (stamp->open || size != STAMP_SIZE)
        return stamp->open;
    for (size_t i = 0; i < size; i++)
        if (i == DATE_SIZE ? text[i] != 'T' : !g_ascii_isdigit(text[i]))
            return false;

    const char *time = text + DATE_SIZE + 1;
    unsigned minutes = digits(time + 2, 2);
    unsigned seconds = digits(time + 4, 2);
    *stamp = (struct stamp){false, digits(text, 4), digits(text + 4, 2), digits(text + 6, 2),
                            (digits(time, 2) * 60 + minutes) * 60 + seconds};
    return minutes < 60 && seconds < 60 && stamp->seconds <= SECONDS_PER_DAY;
}

static const char *parse_stamps(const char *text, size_t size, struct stamp *start,
                                struct stamp *end)
{
    *start = *end = (struct stamp){.open = true};
    if (size == 0)
        return NULL;
    const char *slash = memchr(text, '/', size);
    size_t before = slash ? (size_t)(slash - text) : 0;
    if (slash == NULL || !parse_stamp(text, before, OPEN_START, start) ||
        !parse_stamp(slash + 1, size - before - 1, OPEN_END, end))
        return "is not a period. Write yyyymmddThhmmss/yyyymmddThhmmss, where the start may "
               "be " OPEN_START " and the end " OPEN_END ".";
    if (!start->open && !end->open && memcmp(text, slash + 1, STAMP_SIZE) >= 0)
        return "does not end after it starts. To pass midnight, give the end a later date.";
    return NULL;
}

/* Leaves *wall alone if the stamp is open. */
static bool read_wall(const struct stamp *stamp, int64_t *wall)
{
    if (stamp->open)
        return true;
    if (!g_date_valid_dmy((GDateDay)stamp->day, stamp->month, (GDateYear)stamp->year))
        return false;
    GDate date = {0};
    g_date_set_dmy(&date, (GDateDay)stamp->day, stamp->month, (GDateYear)stamp->year);
    *wall =
        ((int64_t)g_date_get_julian(&date) - UNIX_EPOCH_JULIAN) * SECONDS_PER_DAY + stamp->seconds;
    return true;
}

const char *calendar_parse_period(const char *text, size_t size, struct span *period)
{
    struct stamp start;
    struct stamp end;
    const char *fault = parse_stamps(text, size, &start, &end);
    *period = (struct span){SPAN_FOREVER.first - SECONDS_PER_DAY, /* in any zone */
                            SPAN_FOREVER.last + SECONDS_PER_DAY};
    if (fault == NULL && !(read_wall(&start, &period->first) && read_wall(&end, &period->last)))
        return "has a date that no calendar has. Write the year, the month and then the day.";
    return fault;
}

const char *calendar_parse_hours(const char *text, size_t size, struct span *hours)
{
    struct stamp start;
    struct stamp end;
    const char *fault = parse_stamps(text, size, &start, &end);
    *hours = (struct span){start.seconds, end.open ? SECONDS_PER_DAY : end.seconds};
    if (hours->first == hours->last && !start.open && !end.open) /* from one day to the next */
        *hours = (struct span){0, SECONDS_PER_DAY};
    return fault;
}

GTimeZone *calendar_zone(const char *name)
{
    if (strcmp(name, "UTC") == 0)
        return g_time_zone_new_utc();

    /* GLib would also take an offset, a POSIX rule or any file's path. */
    if (!g_ascii_isupper(name[0]) ||
        name[strspn(name, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "/_+-")] != '\0')
        return NULL;
    const char *database = g_getenv("TZDIR");
    g_autofree char *path =
        g_build_filename(database ? database : "/usr/share/zoneinfo", name, NULL);
    g_autofree char *data = NULL;
    if (!g_file_get_contents(path, &data, NULL, NULL) || !g_str_has_prefix(data, "TZif"))
        return NULL;
    return g_time_zone_new_identifier(path);
}

static int64_t offset_at(GTimeZone *zone, int64_t instant)
{
    return g_time_zone_get_offset(zone,
                                  g_time_zone_find_interval(zone, G_TIME_TYPE_UNIVERSAL, instant));
}

/* The first instant after `from` that has another offset, or else `limit`, which must be near
 * enough for the clocks to change only once. */
static int64_t next_change(GTimeZone *zone, int64_t from, int64_t limit)
{
    int64_t offset = offset_at(zone, from);
    if (offset_at(zone, limit) == offset)
        return limit;
    while (limit - from > 1) {
        int64_t middle = from + (limit - from) / 2;
        if (offset_at(zone, middle) == offset)
            from = middle;
        else
            limit = middle;
    }
    return limit;
}

/* When the clock first shows this reading, or skips it. */
static int64_t first_reached(GTimeZone *zone, int64_t wall)
{
    int64_t change = next_change(zone, wall - SECONDS_PER_DAY, wall + SECONDS_PER_DAY);
    int64_t early = wall - offset_at(zone, change - 1);
    int64_t late = wall - offset_at(zone, change);
    return early < change ? early : MAX(change, late);
}

struct span schedule_period(const struct schedule *schedule)
{
    int64_t first = first_reached(schedule->zone, schedule->period.first);
    int64_t last = first_reached(schedule->zone, schedule->period.last + 1) - 1;
    return (struct span){MAX(first, SPAN_FOREVER.first), MIN(last, SPAN_FOREVER.last)};
}

static bool has_all(uint32_t mask, unsigned count)
{
    return (~mask & ((1U << count) - 1)) == 0;
}

bool schedule_recurs(const struct schedule *schedule)
{
    bool every_day =
        has_all(schedule->days, LONGEST_MONTH) || has_all(schedule->days_from_end, LONGEST_MONTH);
    bool all_day = schedule->hours.first == 0 && schedule->hours.last >= SECONDS_PER_DAY - 1;
    return !(every_day && all_day && has_all(schedule->months, MONTHS) &&
             has_all(schedule->weekdays, DAYS_PER_WEEK));
}

static bool holds_on(const struct schedule *schedule, int64_t day_since_epoch)
{
    GDate date = {0};
    g_date_set_julian(&date, (guint32)(UNIX_EPOCH_JULIAN + day_since_epoch));
    unsigned day = g_date_get_day(&date);
    GDateMonth month = g_date_get_month(&date);
    unsigned days_left = g_date_get_days_in_month(month, g_date_get_year(&date)) - day;
    return (schedule->months >> (month - G_DATE_JANUARY) &
            schedule->weekdays >> g_date_get_weekday(&date) % DAYS_PER_WEEK &
            (schedule->days >> (day - 1) | schedule->days_from_end >> days_left) & 1) != 0;
}

static bool holds_at(struct span hours, int64_t second)
{
    if (hours.first <= hours.last)
        return second >= hours.first && second <= hours.last;
    return second >= hours.first || second <= hours.last;
}

/* The next second of the day at which the answer may be another. */
static int64_t next_edge(struct span hours, int64_t second)
{
    int64_t edge = SECONDS_PER_DAY;
    if (hours.first > second)
        edge = MIN(edge, hours.first);
    if (hours.last >= second)
        edge = MIN(edge, hours.last + 1);
    return edge;
}

static void add_span(GArray *spans, struct span span)
{
    struct span *latest = spans->len ? &g_array_index(spans, struct span, spans->len - 1) : NULL;
    if (latest && latest->last + 1 == span.first)
        latest->last = span.last;
    else
        g_array_append_val(spans, span);
}

GArray *schedule_spans(const struct schedule *schedule, struct span window)
{
    GArray *spans = g_array_new(FALSE, FALSE, sizeof(struct span));
    for (int64_t now = window.first; now <= window.last;) {
        int64_t wall = now + offset_at(schedule->zone, now);
        int64_t second = (wall + SECONDS_PER_DAY) % SECONDS_PER_DAY; /* it may still be 1969 */
        int64_t next =
            next_change(schedule->zone, now, now + next_edge(schedule->hours, second) - second);
        if (holds_at(schedule->hours, second) &&
            holds_on(schedule, (wall - second) / SECONDS_PER_DAY))
            add_span(spans, (struct span){now, MIN(next - 1, window.last)});
        now = next;
    }
    return spans;
}
