#include "setup/conf_file.h"

#include "base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BLOCK_START "# BEGIN palisade-agent setup"
#define BLOCK_END "# END palisade-agent setup"
#define FORMERLY "# Before palisade-agent setup: "

static char **split_words(const char *text)
{
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    g_autoptr(GRegex) word = g_regex_new("\"[^\"]*\"|'[^']*'|\\S+", G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    for (g_regex_match(word, text, 0, &match); g_match_info_matches(match);
         g_match_info_next(match, NULL)) {
        g_autofree char *found = g_match_info_fetch(match, 0);
        if (*found == '#')
            break;
        g_strv_builder_add(words, found);
    }
    return g_strv_builder_end(words);
}

static void line_free(void *data)
{
    struct conf_line *line = data;
    g_free(line->text);
    g_strfreev(line->words);
    g_free(line);
}

static bool parse(struct conf_file *file, GError **error)
{
    g_auto(GStrv) texts = g_strsplit(file->original, "\n", 0);
    g_autoptr(GString) block = g_string_new("");
    size_t opened = 0;
    bool marked = false;
    for (size_t i = 0; texts[i] && (texts[i + 1] || *texts[i]); i++) {
        if (!opened && g_str_has_prefix(texts[i], BLOCK_START)) {
            opened = i + 1;
            marked = true;
            file->block_place = file->lines->len;
        } else if (opened && g_str_has_prefix(texts[i], BLOCK_END)) {
            opened = 0;
        } else if (opened) {
            g_string_append_printf(block, "%s\n", texts[i]);
        } else {
            struct conf_line *line = g_new(struct conf_line, 1);
            *line =
                (struct conf_line){file->path, i + 1, g_strdup(texts[i]), split_words(texts[i])};
            g_ptr_array_add(file->lines, line);
        }
    }
    if (marked)
        file->block = g_strdup(block->str);
    else
        file->block_place = file->lines->len;
    return !opened || fail(error, "%s:%zu: this block has no end. Put \"" BLOCK_END "\" after it.",
                           file->path, opened);
}

static bool slurp(struct conf_file *file, int fd, GError **error)
{
    g_autoptr(GString) text = g_string_new("");
    char buffer[BUFSIZ];
    ssize_t size = 0;
    if (fstat(fd, &file->status) != 0 || !S_ISREG(file->status.st_mode))
        return fail(error, "%s: this is not a file. Name snmpd's own.", file->path);
    while ((size = read(fd, buffer, sizeof buffer)) > 0)
        g_string_append_len(text, buffer, size);
    if (size < 0)
        return fail(error, "%s: %s.", file->path, g_strerror(errno));
    if (strlen(text->str) != text->len)
        return fail(error, "%s: this is not plain text. Name snmpd's own file.", file->path);
    file->original = g_strdup(text->str);
    return parse(file, error);
}

static void explain(const char *path, GError **error)
{
    fail(error, "%s: %s. %s", path, g_strerror(errno),
         errno == ENOENT  ? "Install snmpd, or say where its files are: see --help."
         : errno == ELOOP ? "Put a plain file in the place of the link."
                          : "Run this as root.");
}

static struct conf_file *load(const char *path, bool may_be_missing, GError **error)
{
    struct conf_file *file = g_new0(struct conf_file, 1);
    file->path = g_strdup(path);
    file->lines = g_ptr_array_new_with_free_func(line_free);

    int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT && may_be_missing) {
        file->original = g_strdup("");
        return file;
    }
    if (fd < 0)
        explain(path, error);
    if (fd < 0 || !slurp(file, fd, error))
        g_clear_pointer(&file, conf_file_free);
    if (fd >= 0)
        close(fd);
    return file;
}

struct conf_file *conf_file_read(const char *path, GError **error)
{
    g_autofree char *resolved = realpath(path, NULL);
    return load(resolved ? resolved : path, false, error);
}

struct conf_file *conf_file_read_private(const char *directory, const char *name, GError **error)
{
    struct stat status;
    if (stat(directory, &status) != 0) {
        explain(directory, error);
        return NULL;
    }
    /* The directory is snmpd's. A link there must not make root copy some other file for it. */
    g_autofree char *path = g_build_filename(directory, name, NULL);
    struct conf_file *file = load(path, true, error);
    if (file) {
        file->status = status;
        file->status.st_mode = S_IRUSR | S_IWUSR;
    }
    return file;
}

void conf_file_free(struct conf_file *file)
{
    if (file == NULL)
        return;
    g_ptr_array_unref(file->lines);
    g_free(file->path);
    g_free(file->original);
    g_free(file->block);
    g_free(file);
}

static char *render(const struct conf_file *file)
{
    GString *text = g_string_new("");
    for (size_t i = 0; i <= file->lines->len; i++) {
        if (file->block && i == file->block_place)
            g_string_append_printf(
                text, BLOCK_START ", which rewrites these lines\n%s" BLOCK_END "\n", file->block);
        if (i < file->lines->len)
            g_string_append_printf(text, "%s\n", ((struct conf_line *)file->lines->pdata[i])->text);
    }
    return g_string_free(text, FALSE);
}

bool conf_file_changed(const struct conf_file *file)
{
    g_autofree char *text = render(file);
    g_autofree char *original = g_strdup(file->original);
    return strcmp(g_strchomp(text), g_strchomp(original)) != 0;
}

bool conf_file_write(const struct conf_file *file, GError **error)
{
    g_autofree char *text = render(file);
    g_autofree char *draft = g_strconcat(file->path, ".XXXXXX", NULL);
    size_t size = strlen(text);
    int fd = g_mkstemp_full(draft, O_WRONLY | O_CLOEXEC, S_IRUSR | S_IWUSR);
    errno = fd < 0 ? errno : ENOSPC; /* a short write sets none */
    bool written = fd >= 0 && write(fd, text, size) == (ssize_t)size &&
                   fchown(fd, file->status.st_uid, file->status.st_gid) == 0 &&
                   fchmod(fd, file->status.st_mode & ALLPERMS) == 0 && fsync(fd) == 0 &&
                   rename(draft, file->path) == 0;
    if (!written)
        fail(error, "%s: %s. Run this as root, on a disk that it can write.", file->path,
             g_strerror(errno));
    if (fd >= 0 && !written)
        unlink(draft);
    if (fd >= 0)
        close(fd);
    return written;
}

bool conf_file_overwrite(const struct conf_file *file, GError **error)
{
    g_autoptr(GString) text = g_string_new("");
    g_autofree char *rendered = render(file);
    g_string_printf(text, "%-*s\n", (int)strlen(file->original), rendered);
    int fd = open(file->path, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    errno = fd < 0 ? errno : ENOSPC; /* a short write sets none */
    bool written = fd >= 0 && write(fd, text->str, text->len) == (ssize_t)text->len &&
                   ftruncate(fd, (off_t)strlen(rendered)) == 0 && fsync(fd) == 0;
    if (!written)
        fail(error, "%s: %s. Let the agent write it.", file->path, g_strerror(errno));
    if (fd >= 0)
        close(fd);
    return written;
}

bool conf_line_is(const struct conf_line *line, const char *token)
{
    return line->words[0] && g_ascii_strcasecmp(line->words[0], token) == 0;
}

void conf_line_set_word(struct conf_line *line, size_t position, const char *word)
{
    if (line->words[position] == NULL) {
        line->words = g_renew(char *, line->words, position + 2);
        line->words[position + 1] = NULL;
    }
    g_free(line->words[position]);
    line->words[position] = g_strdup(word);

    g_autofree char *former = line->text;
    g_autofree char *joined = g_strjoinv(" ", line->words);
    line->text = g_strconcat(FORMERLY, former, "\n", joined, NULL);
}
