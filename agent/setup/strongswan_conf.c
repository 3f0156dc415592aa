#include "setup/strongswan_conf.h"

#include "base/error.h"

#include <glob.h>
#include <stdbool.h>
#include <string.h>

enum { INCLUDE_DEPTH_MAX = 10 };

/* Each match is one statement, with the space and comments before it. */
#define STATEMENT                                                                                  \
    "(?:\\s|#.*)*+(?<statement>"                                                                   \
    "include[ \\t]+(?!=)(?<include>\"[^\"]*\"|[^#}\\n]+)"                                          \
    "|(?<key>[^\\s#{}=:]+)\\s*=[ \\t]*(?<value>\"(?:[^\"\\\\]|\\\\.)*\"|[^#}\\n]*)"                \
    "|(?<section>[^\\s#{}=:]+)\\s*(?::[^{}=]*)?\\{"                                                \
    "|\\}|\\z)"

struct reader {
    GHashTable *settings;
    GRegex *statement;
    GPtrArray *sections; /* the names of those that are open */
    unsigned depth;
};

static bool read_file(struct reader *reader, const char *path, GError **error);

/* The text of a group of the match, without the space or quotes around it; NULL if it is empty. */
static char *group(const GMatchInfo *match, const char *name)
{
    g_autofree char *text = g_match_info_fetch_named(match, name);
    if (text == NULL || *g_strstrip(text) == '\0')
        return NULL;
    size_t length = strlen(text);
    return length >= 2 && *text == '"' ? g_strndup(text + 1, length - 2) : g_steal_pointer(&text);
}

static size_t line_at(const char *text, int offset)
{
    size_t line = 1;
    for (int i = 0; i < offset; i++)
        line += text[i] == '\n';
    return line;
}

static bool include(struct reader *reader, const char *from, const char *pattern, GError **error)
{
    g_autofree char *beside = g_path_get_dirname(from);
    g_autofree char *base = g_canonicalize_filename(beside, NULL);
    g_autofree char *absolute = g_canonicalize_filename(pattern, base);
    if (reader->depth == INCLUDE_DEPTH_MAX)
        return fail(error, "%s: its includes go round in a circle. Remove one.", from);

    glob_t found = {0};
    bool read = true;
    glob(absolute, 0, NULL, &found);
    reader->depth++;
    for (size_t i = 0; read && i < found.gl_pathc; i++)
        read = read_file(reader, found.gl_pathv[i], error);
    reader->depth--;
    globfree(&found);
    return read;
}

static void assign(struct reader *reader, const char *key, const char *value, const char *place)
{
    g_autoptr(GString) name = g_string_new("");
    for (size_t i = 0; i < reader->sections->len; i++)
        g_string_append_printf(name, "%s.", (const char *)reader->sections->pdata[i]);
    g_string_append(name, key);
    if (value == NULL) { /* which brings back the default */
        g_hash_table_remove(reader->settings, name->str);
        return;
    }
    struct strongswan_setting *setting = g_new(struct strongswan_setting, 1);
    *setting = (struct strongswan_setting){g_strdup(value), g_strdup(place)};
    g_hash_table_insert(reader->settings, g_strdup(name->str), setting);
}

static bool read_statement(struct reader *reader, const char *path, const GMatchInfo *match,
                           GError **error)
{
    int start = 0;
    g_match_info_fetch_named_pos(match, "statement", &start, NULL);
    const char *text = g_match_info_get_string(match);
    g_autofree char *place = g_strdup_printf("%s:%zu", path, line_at(text, start));
    g_autofree char *pattern = group(match, "include");
    g_autofree char *key = group(match, "key");
    g_autofree char *value = group(match, "value");
    g_autofree char *section = group(match, "section");

    if (pattern)
        return include(reader, path, pattern, error);
    if (key)
        assign(reader, key, value, place);
    else if (section)
        g_ptr_array_add(reader->sections, g_steal_pointer(&section));
    else if (text[start] == '}' && reader->sections->len == 0)
        return fail(error, "%s: this brace closes nothing. Remove it.", place);
    else if (text[start] == '}')
        g_ptr_array_remove_index(reader->sections, reader->sections->len - 1);
    return true;
}

static bool read_file(struct reader *reader, const char *path, GError **error)
{
    g_autofree char *text = NULL;
    if (!g_file_get_contents(path, &text, NULL, error))
        return false;
    size_t open_before = reader->sections->len;
    for (int offset = 0; text[offset] != '\0';) {
        g_autoptr(GMatchInfo) match = NULL;
        if (!g_regex_match_full(reader->statement, text, -1, offset, 0, &match, NULL))
            return fail(error, "%s:%zu: what follows is no setting or section. Mend it.", path,
                        line_at(text, offset));
        if (!read_statement(reader, path, match, error))
            return false;
        g_match_info_fetch_pos(match, 0, NULL, &offset);
    }
    return reader->sections->len == open_before ||
           fail(error, "%s: its braces do not pair up. Mend them.", path);
}

static void setting_free(void *data)
{
    struct strongswan_setting *setting = data;
    g_free(setting->value);
    g_free(setting->place);
    g_free(setting);
}

GHashTable *strongswan_conf_read(const char *path, GError **error)
{
    g_autoptr(GHashTable) settings =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, setting_free);
    g_autoptr(GRegex) statement = g_regex_new(STATEMENT, G_REGEX_RAW | G_REGEX_ANCHORED, 0, NULL);
    g_autoptr(GPtrArray) sections = g_ptr_array_new_with_free_func(g_free);
    struct reader reader = {settings, statement, sections};
    return read_file(&reader, path, error) ? g_steal_pointer(&settings) : NULL;
}
