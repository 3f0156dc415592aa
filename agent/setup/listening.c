#include "setup/listening.h"

#include <string.h>

/* The directives that grant access by a community, and which of their words is the source. */
static const struct {
    const char *token;
    size_t source;
    const char *loopback;
} communities[] = {
    {"rocommunity", 2, "127.0.0.0/8"},   {"rocommunity6", 2, "::1"},
    {"rwcommunity", 2, "127.0.0.0/8"},   {"rwcommunity6", 2, "::1"},
    {"com2sec", 2, "127.0.0.0/8"},       {"com2sec6", 2, "::1"},
    {"authcommunity", 3, "127.0.0.0/8"},
};

static const struct address wildcards[FAMILY_COUNT] = {{.size = 4}, {.size = 16}};

bool address_is_wildcard(const struct address *address)
{
    return address_equal(address, &wildcards[FAMILY_IPV4]) ||
           address_equal(address, &wildcards[FAMILY_IPV6]);
}

static bool is_loopback(const struct address *address)
{
    return (address->size == 4 && address->bytes[0] == IN_LOOPBACKNET) ||
           (address->size == 16 && memcmp(address->bytes, &in6addr_loopback, 16) == 0);
}

static bool read_port(const char *text, unsigned *port)
{
    guint64 number = 0;
    if (!g_ascii_string_to_unsigned(text, 10, 1, UINT16_MAX, &number, NULL))
        return false;
    *port = (unsigned)number;
    return true;
}

/* Cuts the port off `text`, and returns the host in it; or NULL if the port is none. */
static const char *split_host(char *text, unsigned *port)
{
    char *colon = strrchr(text, ':');
    if (colon && colon != text && (colon[-1] == ']' || colon == strchr(text, ':'))) {
        *colon = '\0';
        if (!read_port(colon + 1, port))
            return NULL;
    }
    if (*text != '[' || !g_str_has_suffix(text, "]"))
        return text;
    text[strlen(text) - 1] = '\0';
    return text + 1;
}

static bool read_address(const char *text, struct address *address)
{
    struct prefix prefix;
    if (text == NULL || strchr(text, '/') || !prefix_parse(text, &prefix))
        return false;
    *address = prefix.address;
    return true;
}

bool endpoint_parse(const char *text, struct endpoint *endpoint)
{
    g_autofree char *copy = g_strdup(text);
    return read_address(split_host(copy, &endpoint->port), &endpoint->address);
}

char *endpoint_transport(const struct endpoint *endpoint)
{
    bool ipv6 = endpoint->address.size == 16;
    if (address_is_wildcard(&endpoint->address))
        return g_strdup_printf(ipv6 ? "udp6:%u" : "udp:%u", endpoint->port);
    return g_strdup_printf(ipv6 ? "udp6:[%s]:%u" : "udp:%s:%u",
                           address_format(&endpoint->address).text, endpoint->port);
}

/* One element of an agentaddress. False unless it is UDP. */
static bool read_transport(const char *text, struct endpoint *endpoint)
{
    g_auto(GStrv) parts = g_regex_split_simple(
        "^(udp|udp6|udpv6|udpipv6|tcp\\w*|unix|d?tls\\w*|ssh|alias):", text, G_REGEX_CASELESS, 0);
    bool named = g_strv_length(parts) == 3;
    if (*text == '\0' || *text == '/' || (named && g_ascii_strncasecmp(parts[1], "udp", 3) != 0))
        return false;
    bool ipv6 = named && g_str_has_suffix(parts[1], "6");
    char *rest = parts[named ? 2 : 0];

    *endpoint = (struct endpoint){wildcards[ipv6 ? FAMILY_IPV6 : FAMILY_IPV4], SNMP_PORT};
    if (read_port(rest + (*rest == ':'), &endpoint->port))
        return true;
    const char *host = split_host(rest, &endpoint->port);
    if (host && (g_str_has_prefix(host, "localhost") || g_str_equal(host, "ip6-localhost")))
        host = ipv6 ? "::1" : "127.0.0.1";
    if (host && *host && !read_address(host, &endpoint->address))
        endpoint->address = (struct address){0};
    return host != NULL;
}

static GArray *read_endpoints(const struct snmpd_conf *conf)
{
    GArray *endpoints = g_array_new(FALSE, FALSE, sizeof(struct endpoint));
    for (size_t i = 0; i < conf->directives->len; i++) {
        const struct conf_line *line = conf->directives->pdata[i];
        g_auto(GStrv) transports =
            g_strsplit(conf_line_is(line, "agentaddress") ? line->words[1] : "", ",", 0);
        struct endpoint endpoint;
        for (size_t j = 0; transports[j]; j++)
            if (read_transport(transports[j], &endpoint))
                g_array_append_val(endpoints, endpoint);
    }
    return endpoints;
}

static bool is_any_source(const char *word)
{
    return word == NULL ||
           g_regex_match_simple("^[\"']?(default|[0-9a-f.:]+/(0|0\\.0\\.0\\.0))[\"']?$", word,
                                G_REGEX_RAW | G_REGEX_CASELESS, 0);
}

/* A community that only loopback could use must not reach further now. */
static void confine_communities(struct snmpd_conf *conf)
{
    for (size_t i = 0; i < conf->directives->len; i++) {
        struct conf_line *line = conf->directives->pdata[i];
        for (size_t j = 0; j < G_N_ELEMENTS(communities); j++) {
            size_t source = communities[j].source + (g_str_equal(line->words[1], "-Cn") ? 2 : 0);
            if (conf_line_is(line, communities[j].token) && g_strv_length(line->words) >= source &&
                is_any_source(line->words[source])) {
                conf_line_set_word(line, source, communities[j].loopback);
                g_message("%s:%zu: this community stays for loopback only", line->path,
                          line->number);
            }
        }
    }
}

/* snmpd cannot listen both at loopback and at every address, so the one must replace the other. */
static void widen(struct conf_line *line, GHashTable *seen)
{
    g_auto(GStrv) transports = g_strsplit(line->words[1], ",", 0);
    g_autoptr(GStrvBuilder) widened = g_strv_builder_new();
    for (size_t i = 0; transports[i]; i++) {
        struct endpoint endpoint;
        if (!read_transport(transports[i], &endpoint)) {
            g_strv_builder_add(widened, transports[i]);
            continue;
        }
        endpoint.address = wildcards[address_family(&endpoint.address)];
        g_autofree char *transport = endpoint_transport(&endpoint);
        if (g_hash_table_add(seen, g_strdup(transport)))
            g_strv_builder_add(widened, transport);
    }
    g_auto(GStrv) list = g_strv_builder_end(widened);
    g_autofree char *joined = g_strjoinv(",", list);
    if (*joined == '\0')
        conf_line_set_word(line, 0, "#");
    else if (!g_str_equal(joined, line->words[1]))
        conf_line_set_word(line, 1, joined);
}

static void widen_all(struct snmpd_conf *conf)
{
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (size_t i = 0; i < conf->directives->len; i++)
        if (conf_line_is(conf->directives->pdata[i], "agentaddress"))
            widen(conf->directives->pdata[i], seen);
}

static bool serves(const struct address *listening, const struct address *wanted)
{
    if (wanted->size == 0)
        return !is_loopback(listening);
    return address_equal(listening, wanted) ||
           (address_is_wildcard(listening) && listening->size == wanted->size);
}

struct endpoint listening_open(struct snmpd_conf *conf, const struct address *wanted,
                               GString *block)
{
    struct conf_line *last = snmpd_conf_last(conf, "agentaddress");
    struct endpoint standard = {wildcards[FAMILY_IPV4], SNMP_PORT};
    g_autoptr(GArray) endpoints = read_endpoints(conf);
    if (last == NULL)
        g_array_append_val(endpoints, standard);

    bool reachable = false;
    for (size_t i = 0; i < endpoints->len; i++) {
        struct endpoint endpoint = g_array_index(endpoints, struct endpoint, i);
        if (serves(&endpoint.address, wanted))
            return (struct endpoint){wanted->size ? *wanted : endpoint.address, endpoint.port};
        reachable = reachable || !is_loopback(&endpoint.address);
    }
    if (!reachable)
        confine_communities(conf);

    if (wanted->size == 0 && endpoints->len != 0) {
        widen_all(conf);
        struct endpoint first = g_array_index(endpoints, struct endpoint, 0);
        return (struct endpoint){wildcards[address_family(&first.address)], first.port};
    }
    struct endpoint added = {wanted->size ? *wanted : standard.address, SNMP_PORT};
    g_autofree char *transport = endpoint_transport(&added);
    g_autofree char *list = g_strconcat(last ? last->words[1] : "udp:161", ",", transport, NULL);
    if (last)
        conf_line_set_word(last, 1, list);
    else
        g_string_append_printf(block, "agentaddress %s\n", list);
    return added;
}
