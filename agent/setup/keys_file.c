#include "setup/keys_file.h"

#include <string.h>

#define KEYS_FILE "snmpd.local.conf"
#define CREATION "createUser "
#define HANDED_OVER "# A manager has changed the keys, and snmpd keeps them, of: "

struct conf_file *keys_file_read(const char *snmpd_state, GError **error)
{
    return conf_file_read_private(snmpd_state, KEYS_FILE, error);
}

static bool holds_keys(const struct conf_file *file)
{
    return file != NULL && file->block != NULL && g_str_has_prefix(file->block, CREATION);
}

bool keys_file_knows(const struct conf_file *file, const char *user)
{
    g_autofree char *start = holds_keys(file) ? g_strconcat(CREATION, user, " ", NULL)
                                              : g_strconcat(HANDED_OVER, user, "\n", NULL);
    return file->block != NULL && g_str_has_prefix(file->block, start);
}

bool setup_keys_present(const char *snmpd_state)
{
    struct conf_file *file = keys_file_read(snmpd_state, NULL);
    bool present = holds_keys(file);
    conf_file_free(file);
    return present;
}

bool setup_keys_erase(const char *snmpd_state, GError **error)
{
    struct conf_file *file = keys_file_read(snmpd_state, NULL);
    bool done = true;
    if (holds_keys(file)) {
        g_autofree char *former = file->block;
        const char *user = former + strlen(CREATION);
        file->block = g_strdup_printf(HANDED_OVER "%.*s\n", (int)strcspn(user, " "), user);
        done = conf_file_overwrite(file, error);
    }
    conf_file_free(file);
    return done;
}
