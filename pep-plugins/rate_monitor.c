/* palisadeRateMonitorTable: finds floods by their imbalance, after MULTOPS (Gil and Poletto, USENIX
 * Security 2001).
 *
 * It counts before the rules, so that dropping a flood does not hide it. Its filters are plain
 * lists of prefixes, and the plan is made again when they change. So the choice of an SA and the
 * verdict always agree about a packet, and a rule costs what any other does. */
#include "base/error.h"
#include "daemon/notifier.h"
#include "kernel/program.h"
#include "kernel/steps.h"
#include "mib.h"
#include "plan/planner.h"
#include "prefix_tree.h"
#include "static_filters.h"
#include "store/cells.h"

#include <errno.h>
#include <sys/mman.h>

extern const struct bytecode prefix_tree_bytecode;

#define STATE(name) palisadeRateTopState_##name
#define COUNTER "counted"

enum { KIBIBYTE = 1024, MOST_LISTED = 256, SHORTEST_SURVEY = 250 * G_TIME_SPAN_MILLISECOND };

static const uint8_t widest_judged[FAMILY_COUNT] = {[FAMILY_IPV4] = 16, [FAMILY_IPV6] = 32};

/* A row of palisadeRateTopTable. */
struct sighting {
    struct prefix prefix;
    struct rates rates;
    uint32_t state;
    gint64 held_until; /* 0 unless it is a flood */
};

struct monitor {
    struct own_table *table;
    struct record *records; /* the kernel's, mapped; NULL while the monitor is off */
    size_t size;
    struct prefix_tree *tree;
    uint32_t ratio;
    gint64 hold, surveyed;

    GArray *floods; /* struct sighting: those that are listed */
    uint32_t floods_begun;
    struct store *findings; /* where they are listed; NULL until the first watch */
};

static void drop_tree(struct monitor *self)
{
    g_clear_pointer(&self->tree, prefix_tree_free);
    if (self->records)
        munmap(g_steal_pointer(&self->records), self->size);
}

static bool plant_tree(struct monitor *self, struct bpf_object *object, const struct row *row,
                       GError **error)
{
    uint32_t nodes = (uint32_t)row_number(row, &palisadeRateMonitorMemory) * KIBIBYTE / NODE_BYTES;
    struct bpf_map *map = bpf_object__find_map_by_name(object, "records");
    bpf_map__set_max_entries(map, nodes * NODE_RECORDS);
    if (!program_load(object, error))
        return false;
    self->size = (size_t)nodes * NODE_BYTES;
    void *shared = mmap(NULL, self->size, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);
    if (shared == MAP_FAILED)
        return fail(error, "cannot map the rate monitor's tree: %s.", g_strerror(errno));
    self->records = shared;
    self->tree =
        prefix_tree_new(shared, nodes, (uint32_t)row_number(row, &palisadeRateMonitorThreshold));
    self->ratio = (uint32_t)row_number(row, &palisadeRateMonitorRatio);
    self->hold = row_number(row, &palisadeRateMonitorHold) * G_TIME_SPAN_SECOND;
    self->surveyed = g_get_monotonic_time();
    return true;
}

static void forget_floods(struct monitor *self)
{
    g_array_set_size(self->floods, 0);
    if (self->findings)
        store_clear(self->findings, &palisadeRateTopTable);
}

/* The filters spare the gateway's addresses, so a flood could hide behind one. The kernel refuses
 * to forward from them only in IPv4. */
static void refuse_own_sources(struct own_table *table)
{
    own_rule(table);
    when_family(table, FAMILY_IPV6);
    when_gateway(table, NFTA_FIB_F_SADDR);
    do_verdict(table, NF_DROP);
}

/* The floods are held while a new tree grows. */
static bool enforce(void *data, struct store *store, GError **error)
{
    struct monitor *self = data;
    const struct row *row = store_first(store, &palisadeRateMonitorTable, NULL);
    drop_tree(self);
    own_table_begin(self->table);
    if (row == NULL) {
        forget_floods(self);
        return own_table_commit(self->table, error);
    }

    struct bpf_object *object = program_open(&prefix_tree_bytecode, error);
    bool done = object && plant_tree(self, object, row, error);
    if (done) {
        own_hook(self->table, "count", NF_INET_FORWARD, BEFORE_RULES);
        own_rule(self->table);
        when_program(self->table, program_fd(object, "count_packet"));
        own_counter(self->table, COUNTER);
        refuse_own_sources(self->table);
        done = own_table_commit(self->table, error);
    }
    bpf_object__close(object);
    return done;
}

static struct sighting judge(const struct monitor *self, const struct busy_prefix *busy)
{
    struct sighting seen = {busy->prefix, busy->rates, STATE(balanced)};
    if (!busy->settled || seen.prefix.length < widest_judged[address_family(&seen.prefix.address)])
        seen.state = STATE(wide);
    else if (seen.rates.sent > seen.rates.received * self->ratio)
        seen.state = STATE(source);
    else if (seen.rates.received > seen.rates.sent * self->ratio)
        seen.state = STATE(victim);
    if (seen.state == STATE(source) || seen.state == STATE(victim))
        seen.held_until = self->surveyed + self->hold;
    return seen;
}

static struct sighting *find(GArray *sightings, const struct prefix *prefix)
{
    for (size_t i = 0; i < sightings->len; i++) {
        struct sighting *each = &g_array_index(sightings, struct sighting, i);
        if (each->prefix.length == prefix->length &&
            address_equal(&each->prefix.address, &prefix->address))
            return each;
    }
    return NULL;
}

static void hold_floods(const struct monitor *self, GArray *sightings)
{
    for (size_t i = 0; i < self->floods->len; i++) {
        struct sighting flood = g_array_index(self->floods, struct sighting, i);
        if (flood.held_until <= self->surveyed)
            continue;
        struct sighting *again = find(sightings, &flood.prefix);
        flood.rates = again ? again->rates : (struct rates){0};
        if (again == NULL)
            g_array_append_val(sightings, flood);
        else if (again->held_until == 0)
            *again = flood;
    }
}

static int gravest_first(const void *left, const void *right)
{
    const struct sighting *a = left;
    const struct sighting *b = right;
    if ((a->held_until != 0) != (b->held_until != 0))
        return a->held_until != 0 ? -1 : 1;
    return (rates_peak(a->rates) < rates_peak(b->rates)) -
           (rates_peak(a->rates) > rates_peak(b->rates));
}

static void keep_gravest(GArray *sightings)
{
    g_array_sort(sightings, gravest_first);
    g_array_set_size(sightings, MIN(sightings->len, MOST_LISTED));
}

static void survey(struct monitor *self, GArray *sightings)
{
    gint64 former = self->surveyed;
    self->surveyed = g_get_monotonic_time();
    g_autoptr(GArray) busy = prefix_tree_survey(self->tree, self->surveyed - former);
    for (size_t i = 0; i < busy->len; i++) {
        struct sighting seen = judge(self, &g_array_index(busy, struct busy_prefix, i));
        g_array_append_val(sightings, seen);
    }
    keep_gravest(sightings);
    hold_floods(self, sightings);
    keep_gravest(sightings);
}

/* Lists it, and with a notifier tells the managers too. */
static void report(const struct sighting *seen, struct store *findings, struct notifier *notifier)
{
    struct key key = {0};
    key_add_name(&key, prefix_format(&seen->prefix).text);
    struct value state = value_number(seen->state);
    struct value sent = value_number((int64_t)MIN(seen->rates.sent, UINT32_MAX));
    struct value received = value_number((int64_t)MIN(seen->rates.received, UINT32_MAX));
    add_row(findings, &key,
            (struct cell[]){{&palisadeRateTopState, state},
                            {&palisadeRateTopSent, sent},
                            {&palisadeRateTopReceived, received},
                            {0}});
    if (notifier && notifier_has_room(notifier, TOPIC_DEFENCES))
        notifier_post(notifier, TOPIC_DEFENCES, &palisadeRateMonitorFlood, &key,
                      (struct value[]){state, sent, received});
    else if (notifier)
        notifier->suppressed++;
}

static bool watch(void *data, struct store *findings, struct notifier *notifier)
{
    struct monitor *self = data;
    self->findings = findings;
    if (self->tree && g_get_monotonic_time() - self->surveyed < SHORTEST_SURVEY)
        return false;
    g_autoptr(GArray) sightings = g_array_new(FALSE, FALSE, sizeof(struct sighting));
    if (self->tree)
        survey(self, sightings);

    g_autoptr(GArray) former = self->floods;
    self->floods = g_array_new(FALSE, FALSE, sizeof(struct sighting));
    uint32_t begun = 0;
    store_clear(findings, &palisadeRateTopTable);
    for (size_t i = 0; i < sightings->len; i++) {
        const struct sighting *seen = &g_array_index(sightings, struct sighting, i);
        const struct sighting *known = find(former, &seen->prefix);
        bool begins = seen->held_until != 0 && (known == NULL || known->state != seen->state);
        report(seen, findings, begins ? notifier : NULL);
        begun += begins;
        if (seen->held_until != 0)
            g_array_append_vals(self->floods, seen, 1);
    }
    self->floods_begun += begun;
    return begun != 0 || self->floods->len != former->len;
}

static uint64_t measure(void *data, const struct row *row G_GNUC_UNUSED,
                        const struct column *column)
{
    struct monitor *self = data;
    if (column == &palisadeRateMonitorPackets)
        return own_table_packets(self->table, COUNTER);
    if (column == &palisadeRateMonitorFloods)
        return self->floods_begun;
    return self->tree ? prefix_tree_nodes(self->tree) * (NODE_BYTES / KIBIBYTE) : 0;
}

static void *open_monitor(const char *name)
{
    struct monitor *self = g_new0(struct monitor, 1);
    self->table = own_table_open(name);
    self->floods = g_array_new(FALSE, FALSE, sizeof(struct sighting));
    return self;
}

static void close_monitor(void *data)
{
    struct monitor *self = data;
    drop_tree(self);
    own_table_close(self->table);
    g_array_unref(self->floods);
    g_free(self);
}

static bool disturbed(void *data)
{
    return own_table_disturbed(((struct monitor *)data)->table);
}

/* Never true of the gateway's own traffic, or a forged flood could lock its administrator out. */
static const struct expr *in_flood(struct planner *planner, enum end end, uint32_t state)
{
    if (store_first(planner->store, &palisadeRateMonitorTable, NULL) == NULL)
        return &expr_false;
    struct store *findings = planner_findings(planner);
    const struct expr *prefixes[MOST_LISTED];
    size_t count = 0;
    store_each (row, findings, &palisadeRateTopTable, NULL) {
        struct prefix prefix;
        if (row_number(row, &palisadeRateTopState) == state &&
            prefix_parse(row_index_name(row, &palisadeRateTopPrefix).text, &prefix))
            prefixes[count++] = expr_prefix(planner->arena, end, &prefix);
    }
    if (count == 0)
        return &expr_false;
    const struct expr *own =
        expr_or(planner->arena, own_address(planner, SOURCE), own_address(planner, DESTINATION));
    return expr_and(planner->arena, expr_join(planner->arena, EXPR_OR, prefixes, count),
                    expr_not(planner->arena, own));
}

static const struct expr *from_source(struct planner *planner, const struct row *row G_GNUC_UNUSED)
{
    return in_flood(planner, SOURCE, STATE(source));
}

static const struct expr *to_victim(struct planner *planner, const struct row *row G_GNUC_UNUSED)
{
    return in_flood(planner, DESTINATION, STATE(victim));
}

static const struct table_rules monitor_rules = {.table = &palisadeRateMonitorTable};

const struct plugin rate_monitor_plugin = {
    .rules = (const struct table_rules *const[]){&monitor_rules, NULL},
    .defence = &(const struct defence){"rate-monitor", open_monitor, close_monitor, enforce,
                                       disturbed, measure, watch, &palisadeRateTopTable},
};
const struct plugin flood_source_plugin = {.scalar = &palisadeRateMonitorSourceFilter,
                                           .filter = from_source};
const struct plugin flood_victim_plugin = {.scalar = &palisadeRateMonitorVictimFilter,
                                           .filter = to_victim};
