#include "daemon/options.h"

#include "base/address.h"
#include "base/error.h"
#include "setup/keys_file.h"

#include <getopt.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>

#define DEFAULT_AGENTX "/var/agentx/master"
#define DEFAULT_STATE_DIR "/var/lib/palisade-agent"
#define DEFAULT_VICI "/var/run/charon.vici"
#define NO_BREAK_SPACE "\xc2\xa0" /* as in a line copied from a web page */
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum setting {
    AGENTX,
    STATE_DIR,
    BACKEND,
    VICI,
    MANAGER,
    SNMP_PORT,
    MARK_MASK,
    HAIRPIN,
    SNMPD_STATE,
    SETTING_COUNT
};
enum { CONFIG = SETTING_COUNT, ONCE, RELEASE, HELP, VERSION };

static const struct option flags[] = {
    {"agentx", required_argument, NULL, AGENTX},
    {"state-dir", required_argument, NULL, STATE_DIR},
    {"backend", required_argument, NULL, BACKEND},
    {"vici", required_argument, NULL, VICI},
    {"manager", required_argument, NULL, MANAGER},
    {"snmp-port", required_argument, NULL, SNMP_PORT},
    {"mark-mask", required_argument, NULL, MARK_MASK},
    {"hairpin", required_argument, NULL, HAIRPIN},
    {"snmpd-state", required_argument, NULL, SNMPD_STATE},
    {"config", required_argument, NULL, CONFIG},
    {"once", no_argument, NULL, ONCE},
    {"release", no_argument, NULL, RELEASE},
    {"help", no_argument, NULL, HELP},
    {"version", no_argument, NULL, VERSION},
    {0},
};

void options_print_help(void)
{
    printf("Usage: palisade-agent [OPTION]...\n"
           "   or: palisade-agent setup [OPTION]...   (prepares snmpd; it has its own --help)\n"
           "Enforces the policy that SNMP sets on this gateway. Stays in the foreground.\n\n"
           "  --agentx SOCKET    snmpd's AgentX socket (" DEFAULT_AGENTX ")\n"
           "  --state-dir DIR    where the policy is kept (" DEFAULT_STATE_DIR ")\n"
           "  --backend NAME     auto, iptables or nftables (auto)\n"
           "  --vici SOCKET      charon's VICI socket (" DEFAULT_VICI ")\n"
           "  --manager CIDR     exempt SNMP with these addresses; repeatable (any address)\n"
           "  --snmp-port PORT   the UDP port to exempt; repeatable (those of snmpd)\n"
           "  --mark-mask MASK   the bits of the packet mark to use (%#x)\n"
           "  --hairpin IFACE    let decrypted packets leave in clear by this interface, though\n"
           "                     they came in by it; repeatable (none)\n"
           "  --snmpd-state DIR  where setup put snmpd's keys (" DEFAULT_SNMPD_STATE ")\n"
           "  --config FILE      read the options above from lines of NAME = VALUE\n"
           "  --once             enforce the stored policy and exit, for early boot\n"
           "  --release          stop enforcing any policy and exit; all traffic then passes\n"
           "  --help, --version\n",
           MARKS_DEFAULT_MASK);
}

static bool set_path(char **path, const char *value, GError **error)
{
    g_free(*path);
    *path = g_strdup(value);
    return *value != '\0' || fail(error, "is empty. Give a path.");
}

static bool add_manager(struct options *options, const char *value, GError **error)
{
    struct prefix prefix;
    if (!prefix_parse(value, &prefix))
        return fail(error, "\"%s\" is no address or prefix. Write it like 192.0.2.0/24.", value);
    g_array_append_val(options->managers, prefix);
    return true;
}

static bool add_port(struct options *options, const char *value, GError **error)
{
    guint64 number = 0;
    if (!g_ascii_string_to_unsigned(value, 10, 1, UINT16_MAX, &number, NULL))
        return fail(error, "\"%s\" is no port. Give a number from 1 to 65535.", value);
    uint16_t port = (uint16_t)number;
    g_array_append_val(options->snmp_ports, port);
    return true;
}

static bool add_hairpin(struct options *options, const char *value, GError **error)
{
    if (*value == '\0' || strlen(value) >= IF_NAMESIZE || strpbrk(value, " \t/"))
        return fail(error, "\"%s\" is no interface's name. Give one, such as eth0.", value);
    g_ptr_array_add(options->hairpins, g_strdup(value));
    return true;
}

static bool set_backend(struct options *options, const char *value, GError **error)
{
    static const char *const names[] = {"auto", "iptables", "nftables"};
    for (options->backend = 0; options->backend < G_N_ELEMENTS(names); options->backend++)
        if (g_ascii_strcasecmp(value, names[options->backend]) == 0)
            return true;
    return fail(error, "there is no \"%s\" back end. Use auto, iptables or nftables.", value);
}

static bool set_mask(struct options *options, const char *value, GError **error)
{
    char *end = NULL;
    guint64 mask = g_ascii_strtoull(value, &end, 0);
    return (*end == '\0' && mask <= UINT32_MAX && marks_divide((uint32_t)mask, &options->marks)) ||
           fail(error, "\"%s\" is not one run of at least 7 bits. Write it like %#x.", value,
                MARKS_DEFAULT_MASK);
}

static bool set(struct options *options, enum setting setting, const char *value, GError **error)
{
    switch (setting) {
    case AGENTX:
        return set_path(&options->agentx, value, error);
    case STATE_DIR:
        return set_path(&options->state_dir, value, error);
    case VICI:
        return set_path(&options->vici, value, error);
    case SNMPD_STATE:
        return set_path(&options->snmpd_state, value, error);
    case MANAGER:
        return add_manager(options, value, error);
    case SNMP_PORT:
        return add_port(options, value, error);
    case MARK_MASK:
        return set_mask(options, value, error);
    case HAIRPIN:
        return add_hairpin(options, value, error);
    default:
        return set_backend(options, value, error);
    }
}

/* What follows the "=": without a comment, and without quotes if it has them. */
static const char *read_value(char *text)
{
    char *value = g_strchug(text);
    char *closing = *value == '"' || *value == '\'' ? strchr(value + 1, *value) : NULL;
    for (char *at = closing ? closing : value; *at != '\0'; at++) {
        if (*at == '#' && (at == value || g_ascii_isspace(at[-1]))) {
            *at = '\0';
            break;
        }
    }
    g_strchomp(value);
    if (closing == NULL || closing[1] != '\0')
        return value;
    *closing = '\0';
    return value + 1;
}

static bool read_line(struct options *options, char *line, GError **error)
{
    g_strstrip(line);
    if (*line == '\0' || *line == '#')
        return true;
    g_auto(GStrv) parts = g_strsplit(line, "=", 2);
    if (parts[1] == NULL)
        return fail(error, "there is no \"=\". Write NAME = VALUE.");
    const char *name = g_strstrip(parts[0]);
    const char *value = read_value(parts[1]);
    if (g_ascii_strcasecmp(name, "version") == 0)
        return strcmp(value, "1") == 0 ||
               fail(error, "this agent reads version 1 of the file. Run a newer agent.");

    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        if (g_ascii_strcasecmp(name, flags[setting].name) == 0) {
            bool done = set(options, setting, value, error);
            g_prefix_error(error, "%s: ", name);
            return done;
        }
    }
    return fail(error, "there is no option \"%s\". See palisade-agent --help.", name);
}

static bool read_file(struct options *options, const char *path, GError **error)
{
    g_autofree char *text = NULL;
    size_t size = 0;
    if (!g_file_get_contents(path, &text, &size, error))
        return false;
    if (strlen(text) != size)
        return fail(error, "%s: this is not plain text. Save it as UTF-8.", path);

    g_autoptr(GString) plain = g_string_new(text);
    g_string_replace(plain, BYTE_ORDER_MARK, "", 0);
    g_string_replace(plain, NO_BREAK_SPACE, " ", 0);
    g_auto(GStrv) lines = g_regex_split_simple("\r\n|\r|\n", plain->str, G_REGEX_RAW, 0);
    for (size_t i = 0; lines[i]; i++) {
        if (!read_line(options, lines[i], error)) {
            g_prefix_error(error, "%s:%zu: ", path, i + 1);
            return false;
        }
    }
    return true;
}

static bool take_flag(struct options *options, int flag, const char *word, GError **error)
{
    if (flag == ':')
        return fail(error, "%s needs a value. See palisade-agent --help.", word);
    if (flag == '?')
        return fail(error, "there is no option %s. See palisade-agent --help.", word);
    options->once = options->once || flag == ONCE || flag == RELEASE;
    options->release = options->release || flag == RELEASE;
    options->help = options->help || flag == HELP;
    options->version = options->version || flag == VERSION;
    if (flag >= SETTING_COUNT || set(options, (enum setting)flag, optarg, error))
        return true;
    g_prefix_error(error, "--%s: ", flags[flag].name);
    return false;
}

bool options_parse(struct options *options, int argc, char **argv, GError **error)
{
    *options = (struct options){
        .agentx = g_strdup(DEFAULT_AGENTX),
        .state_dir = g_strdup(DEFAULT_STATE_DIR),
        .vici = g_strdup(DEFAULT_VICI),
        .snmpd_state = g_strdup(DEFAULT_SNMPD_STATE),
        .managers = g_array_new(FALSE, FALSE, sizeof(struct prefix)),
        .snmp_ports = g_array_new(FALSE, FALSE, sizeof(uint16_t)),
        .hairpins = g_ptr_array_new_with_free_func(g_free),
    };
    marks_divide(MARKS_DEFAULT_MASK, &options->marks);

    /* The file first, so that the command line overrides it. */
    int flag = 0;
    for (optind = 0; (flag = getopt_long(argc, argv, ":", flags, NULL)) != -1;)
        if (flag == CONFIG && !read_file(options, optarg, error))
            return false;
    for (optind = 0; (flag = getopt_long(argc, argv, ":", flags, NULL)) != -1;)
        if (!take_flag(options, flag, argv[optind - 1], error))
            return false;
    return optind == argc ||
           fail(error, "\"%s\" is not an option. See palisade-agent --help.", argv[optind]);
}

void options_clear(struct options *options)
{
    g_free(options->agentx);
    g_free(options->state_dir);
    g_free(options->vici);
    g_free(options->snmpd_state);
    g_array_unref(options->managers);
    g_array_unref(options->snmp_ports);
    g_ptr_array_unref(options->hairpins);
}
