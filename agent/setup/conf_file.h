/* One file in the syntax of snmpd.conf, as editable lines and a marked block that setup owns. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/stat.h>

struct conf_line {
    const char *path;
    size_t number;
    char *text;
    char **words; /* quotes are kept; a comment has none */
};

struct conf_file {
    char *path;
    char *original;
    struct stat status; /* the owner and mode that it is written with */
    GPtrArray *lines;   /* struct conf_line, without those of the block */
    char *block;        /* without its markers; NULL if there is none */
    size_t block_place; /* how many of `lines` precede the block */
};

/* Follows symbolic links. */
struct conf_file *conf_file_read(const char *path, GError **error);

/* A file for keys, which may not exist yet. Only its directory's owner will be able to read it. */
struct conf_file *conf_file_read_private(const char *directory, const char *name, GError **error);

void conf_file_free(struct conf_file *file);

bool conf_file_changed(const struct conf_file *file);

/* Replaces the file in one step. */
bool conf_file_write(const struct conf_file *file, GError **error);

/* Writes over the file instead, as the running agent must: it cannot give a new one an owner. */
bool conf_file_overwrite(const struct conf_file *file, GError **error);

bool conf_line_is(const struct conf_line *line, const char *token);

/* Gives a word another value, or adds a last one. The former line stays, as a comment. */
void conf_line_set_word(struct conf_line *line, size_t position, const char *word);
