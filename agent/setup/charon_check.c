#include "setup/charon_check.h"

#include "setup/strongswan_conf.h"

#include <stdbool.h>
#include <string.h>

static const struct need {
    const char *key, *value, *unless_set, *cause;
} needs[] = {
    {"install_routes", "no", "yes",
     "charon's routes would also divert traffic that the policy accepts in clear"},
    {"port", "500", "500", "the policy exempts IKE only at port 500"},
    {"port_nat_t", "4500", "4500", "the policy exempts NAT traversal only at port 4500"},
    {"reuse_ikesa", "yes", "yes", "tunnels to one peer could not share their IKE SA"},
};

static const struct plugin_need {
    const char *name;
    bool loaded;
    const char *cause;
} plugin_needs[] = {
    {"vici", true, "the agent cannot talk to charon"},
    {"kernel-netlink", true, "charon cannot install SAs with marks"},
    {"socket-default", true, "charon cannot send IKE"},
    {"openssl", true, "tunnels cannot use certificates"},
    {"pem", true, "tunnels cannot use certificates"},
    {"x509", true, "tunnels cannot use certificates"},
    {"kernel-libipsec", false, "SAs would lack the marks that choose a tunnel"},
    {"connmark", false, "in transport mode its firewall rules would set the agent's mark bits"},
};

static const struct strongswan_setting *find(GHashTable *settings, const char *key)
{
    g_autofree char *name = g_strconcat("charon.", key, NULL);
    return g_hash_table_lookup(settings, name);
}

/* strongSwan has four ways to write each truth value. */
static const char *plain(const char *value)
{
    if (g_regex_match_simple("^(1|yes|true|enabled)$", value, G_REGEX_CASELESS, 0))
        return "yes";
    if (g_regex_match_simple("^(0|no|false|disabled)$", value, G_REGEX_CASELESS, 0))
        return "no";
    return value;
}

static void check_setting(GHashTable *settings, const char *path, const struct need *need)
{
    const struct strongswan_setting *setting = find(settings, need->key);
    const char *value = setting ? setting->value : need->unless_set;
    if (strcmp(plain(value), need->value) != 0)
        g_warning("%s: charon.%s is %s%s, so %s. Put \"%s = %s\" in the section charon.",
                  setting ? setting->place : path, need->key, value, setting ? "" : " by default",
                  need->cause, need->key, need->value);
}

static void check_modular_plugin(GHashTable *settings, const char *path,
                                 const struct plugin_need *need)
{
    g_autofree char *key = g_strdup_printf("plugins.%s.load", need->name);
    const struct strongswan_setting *load = find(settings, key);
    if (load == NULL && need->loaded)
        g_warning("%s: nothing loads the plugin %s, so %s. Install the package that has it.", path,
                  need->name, need->cause);
    else if (load && (strcmp(plain(load->value), "no") != 0) != need->loaded)
        g_warning("%s: the plugin %s is %s, so %s. Set \"load = %s\".", load->place, need->name,
                  need->loaded ? "off" : "on", need->cause, need->loaded ? "yes" : "no");
}

static void check_listed_plugin(const struct strongswan_setting *list,
                                const struct plugin_need *need)
{
    g_auto(GStrv) names = g_strsplit_set(list->value, " \t!", 0);
    if ((bool)g_strv_contains((const char *const *)names, need->name) != need->loaded)
        g_warning("%s: charon.load %s the plugin %s, so %s. %s it.", list->place,
                  need->loaded ? "lacks" : "has", need->name, need->cause,
                  need->loaded ? "Add" : "Remove");
}

static void check_plugins(GHashTable *settings, const char *path)
{
    const struct strongswan_setting *modular = find(settings, "load_modular");
    const struct strongswan_setting *list = find(settings, "load");
    for (size_t i = 0; i < G_N_ELEMENTS(plugin_needs); i++) {
        if (modular && strcmp(plain(modular->value), "yes") == 0)
            check_modular_plugin(settings, path, &plugin_needs[i]);
        else if (list)
            check_listed_plugin(list, &plugin_needs[i]);
    }
}

char *charon_check(const char *strongswan_conf)
{
    if (!g_file_test(strongswan_conf, G_FILE_TEST_EXISTS)) {
        g_warning("%s: there is no such file. For negotiated tunnels, install strongSwan's charon "
                  "and its VICI plugin, or name the file with --strongswan-conf.",
                  strongswan_conf);
        return NULL;
    }
    g_autoptr(GError) error = NULL;
    g_autoptr(GHashTable) settings = strongswan_conf_read(strongswan_conf, &error);
    if (settings == NULL) {
        g_warning("%s", error->message);
        return NULL;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(needs); i++)
        check_setting(settings, strongswan_conf, &needs[i]);
    check_plugins(settings, strongswan_conf);

    const struct strongswan_setting *socket = find(settings, "plugins.vici.socket");
    if (socket && !g_str_has_prefix(socket->value, "unix://"))
        g_warning("%s: the agent reaches charon only through a Unix socket. Remove this setting.",
                  socket->place);
    else if (socket)
        return g_strdup(socket->value + strlen("unix://"));
    return NULL;
}
