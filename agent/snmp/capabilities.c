#include "snmp/capabilities.h"

#include "credentials.h"
#include "ipsec/probe.h"
#include "mib.h"
#include "plan/groups.h"
#include "plugin.h"
#include "snmp/live_tables.h"
#include "store/links.h"
#include "store/transaction.h"

enum { IPCOMP_DEFLATE = 2 };

struct named {
    const char *name;
    uint32_t number;
};

static const struct named limits[] = {
    {"rowsPerTable", MAX_ROWS_PER_TABLE},     {"nesting", MAX_NESTING},
    {"membersPerBinding", MAX_MEMBERS},       {"filtersPerRule", MAX_FILTER_WEIGHT},
    {"filtersPerBinding", MAX_POLICY_WEIGHT}, {"credentialOctets", CREDENTIAL_OCTETS_MAX},
};

static const struct named backends[] = {
    {"iptables", palisadeBackend_iptables},
    {"nftables", palisadeBackend_nftables},
};

static const struct named protocols[] = {
    {"esp", IPPROTO_ESP},
    {"ah", IPPROTO_AH},
    {"ipcomp", IPPROTO_COMP},
};

static void add(struct store *into, uint32_t kind, const char *name, uint32_t number)
{
    struct key key = {1, {kind}};
    key_add_name(&key, name);
    add_row(into, &key, (struct cell[]){{&palisadeCapabilityNumber, value_number(number)}, {0}});
}

static void add_all(struct store *into, uint32_t kind, const struct named *list, size_t count)
{
    for (size_t i = 0; i < count; i++)
        add(into, kind, list[i].name, list[i].number);
}

static void add_algorithms(struct store *into)
{
    for (uint32_t number = 0; number <= UINT8_MAX; number++) {
        const struct cipher *cipher = cipher_for_esp(number);
        const struct hash *hash = hash_for_esp(number);
        if (cipher) {
            g_autofree char *name = algorithms_keywords(cipher, cipher->key_bits, NULL);
            add(into, palisadeCapabilityKind_cipher, name, number);
        }
        if (hash)
            add(into, palisadeCapabilityKind_integrity, hash->keyword, number);
    }
    add(into, palisadeCapabilityKind_compression, COMPRESSION, IPCOMP_DEFLATE);
}

void capabilities_fill(struct agent *agent, struct store *into)
{
    for (const struct plugin *const *each = plugins; *each; each++) {
        const struct plugin *plugin = *each;
        if (plugin->table || plugin->scalar)
            add(into,
                plugin->filter ? palisadeCapabilityKind_filter : palisadeCapabilityKind_action,
                plugin->table ? plugin->table->name : plugin->scalar->name, 0);
    }
    add_all(into, palisadeCapabilityKind_backend, backends, G_N_ELEMENTS(backends));
    add_all(into, palisadeCapabilityKind_protocol, protocols, G_N_ELEMENTS(protocols));
    add_algorithms(into);
    add(into, palisadeCapabilityKind_ikeDaemon, "charon", 0);
    add_all(into, palisadeCapabilityKind_limit, limits, G_N_ELEMENTS(limits));
    add(into, palisadeCapabilityKind_limit, "tunnels", agent->options->marks.max_tunnel);
}

bool capability_available(const struct agent *agent, const struct row *row)
{
    uint32_t number = (uint32_t)row_number(row, &palisadeCapabilityNumber);
    switch (row_index_number(row, &palisadeCapabilityKind)) {
    case palisadeCapabilityKind_backend:
        return number == netfilter_backend(agent->enforcer.netfilter);
    case palisadeCapabilityKind_protocol:
        return probe_protocol((uint8_t)number);
    case palisadeCapabilityKind_cipher:
        return probe_cipher(cipher_for_esp(number));
    case palisadeCapabilityKind_integrity:
        return probe_integrity(hash_for_esp(number));
    case palisadeCapabilityKind_compression:
        return probe_protocol(IPPROTO_COMP);
    case palisadeCapabilityKind_ikeDaemon:
        return ipsec_daemon_connected(agent->enforcer.ipsec);
    default:
        return true;
    }
}
