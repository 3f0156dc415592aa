#include "setup/keys_file.h"

#include <stdint.h>
#include <string.h>

#define KEYS_FILE "snmpd.local.conf"
#define CREATION "createUser "
#define HANDED_OVER "# So that a manager can change them, snmpd alone now keeps the keys of: "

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

GByteArray *saved_engine_id(const char *snmpd_state)
{
    GByteArray *id = g_byte_array_new();
    struct conf_file *file = conf_file_read_private(snmpd_state, "snmpd.conf", NULL);
    for (size_t i = 0; file != NULL && id->len == 0 && i < file->lines->len; i++) {
        const struct conf_line *line = file->lines->pdata[i];
        if (!conf_line_is(line, "oldEngineID") || line->words[1] == NULL ||
            !g_str_has_prefix(line->words[1], "0x"))
            continue;
        for (const char *at = line->words[1] + 2;
             g_ascii_isxdigit(at[0]) && g_ascii_isxdigit(at[1]); at += 2) {
            uint8_t octet =
                (uint8_t)(g_ascii_xdigit_value(at[0]) << 4 | g_ascii_xdigit_value(at[1]));
            g_byte_array_append(id, &octet, 1);
        }
    }
    conf_file_free(file);
    return id;
}

bool setup_keys_present(const char *snmpd_state)
{
    struct conf_file *file = keys_file_read(snmpd_state, NULL);
    bool present = holds_keys(file);
    conf_file_free(file);
    return present;
}

bool setup_keys_erase(const char *snmpd_state, char **erased, GError **error)
{
    struct conf_file *file = keys_file_read(snmpd_state, NULL);
    bool done = true;
    if (holds_keys(file)) {
        *erased = file->block;
        const char *user = *erased + strlen(CREATION);
        file->block = g_strdup_printf(HANDED_OVER "%.*s\n", (int)strcspn(user, " "), user);
        done = conf_file_overwrite(file, error);
    }
    conf_file_free(file);
    return done;
}

bool setup_keys_restore(const char *snmpd_state, const char *erased, GError **error)
{
    struct conf_file *file = keys_file_read(snmpd_state, error);
    if (file == NULL)
        return false;
    g_free(file->block);
    file->block = g_strdup(erased);
    bool done = !conf_file_changed(file) || conf_file_overwrite(file, error);
    conf_file_free(file);
    return done;
}
