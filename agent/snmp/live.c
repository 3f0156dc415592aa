#include "snmp/live.h"

#include "daemon/recovery.h"
#include "ipsec/monitor.h"
#include "mib.h"
#include "plan/exempt.h"
#include "setup/keys_file.h"
#include "snmp/capabilities.h"
#include "snmp/live_tables.h"

#include <string.h>

/* A reading serves for this many times as long as it took. So a small table is always fresh, and a
 * walk of a large one spends a bounded share of its time on readings. */
enum { REUSE_FACTOR = 10, TEXT_MAX = 255 };

struct live {
    struct agent *agent;
    struct store *rows;
    gint64 rows_expire[MIB_TABLE_COUNT];
    gint64 counters_expire;
    uint64_t counted_commits; /* a later one may have retired a chain, which would count twice */
    char *text;
};

struct live *live_new(struct agent *agent)
{
    struct live *live = g_new0(struct live, 1);
    live->agent = agent;
    live->rows = store_new(&no_catalog);
    return live;
}

void live_free(struct live *live)
{
    store_free(live->rows);
    g_free(live->text);
    g_free(live);
}

void live_invalidate(struct live *live)
{
    memset(live->rows_expire, 0, sizeof live->rows_expire);
    live->counters_expire = 0;
}

static gint64 expiry(gint64 started)
{
    gint64 now = g_get_monotonic_time();
    return now + (now - started) * REUSE_FACTOR;
}

struct store *live_rows(struct live *live, const struct table *table)
{
    if (store_rules(live->agent->store, table))
        return live->agent->store;
    if (defences_report_in(live->agent->enforcer.defences, table))
        return defences_findings(live->agent->enforcer.defences);
    const struct live_table *source = live_tables;
    while (source->table && source->table != table)
        source++;
    if (source->table == NULL)
        return NULL;

    gint64 now = g_get_monotonic_time();
    if (now >= live->rows_expire[table->id]) {
        store_clear(live->rows, table);
        source->fill(live->agent, live->rows);
        live->rows_expire[table->id] = expiry(now);
    }
    return live->rows;
}

static struct counter counter(struct live *live, const char *name)
{
    struct netfilter *netfilter = live->agent->enforcer.netfilter;
    gint64 now = g_get_monotonic_time();
    if (now >= live->counters_expire || live->counted_commits != netfilter_commits(netfilter)) {
        netfilter_read_counters(netfilter);
        live->counters_expire = expiry(now);
        live->counted_commits = netfilter_commits(netfilter);
    }
    return netfilter_counter(netfilter, name);
}

static struct value packets(struct live *live, const char *name)
{
    return value_number((int64_t)counter(live, name).packets);
}

/* As an SnmpAdminString, cut short if need be. */
static struct value text(struct live *live, const char *words)
{
    const char *end = words ? words : "";
    g_utf8_validate_len(end, MIN(strlen(end), TEXT_MAX), &end);
    g_free(live->text);
    live->text = words ? g_strndup(words, (size_t)(end - words)) : g_strdup("");
    return value_text(live->text);
}

static struct value present_fault(struct live *live)
{
    const struct enforcer *enforcer = &live->agent->enforcer;
    if (enforcer->failure)
        return text(live, enforcer->failure);
    g_autofree char *closure = recovery_fault(live->agent);
    if (closure)
        return text(live, closure);
    if (enforcer->plan->faults->len == 0)
        return text(live, defences_failure(enforcer->defences));
    g_autofree char *words = fault_describe(enforcer->plan->faults->pdata[0]);
    return text(live, words);
}

static struct value lowest_free_classifier(struct store *store)
{
    struct key key = {1, {1}};
    while (store_get(store, &diffServMultiFieldClfrTable, &key))
        key.ids[0]++;
    return value_number(key.ids[0]);
}

static bool is_on(const char *sysctl)
{
    g_autofree char *setting = NULL;
    return g_file_get_contents(sysctl, &setting, NULL, NULL) && setting[0] != '0';
}

static struct value forwarding(void)
{
    bool ipv4 = is_on("/proc/sys/net/ipv4/ip_forward");
    if (is_on("/proc/sys/net/ipv6/conf/all/forwarding"))
        return value_number(ipv4 ? palisadeForwarding_both : palisadeForwarding_ipv6);
    return value_number(ipv4 ? palisadeForwarding_ipv4 : palisadeForwarding_none);
}

static struct value scalar(struct live *live, const struct row *row, const struct column *column)
{
    const struct agent *agent = live->agent;
    const struct ledger *ledger = &agent->ledger;
    if (column == &palisadeVersion)
        return value_text(PALISADE_VERSION);
    if (column == &palisadeBackend)
        return value_number(netfilter_backend(agent->enforcer.netfilter));
    if (column == &palisadeLastError)
        return text(live, agent->last_error);
    if (column == &palisadeChangeSerial)
        return value_number(ledger->standing.stamp.serial);
    if (column == &palisadeChangeTag)
        return value_bytes(ledger->standing.stamp.tag, ledger->standing.stamp.tag_size);
    if (column == &palisadeConfirmTimeout)
        return value_number(ledger->standing.countdown.seconds);
    if (column == &palisadeConfirmRemaining)
        return value_number(countdown_remaining(&ledger->standing.countdown));
    if (column == &palisadeConfirmState)
        return value_number(ledger->standing.countdown.state);
    if (column == &palisadeSetupKeys)
        return value_number(setup_keys_present(agent->options->snmpd_state)
                                ? palisadeSetupKeys_present
                                : palisadeSetupKeys_absent);
    if (column == &palisadeDigest)
        return value_bytes(ledger->digest.sum, sizeof ledger->digest.sum);
    if (column == &palisadeIkeDaemon)
        return value_number(ipsec_daemon_connected(agent->enforcer.ipsec)
                                ? palisadeIkeDaemon_connected
                                : palisadeIkeDaemon_absent);
    if (column == &palisadeMarkMask)
        return value_number(agent->options->marks.all);
    if (column == &palisadeManagersRestricted)
        return value_truth(agent->options->managers->len != 0);
    if (column == &palisadeClock)
        return value_number((uint32_t)(g_get_real_time() / G_USEC_PER_SEC));
    if (column == &palisadeForwarding)
        return forwarding();
    if (column == &palisadeFault)
        return present_fault(live);
    if (column == &palisadeRepairs)
        return value_number(agent->repairs + defences_repairs(agent->enforcer.defences));
    if (column == &palisadeNotificationsSuppressed)
        return value_number(agent->notifier.suppressed);
    if (column == &palisadeIpsecRepairs)
        return value_number(ipsec_repairs(agent->enforcer.ipsec)->count);
    if (column == &palisadeIpsecLastRepair)
        return text(live, ipsec_repairs(agent->enforcer.ipsec)->latest);
    if (column == &palisadeDefaultDrops)
        return packets(live, COUNTER_DEFAULT);
    if (column == &palisadeUntrackedDrops)
        return packets(live, COUNTER_UNTRACKED);
    if (column == &palisadeUnprotectedDrops)
        return packets(live, COUNTER_UNPROTECTED);
    if (column == &diffServMultiFieldClfrNextFree)
        return lowest_free_classifier(agent->store);
    if (plugin_for(column)) /* a static filter or action */
        return value_number(1);
    return row_value(row, column);
}

struct value live_value(struct live *live, const struct row *row, const struct column *column)
{
    const struct table_rules *rules = store_rules(live->agent->store, column->table);
    if (column->table == &mib_scalars)
        return scalar(live, row, column);
    struct value shown;
    if (rules && rules->show && rules->show(live->agent->store, row, column, &shown))
        return shown;
    if (defences_show(live->agent->enforcer.defences, row, column, &shown))
        return shown;
    if (rules && column == rules->secret && row_value(row, column).present)
        return value_text("");
    if (column == &palisadeCapabilityAvailable)
        return value_truth(capability_available(live->agent, row));
    if (column == &palisadeRulePackets)
        return packets(live, row_index_name(row, &spdRuleDefName).text);
    if (column == &palisadeExemptionPackets) {
        g_autofree char *name =
            g_strconcat(EXEMPTION_COUNTER, row_text(row, &palisadeExemptionDescription), NULL);
        return packets(live, name);
    }
    if (column == &palisadeRuleOctets)
        return value_number(
            (int64_t)counter(live, row_index_name(row, &spdRuleDefName).text).octets);

    struct value value = row_value(row, column);
    if (column->access == ACCESS_READ && column->syntax == SYNTAX_TEXT)
        return text(live, value.data);
    if (column->access == ACCESS_READ) /* such as the size of a secret, which must read as 0 */
        value.present = true;
    else if (!column_allows(column,
                            column_holds_bytes(column) ? (int64_t)value.size : value.number))
        value.present = false; /* left out, where the syntax has no "none" */
    return value;
}
