#include "fuzz.h"

#include <string.h>

enum { MOST_CHANGES = 4, LINE_ROOM = 2048 };

GPtrArray *lines_of(const uint8_t *data, size_t size)
{
    g_autofree char *text = g_strndup(size != 0 ? (const char *)data : "", size);
    g_auto(GStrv) split = g_strsplit(text, "\n", 0);
    GPtrArray *lines = g_ptr_array_new_with_free_func(g_free);
    for (char **line = split; *line != NULL; line++)
        g_ptr_array_add(lines, g_strdup(*line));
    return lines;
}

GPtrArray *lines_in_corpus(const char *name)
{
    g_autofree char *path = g_build_filename(CORPUS, name, NULL);
    g_autofree char *text = NULL;
    size_t size = 0;
    g_assert_true(g_file_get_contents(path, &text, &size, NULL));
    return lines_of((const uint8_t *)text, size);
}

void lines_replace(GPtrArray *lines, unsigned at, char *line)
{
    g_free(lines->pdata[at]);
    lines->pdata[at] = line;
}

static char *garbled(const char *line)
{
    char room[LINE_ROOM] = "";
    g_strlcpy(room, line, sizeof room);
    return g_strndup(room, LLVMFuzzerMutate((uint8_t *)room, strlen(room), sizeof room));
}

static void change(GPtrArray *lines, GRand *rand, line_editor *edit)
{
    if (lines->len == 0)
        g_ptr_array_add(lines, g_strdup(""));
    unsigned at = below(rand, lines->len);
    switch (below(rand, 10)) {
    case 0:
        g_ptr_array_remove_index(lines, at);
        break;
    case 1:
        g_ptr_array_insert(lines, (int)below(rand, lines->len + 1), g_strdup(lines->pdata[at]));
        break;
    case 2:
        lines_replace(lines, at, garbled(lines->pdata[at]));
        break;
    default:
        edit(lines, at, rand);
    }
}

size_t lines_mutate(uint8_t *data, size_t size, size_t room, unsigned seed, line_editor *edit)
{
    g_autoptr(GRand) rand = g_rand_new_with_seed(seed);
    g_autoptr(GPtrArray) lines = lines_of(data, size);
    for (unsigned left = 1 + below(rand, MOST_CHANGES); left > 0; left--)
        change(lines, rand, edit);

    g_ptr_array_add(lines, NULL);
    g_autofree char *text = g_strjoinv("\n", (char **)lines->pdata);
    size = MIN(strlen(text), room);
    memcpy(data, text, size);
    return size;
}
