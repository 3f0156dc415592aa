/* spdTimeFilterTable, lowered to spans of Unix time, so that the kernel keeps the schedule by
 * itself whether or not the agent runs. */
#include "calendar.h"
#include "mib.h"
#include "plan/planner.h"

/* The kernel is told of this many days beyond today, and is told again each day. */
enum { HORIZON_DAYS = 35 };

enum { DAY_BITS = 31, SPARE_DAY_BITS = 3 };

static bool check_value(const struct column *column, struct value value, struct fault *fault)
{
    const char *why = NULL;
    struct span span;
    if (column == &spdTimeFiltPeriod) {
        why = calendar_parse_period(value.data, value.size, &span);
    } else if (column == &spdTimeFiltTimeOfDayMask) {
        why = calendar_parse_hours(value.data, value.size, &span);
    } else if (column == &spdTimeFiltDayOfMonthMask) {
        /* The module's own default breaks this rule. */
        if (((const uint8_t *)value.data)[value.size - 1] & SPARE_DAY_BITS &&
            !value_equal(value, column->initial))
            why = "its last two bits stand for no day. Clear them.";
    } else if (column == &palisadeTimeFiltZone) {
        g_autofree char *name = g_strndup(value.data, value.size);
        g_autoptr(GTimeZone) zone = calendar_zone(name);
        if (zone == NULL)
            why = "is no time zone that this gateway knows. Give a name such as Europe/Paris, "
                  "and see that tzdata is installed.";
    }
    return why == NULL || refuse_as(fault, REFUSAL_WRONG_VALUE, NULL, column, "%s", why);
}

static uint32_t read_mask(const struct row *row, const struct column *column, unsigned first_bit)
{
    uint32_t mask = 0;
    for (unsigned bit = 0; bit < DAY_BITS; bit++)
        mask |= (uint32_t)value_has_bit(row_value(row, column), first_bit + bit) << bit;
    return mask;
}

static struct schedule read_schedule(const struct row *row, GTimeZone *zone)
{
    struct schedule schedule = {
        .zone = zone,
        .months = read_mask(row, &spdTimeFiltMonthOfYearMask, 0),
        .days = read_mask(row, &spdTimeFiltDayOfMonthMask, 0),
        .days_from_end = read_mask(row, &spdTimeFiltDayOfMonthMask, DAY_BITS),
        .weekdays = read_mask(row, &spdTimeFiltDayOfWeekMask, 0),
    };
    struct value period = row_value(row, &spdTimeFiltPeriod);
    struct value hours = row_value(row, &spdTimeFiltTimeOfDayMask);
    calendar_parse_period(period.data, period.size, &schedule.period);
    calendar_parse_hours(hours.data, hours.size, &schedule.hours);
    return schedule;
}

static const struct expr *during(struct arena *arena, int64_t first, int64_t last)
{
    if (first > last)
        return &expr_false;
    if (first == SPAN_FOREVER.first && last == SPAN_FOREVER.last)
        return &expr_true;
    struct test test = {TEST_TIME, .min = first, .max = last};
    return expr_or(arena, expr_test(arena, FAMILY_IPV4, &test),
                   expr_test(arena, FAMILY_IPV6, &test));
}

/* As one span with gaps. An OR of the spans would make a copy of the rule for each. */
static const struct expr *during_any(struct arena *arena, const struct span *spans, size_t count)
{
    if (count == 0)
        return &expr_false;
    g_autofree const struct expr **gaps = g_new(const struct expr *, count);
    for (size_t i = 1; i < count; i++)
        gaps[i - 1] = during(arena, spans[i - 1].last + 1, spans[i].first - 1);
    return expr_and(arena, during(arena, spans[0].first, spans[count - 1].last),
                    expr_not(arena, expr_join(arena, EXPR_OR, gaps, count - 1)));
}

static const struct expr *lower(struct planner *planner, const struct row *row)
{
    g_autoptr(GTimeZone) zone = calendar_zone(row_text(row, &palisadeTimeFiltZone));
    if (zone == NULL) {
        refuse(planner_fault(planner), row, &palisadeTimeFiltZone,
               "this gateway no longer knows the time zone. Install tzdata.");
        return &expr_broken;
    }
    struct schedule schedule = read_schedule(row, zone);
    struct span period = schedule_period(&schedule);
    if (!schedule_recurs(&schedule))
        return during(planner->arena, period.first, period.last);

    /* Whole days, so that each plan of one day gives the kernel the same rules; and from
     * yesterday, so that they still hold if the clock is put back a little. */
    int64_t today = planner_now(planner, SECONDS_PER_DAY) / SECONDS_PER_DAY;
    struct span window = {MAX(period.first, (today - 1) * SECONDS_PER_DAY),
                          MIN(period.last, (today + 1 + HORIZON_DAYS) * SECONDS_PER_DAY - 1)};
    g_autoptr(GArray) spans = schedule_spans(&schedule, window);
    return during_any(planner->arena, (const void *)spans->data, spans->len);
}

static const struct table_rules time_rules = {&spdTimeFilterTable, .check_value = check_value};

const struct plugin time_filter_plugin = {
    .table = &spdTimeFilterTable,
    .rules = (const struct table_rules *const[]){&time_rules, NULL},
    .filter = lower,
};
