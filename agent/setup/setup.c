#include "setup/setup.h"

#include "base/error.h"
#include "setup/charon_check.h"
#include "setup/keys_file.h"
#include "setup/user.h"

#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define PACKAGED_UNIT "/lib/systemd/system/palisade-agent.service"

/* With the default of one second and five retries, a large change would be cut off or repeated. */
#define AGENTX_SETTINGS "master agentx\nagentXTimeout 30\nagentXRetries 0\n"

static const struct {
    const char *oid;
    bool writable;
} subtrees[] = {
    {".1.3.6.1.2.1.97.1.2", true},         /* diffServClassifier */
    {".1.3.6.1.2.1.153", true},            /* spdMIB, with both action modules */
    {".1.3.6.1.4.1.8072.9999.4807", true}, /* palisadeMIB */
    {".1.3.6.1.6.3.15.1.2.2.1.7", true},   /* usmUserOwnAuthKeyChange */
    {".1.3.6.1.6.3.15.1.2.2.1.10", true},  /* usmUserOwnPrivKeyChange */
    {".1.3.6.1.4.1.2021.100.13", true},    /* versionSavePersistentData, for the changed keys */
    {".1.3.6.1.2.1.1", false},             /* system, for sysUpTime */
    {".1.3.6.1.2.1.2", false},             /* interfaces, for the ifIndex of a binding */
    {".1.3.6.1.2.1.31.1.1.1.1", false},    /* ifName, likewise */
};

struct setup {
    const struct setup_options *options;
    struct snmpd_conf conf;
    struct conf_file *keys;
    struct passphrases passphrases;
    struct endpoint endpoint;
    bool changed;
};

static bool check_user_is_free(const struct setup *setup, const GPtrArray *lines, GError **error)
{
    static const char *const tokens[] = {"createUser", "rouser", "rwuser", "authuser", "group"};
    const char *user = setup->options->user;
    for (size_t i = 0; i < lines->len; i++) {
        const struct conf_line *line = lines->pdata[i];
        for (size_t j = 0; j < G_N_ELEMENTS(tokens); j++)
            if (conf_line_is(line, tokens[j]) &&
                g_strv_contains((const char *const *)line->words, user))
                return fail(error,
                            "%s:%zu: this %s line already names \"%s\". Remove it, or "
                            "choose another --user.",
                            line->path, line->number, tokens[j], user);
    }
    return true;
}

static bool draft_keys(struct setup *setup, GError **error)
{
    bool exists = keys_file_knows(setup->keys, setup->options->user);
    if (!passphrases_obtain(&setup->passphrases, exists, error))
        return false;
    if (setup->passphrases.auth == NULL)
        return true;
    g_free(setup->keys->block);
    g_autoptr(GByteArray) engine = saved_engine_id(setup->options->snmpd_state);
    setup->keys->block = user_directives(setup->options->user, &setup->passphrases, engine, error);
    return setup->keys->block != NULL;
}

static void add_access(GString *block, const char *user)
{
    for (size_t i = 0; i < G_N_ELEMENTS(subtrees); i++)
        g_string_append_printf(block, "view palisadeRead included %s\n", subtrees[i].oid);
    for (size_t i = 0; i < G_N_ELEMENTS(subtrees); i++)
        if (subtrees[i].writable)
            g_string_append_printf(block, "view palisadeWrite included %s\n", subtrees[i].oid);
    g_string_append_printf(block,
                           "group palisadeManagers usm %s\n"
                           "access palisadeManagers \"\" usm priv exact palisadeRead "
                           "palisadeWrite none\n",
                           user);
}

/* Unless another is given, the sink of the former block stays. */
static void add_trap_sink(GString *block, const struct setup_options *options, const char *former)
{
    g_autofree char *sink = NULL;
    if (options->trap_sink.address.size != 0) {
        sink = endpoint_transport(&options->trap_sink);
    } else if (former) {
        g_auto(GStrv) parts = g_regex_split_simple("^trapsess .* (\\S+)$", former,
                                                   G_REGEX_MULTILINE | G_REGEX_RAW, 0);
        sink = g_strv_length(parts) > 1 ? g_strdup(parts[1]) : NULL;
    }
    if (sink)
        g_string_append_printf(block, "trapsess -v 3 -u %s -l authPriv -a SHA-256 -x AES %s\n",
                               options->user, sink);
}

static void draft_settings(struct setup *setup)
{
    struct conf_file *file = setup->conf.files->pdata[0];
    GString *block = g_string_new(AGENTX_SETTINGS);
    add_access(block, setup->options->user);
    add_trap_sink(block, setup->options, file->block);
    setup->endpoint = listening_open(&setup->conf, &setup->options->address, block);
    g_free(file->block);
    file->block = g_string_free(block, FALSE);
}

static bool save(struct setup *setup, const struct conf_file *file, GError **error)
{
    if (!conf_file_changed(file))
        return true;
    if (!conf_file_write(file, error))
        return false;
    printf("Wrote %s.\n", file->path);
    setup->changed = true;
    return true;
}

/* The keys go last, so that made-up passphrases are never in force without having been shown. */
static bool save_all(struct setup *setup, GError **error)
{
    for (size_t i = setup->conf.files->len; i-- > 0;)
        if (!save(setup, setup->conf.files->pdata[i], error))
            return false;
    return save(setup, setup->keys, error);
}

/* The source of the default route. Connecting a UDP socket sends nothing. */
static struct address outward_address(const struct address *family)
{
    struct sockaddr_in ipv4 = {AF_INET, g_htons(SNMP_PORT), {g_htonl(0xc6336401)}}; /* RFC 5737 */
    struct sockaddr_in6 ipv6 = {.sin6_family = AF_INET6,
                                .sin6_port = g_htons(SNMP_PORT),
                                .sin6_addr.s6_addr = {0x20, 0x01, 0x0d, 0xb8, 0xff, 0xff}};
    bool short_form = family->size == sizeof ipv4.sin_addr;
    struct sockaddr *name = short_form ? (struct sockaddr *)&ipv4 : (struct sockaddr *)&ipv6;
    socklen_t size = short_form ? sizeof ipv4 : sizeof ipv6;

    int fd = socket(address_af(family), SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return (struct address){0};
    bool routed = connect(fd, name, size) == 0 && getsockname(fd, name, &size) == 0;
    close(fd);
    return address_from_bytes(short_form ? (void *)&ipv4.sin_addr : (void *)&ipv6.sin6_addr,
                              routed ? family->size : 0);
}

static void print_word(const char *before, const char *word)
{
    g_autofree char *quoted = g_shell_quote(word);
    bool plain = g_regex_match_simple("^[\\w./:-]+\\z", word, G_REGEX_RAW, 0);
    printf("%s%s", before, plain ? word : quoted);
}

static void print_enrolment(const struct setup *setup)
{
    struct address address = setup->endpoint.address;
    if (address_is_wildcard(&address))
        address = outward_address(&address);
    g_autoptr(GString) target =
        g_string_new(address.size ? address_format(&address).text : g_get_host_name());
    if (setup->endpoint.port != SNMP_PORT && address_af(&address) == AF_INET6)
        g_string_append_c(g_string_prepend_c(target, '['), ']');
    if (setup->endpoint.port != SNMP_PORT)
        g_string_append_printf(target, ":%u", setup->endpoint.port);
    g_autofree char *host = g_strndup(g_get_host_name(), strcspn(g_get_host_name(), "."));

    puts("\nThen, on the policy server:\n");
    if (setup->passphrases.generated)
        printf("  export PALISADE_AUTH_PASS=%s PALISADE_PRIV_PASS=%s\n", setup->passphrases.auth,
               setup->passphrases.priv);
    print_word("  palisade gateway add ", setup->options->name ? setup->options->name : host);
    print_word(" ", target->str);
    printf(" --user %s\n", setup->options->user);
    if (setup->passphrases.generated)
        puts("\nThe passphrases are stored nowhere, and will not be shown again.");
}

static void print_agent_option(bool packaged, const char *name, const char *value)
{
    if (packaged) {
        printf("\n  %s = %s", name, value);
    } else {
        printf(" --%s", name);
        print_word(" ", value);
    }
}

static void print_next_steps(const struct setup *setup, const char *vici)
{
    const struct conf_line *agentx = snmpd_conf_last(&setup->conf, "agentXSocket");
    bool own_state = strcmp(setup->options->snmpd_state, DEFAULT_SNMPD_STATE) != 0;
    bool packaged = g_file_test(PACKAGED_UNIT, G_FILE_TEST_EXISTS);
    puts(setup->changed ? "\nRestart snmpd, and charon if you change its settings:\n\n"
                          "  systemctl restart snmpd"
                        : "snmpd's files are already right.");
    if (!packaged)
        printf("\nStart the agent:\n\n  palisade-agent");
    else if (agentx || vici || own_state)
        printf("\nPut this in /etc/palisade-agent.conf, and restart palisade-agent.service:\n");
    else
        printf("\nThe agent runs as palisade-agent.service.");
    if (agentx)
        print_agent_option(packaged, "agentx", agentx->words[1]);
    if (vici)
        print_agent_option(packaged, "vici", vici);
    if (own_state)
        print_agent_option(packaged, "snmpd-state", setup->options->snmpd_state);
    putchar('\n');
    print_enrolment(setup);
}

static bool prepare_snmpd(struct setup *setup, GError **error)
{
    if (!snmpd_conf_read(&setup->conf, setup->options->snmpd_conf, error))
        return false;
    setup->keys = keys_file_read(setup->options->snmpd_state, error);
    if (setup->keys == NULL || !check_user_is_free(setup, setup->conf.directives, error) ||
        !check_user_is_free(setup, setup->keys->lines, error) || !draft_keys(setup, error))
        return false;
    draft_settings(setup);
    return save_all(setup, error);
}

bool setup_run(const struct setup_options *options, GError **error)
{
    struct setup setup = {.options = options};
    setvbuf(stdout, NULL, _IOLBF, 0); /* to stay in order with the warnings */
    bool prepared = prepare_snmpd(&setup, error);
    if (prepared) {
        g_autofree char *vici = charon_check(options->strongswan_conf);
        print_next_steps(&setup, vici);
    }
    passphrases_clear(&setup.passphrases);
    conf_file_free(setup.keys);
    snmpd_conf_clear(&setup.conf);
    return prepared;
}
