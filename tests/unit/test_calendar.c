/* The calendar of time filters. */
#include "calendar.h"
#include "unit.h"

#include <string.h>

#define ANY UINT32_MAX

static int64_t utc(const char *text)
{
    g_autoptr(GTimeZone) zone = g_time_zone_new_utc();
    g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(text, zone);
    return g_date_time_to_unix(time);
}

static struct schedule daily(GTimeZone *zone, const char *hours)
{
    struct schedule schedule = {zone, .months = ANY, .days = ANY, .weekdays = ANY};
    assert_null(calendar_parse_hours(hours, strlen(hours), &schedule.hours));
    return schedule;
}

static void append_time(GString *text, const char *before, int64_t instant)
{
    g_autoptr(GDateTime) time = g_date_time_new_from_unix_utc(instant);
    g_autofree char *words = g_date_time_format(time, "%m%dT%H%M%S");
    g_string_append_printf(text, "%s%s", before, words);
}

static void assert_spans(const struct schedule *schedule, const char *from, unsigned days,
                         const char *expected)
{
    struct span window = {utc(from), utc(from) + (int64_t)days * SECONDS_PER_DAY - 1};
    g_autoptr(GArray) spans = schedule_spans(schedule, window);
    g_autoptr(GString) text = g_string_new("");
    for (size_t i = 0; i < spans->len; i++) {
        append_time(text, i ? " " : "", g_array_index(spans, struct span, i).first);
        append_time(text, "-", g_array_index(spans, struct span, i).last);
    }
    assert_string_equal(text->str, expected);
}

static struct span period_in(const char *name, const char *text)
{
    g_autoptr(GTimeZone) zone = calendar_zone(name);
    struct schedule schedule = {zone};
    assert_null(calendar_parse_period(text, strlen(text), &schedule.period));
    return schedule_period(&schedule);
}

TEST(malformed_periods_are_refused)
{
    static const char *const texts[] = {
        "20270101T000000",
        "/",
        "20270101T000000/",
        "THISANDFUTURE/THISANDFUTURE",
        "THISANDPRIOR/THISANDPRIOR",
        "20270101T000000/20270101T000000",
        "20270102T000000/20270101T000000",
        "20270101 000000/THISANDFUTURE",
        "20270101T240001/THISANDFUTURE",
        "20270101T006000/THISANDFUTURE",
        "20270101T000060/THISANDFUTURE",
        "-0270101T000000/THISANDFUTURE",
    };
    struct span span;
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        assert_non_null(calendar_parse_period(texts[i], strlen(texts[i]), &span));
        assert_non_null(calendar_parse_hours(texts[i], strlen(texts[i]), &span));
    }
    const char *no_leap_year = "20270229T000000/THISANDFUTURE";
    assert_non_null(calendar_parse_period(no_leap_year, strlen(no_leap_year), &span));
    assert_null(calendar_parse_hours(no_leap_year, strlen(no_leap_year), &span));
}

TEST(only_names_in_the_database_are_zones)
{
    static const char *const names[] = {
        "Mars/Olympus", "Europe", "+01:00", "CET-1", "/usr/share/zoneinfo/UTC", "Europe/../UTC", "",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        assert_null(calendar_zone(names[i]));
}

TEST(a_period_is_read_in_its_zone)
{
    struct span span = period_in("Europe/Paris", "20270101T090000/20270701T240000");
    assert_int_equal(span.first, utc("20270101T080000"));
    assert_int_equal(span.last, utc("20270701T220000"));

    /* It starts in the hour that is skipped, and ends in the one that is repeated. */
    span = period_in("Europe/Paris", "20270328T023000/20271031T023000");
    assert_int_equal(span.first, utc("20270328T010000"));
    assert_int_equal(span.last, utc("20271031T003000"));
}

TEST(a_period_is_cut_to_what_the_kernel_can_tell)
{
    static const char *const texts[] = {"", "THISANDPRIOR/THISANDFUTURE",
                                        "00010101T000000/99991231T240000"};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        struct span span = period_in("Pacific/Auckland", texts[i]);
        assert_memory_equal(&span, &SPAN_FOREVER, sizeof span);
    }
    struct span span = period_in("UTC", "THISANDPRIOR/19600101T000000");
    assert_true(span.first > span.last);
}

TEST(hours_follow_the_clocks)
{
    g_autoptr(GTimeZone) zone = calendar_zone("Europe/Paris");
    struct schedule office = daily(zone, "00000000T090000/00000000T170000");
    assert_spans(&office, "20270327T000000", 2, "0327T080000-0327T160000 0328T070000-0328T150000");

    struct schedule small = daily(zone, "00000000T021500/00000000T024500");
    assert_spans(&small, "20270328T000000", 1, "");
    assert_spans(&small, "20271031T000000", 1, "1031T001500-1031T004500 1031T011500-1031T014500");
}

TEST(hours_wrap_midnight_and_days_are_those_of_the_moment)
{
    g_autoptr(GTimeZone) zone = calendar_zone("UTC");
    struct schedule night = daily(zone, "00000000T220000/00000001T060000");
    assert_spans(&night, "20270101T120000", 1, "0101T220000-0102T060000");
    night.weekdays = 1 << 5;
    assert_spans(&night, "20261230T000000", 7, "0101T000000-0101T060000 0101T220000-0101T235959");

    struct schedule round = daily(zone, "20270101T080000/20270102T080000");
    assert_false(schedule_recurs(&round));
    assert_true(schedule_recurs(&night));
}

TEST(days_count_from_either_end_of_the_month)
{
    g_autoptr(GTimeZone) zone = calendar_zone("UTC");
    struct schedule schedule = daily(zone, "");
    schedule.days = 1U << 30;
    assert_spans(&schedule, "20270201T000000", 89, "0331T000000-0331T235959");
    schedule.days = schedule.days_from_end = 1;
    assert_spans(&schedule, "20280210T000000", 30, "0229T000000-0301T235959");
    schedule.months = 1 << 1;
    assert_spans(&schedule, "20270210T000000", 30, "0228T000000-0228T235959");
}

static bool plainly_holds(const struct schedule *schedule, int64_t instant)
{
    g_autoptr(GDateTime) universal = g_date_time_new_from_unix_utc(instant);
    g_autoptr(GDateTime) time = g_date_time_to_timezone(universal, schedule->zone);
    int month = g_date_time_get_month(time);
    int day = g_date_time_get_day_of_month(time);
    int length = g_date_get_days_in_month(month, g_date_time_get_year(time));
    int second = g_date_time_get_hour(time) * 3600 + g_date_time_get_minute(time) * 60 +
                 g_date_time_get_second(time);
    int ends_passed = (second >= schedule->hours.first) + (second <= schedule->hours.last);
    return ends_passed >= (schedule->hours.first <= schedule->hours.last ? 2 : 1) &&
           schedule->months & 1U << (month - 1) &&
           schedule->weekdays & 1U << g_date_time_get_day_of_week(time) % 7 &&
           (schedule->days & 1U << (day - 1) || schedule->days_from_end & 1U << (length - day));
}

TEST(random_schedules_agree_with_the_clock)
{
    static const char *const names[] = {"Europe/Dublin", "America/Santiago", "Australia/Lord_Howe",
                                        "Asia/Kathmandu", "Africa/Casablanca"};
    g_autoptr(GRand) random = g_rand_new_with_seed(4807);
    struct span year = {utc("20280101T000000"), utc("20281231T235959")};
    for (size_t round = 0; round < 2 * G_N_ELEMENTS(names); round++) {
        g_autoptr(GTimeZone) zone = calendar_zone(names[round % G_N_ELEMENTS(names)]);
        struct schedule schedule = {zone};
        schedule.hours.first = g_rand_int_range(random, 0, SECONDS_PER_DAY);
        schedule.hours.last = g_rand_int_range(random, 0, SECONDS_PER_DAY);
        uint32_t *masks[] = {&schedule.months, &schedule.days, &schedule.days_from_end,
                             &schedule.weekdays};
        for (size_t i = 0; i < G_N_ELEMENTS(masks); i++)
            *masks[i] = round % 2 ? g_rand_int(random) : ANY;

        g_autoptr(GArray) spans = schedule_spans(&schedule, year);
        int64_t now = year.first;
        for (size_t i = 0; i < spans->len; i++) {
            struct span span = g_array_index(spans, struct span, i);
            assert_true(plainly_holds(&schedule, span.first));
            assert_true(plainly_holds(&schedule, span.last));
            assert_true(span.first == year.first || !plainly_holds(&schedule, span.first - 1));
            assert_true(span.last == year.last || !plainly_holds(&schedule, span.last + 1));
            for (; now <= span.last; now += 3001)
                assert_int_equal(plainly_holds(&schedule, now), now >= span.first);
        }
        for (; now <= year.last; now += 3001)
            assert_false(plainly_holds(&schedule, now));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(malformed_periods_are_refused),
        cmocka_unit_test(only_names_in_the_database_are_zones),
        cmocka_unit_test(a_period_is_read_in_its_zone),
        cmocka_unit_test(a_period_is_cut_to_what_the_kernel_can_tell),
        cmocka_unit_test(hours_follow_the_clocks),
        cmocka_unit_test(hours_wrap_midnight_and_days_are_those_of_the_moment),
        cmocka_unit_test(days_count_from_either_end_of_the_month),
        cmocka_unit_test(random_schedules_agree_with_the_clock),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
