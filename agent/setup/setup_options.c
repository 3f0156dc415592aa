#include "setup/setup_options.h"

#include "base/error.h"
#include "setup/keys_file.h"

#include <getopt.h>
#include <stdio.h>

#define DEFAULT_USER "palisade"
#define DEFAULT_SNMPD_CONF "/etc/snmp/snmpd.conf"
#define DEFAULT_STRONGSWAN_CONF "/etc/strongswan.conf"
#define SEE_HELP "See palisade-agent setup --help."

enum { TRAP_PORT = 162 };
enum { USER, NAME, ADDRESS, TRAP_SINK, SNMPD_CONF, SNMPD_STATE, STRONGSWAN_CONF, HELP };

static const struct option flags[] = {
    {"user", required_argument, NULL, USER},
    {"name", required_argument, NULL, NAME},
    {"address", required_argument, NULL, ADDRESS},
    {"trap-sink", required_argument, NULL, TRAP_SINK},
    {"snmpd-conf", required_argument, NULL, SNMPD_CONF},
    {"snmpd-state", required_argument, NULL, SNMPD_STATE},
    {"strongswan-conf", required_argument, NULL, STRONGSWAN_CONF},
    {"help", no_argument, NULL, HELP},
    {0},
};

void setup_options_print_help(void)
{
    puts("Usage: palisade-agent setup [OPTION]...\n"
         "Prepares snmpd for the agent, and checks charon's settings. It restarts nothing.\n\n"
         "  --user NAME             the SNMPv3 user (" DEFAULT_USER ")\n"
         "  --name NAME             the gateway's name in the policy (its host name)\n"
         "  --address IP            where managers reach snmpd (every address)\n"
         "  --trap-sink IP[:PORT]   where notifications go, as SNMPv3 traps of the user\n"
         "  --snmpd-conf FILE       (" DEFAULT_SNMPD_CONF ")\n"
         "  --snmpd-state DIR       snmpd's persistent directory (" DEFAULT_SNMPD_STATE ")\n"
         "  --strongswan-conf FILE  (" DEFAULT_STRONGSWAN_CONF ")\n"
         "  --help\n\n"
         "The passphrases are PALISADE_AUTH_PASS and PALISADE_PRIV_PASS, or else are asked for,\n"
         "or else are made up and shown once.");
}

static bool take_address(struct setup_options *options, const char *value, GError **error)
{
    struct endpoint endpoint = {0};
    if (!endpoint_parse(value, &endpoint) || endpoint.port != 0)
        return fail(error, "--address: \"%s\" is no address. Write it like 192.0.2.1.", value);
    options->address = endpoint.address;
    return true;
}

static bool take_flag(struct setup_options *options, int flag, const char *word, GError **error)
{
    switch (flag) {
    case USER:
        options->user = optarg;
        return g_regex_match_simple("^[A-Za-z0-9][A-Za-z0-9_.-]{0,31}\\z", optarg, G_REGEX_RAW,
                                    0) ||
               fail(error,
                    "--user: \"%s\" is no name for snmpd. Use up to 32 letters, digits, "
                    "dots, hyphens and underscores.",
                    optarg);
    case NAME:
        options->name = optarg;
        return true;
    case ADDRESS:
        return take_address(options, optarg, error);
    case TRAP_SINK:
        return endpoint_parse(optarg, &options->trap_sink) ||
               fail(error,
                    "--trap-sink: \"%s\" is no address. Write it like 192.0.2.9 or "
                    "[2001:db8::9]:162.",
                    optarg);
    case SNMPD_CONF:
        options->snmpd_conf = optarg;
        return true;
    case SNMPD_STATE:
        options->snmpd_state = optarg;
        return true;
    case STRONGSWAN_CONF:
        options->strongswan_conf = optarg;
        return true;
    case HELP:
        options->help = true;
        return true;
    case ':':
        return fail(error, "%s needs a value. " SEE_HELP, word);
    default:
        return fail(error, "there is no option %s. " SEE_HELP, word);
    }
}

bool setup_options_parse(struct setup_options *options, int argc, char **argv, GError **error)
{
    *options = (struct setup_options){
        .user = DEFAULT_USER,
        .snmpd_conf = DEFAULT_SNMPD_CONF,
        .snmpd_state = DEFAULT_SNMPD_STATE,
        .strongswan_conf = DEFAULT_STRONGSWAN_CONF,
        .trap_sink.port = TRAP_PORT,
    };
    int flag = 0;
    while ((flag = getopt_long(argc, argv, ":", flags, NULL)) != -1)
        if (!take_flag(options, flag, argv[optind - 1], error))
            return false;
    return optind == argc || fail(error, "\"%s\" is not an option. " SEE_HELP, argv[optind]);
}
