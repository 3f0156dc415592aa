#include "setup/snmpd_conf.h"

#include <glob.h>
#include <string.h>

static bool add_file(struct snmpd_conf *conf, const char *path, GError **error);

/* Like snmpd, this passes over what is missing. */
static bool include(struct snmpd_conf *conf, const struct conf_line *line, GError **error)
{
    g_autofree char *beside = g_path_get_dirname(line->path);
    g_autofree char *path = g_canonicalize_filename(line->words[1], beside);
    if (conf_line_is(line, "includeFile"))
        return !g_file_test(path, G_FILE_TEST_IS_REGULAR) || add_file(conf, path, error);

    g_autofree char *pattern = g_build_filename(path, "*.conf", NULL);
    glob_t found = {0};
    bool read = true;
    glob(pattern, 0, NULL, &found);
    for (size_t i = 0; read && i < found.gl_pathc; i++)
        read = !g_file_test(found.gl_pathv[i], G_FILE_TEST_IS_REGULAR) ||
               add_file(conf, found.gl_pathv[i], error);
    globfree(&found);
    return read;
}

static gboolean same_file(const void *a, const void *b)
{
    return strcmp(((const struct conf_file *)a)->path, ((const struct conf_file *)b)->path) == 0;
}

static bool add_file(struct snmpd_conf *conf, const char *path, GError **error)
{
    struct conf_file *file = conf_file_read(path, error);
    if (file == NULL)
        return false;
    if (g_ptr_array_find_with_equal_func(conf->files, file, same_file, NULL)) {
        conf_file_free(file);
        return true;
    }
    g_ptr_array_add(conf->files, file);
    for (size_t i = 0; i < file->lines->len; i++) {
        struct conf_line *line = file->lines->pdata[i];
        if (g_strv_length(line->words) < 2)
            continue;
        g_ptr_array_add(conf->directives, line);
        if ((conf_line_is(line, "includeFile") || conf_line_is(line, "includeDir")) &&
            !include(conf, line, error))
            return false;
    }
    return true;
}

static void free_file(void *file)
{
    conf_file_free(file);
}

bool snmpd_conf_read(struct snmpd_conf *conf, const char *path, GError **error)
{
    conf->files = g_ptr_array_new_with_free_func(free_file);
    conf->directives = g_ptr_array_new();
    return add_file(conf, path, error);
}

void snmpd_conf_clear(struct snmpd_conf *conf)
{
    g_clear_pointer(&conf->directives, g_ptr_array_unref);
    g_clear_pointer(&conf->files, g_ptr_array_unref);
}

struct conf_line *snmpd_conf_last(const struct snmpd_conf *conf, const char *token)
{
    for (size_t i = conf->directives->len; i-- > 0;)
        if (conf_line_is(conf->directives->pdata[i], token))
            return conf->directives->pdata[i];
    return NULL;
}
