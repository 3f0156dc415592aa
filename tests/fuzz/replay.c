/* Stands in for libFuzzer, which needs a build of its own.
 *
 * Usage: TARGET DIRECTORY COUNT. Runs each input in the directory, and then COUNT mutants of them,
 * the same ones each time. A failure leaves its input in the file TARGET.input. */
#include "fuzz.h"

#include <glob.h>
#include <stdio.h>
#include <string.h>

enum { ROOM = 65536 };

static GRand *dice;

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room)
{
    size = MIN(below(dice, 4) != 0 ? size : below(dice, size + 1), room);
    if (size != 0)
        data[below(dice, size)] = (uint8_t)below(dice, 256);
    return size;
}

static void run(const char *path, bool mutated, const char *evidence)
{
    g_autofree char *text = NULL;
    size_t size = 0;
    g_assert_true(g_file_get_contents(path, &text, &size, NULL));
    text = g_realloc(text, size + ROOM);
    if (mutated)
        size = LLVMFuzzerCustomMutator((uint8_t *)text, size, size + ROOM, g_rand_int(dice));
    g_file_set_contents_full(evidence, text, (gssize)size, G_FILE_SET_CONTENTS_NONE, 0600, NULL);
    LLVMFuzzerTestOneInput((const uint8_t *)text, size);
}

int main(int argc, char **argv)
{
    g_assert_cmpint(argc, ==, 3);
    g_autofree char *evidence = g_strconcat(argv[0], ".input", NULL);
    g_autofree char *pattern = g_build_filename(argv[1], "*", NULL);
    glob_t inputs;
    g_assert_cmpint(glob(pattern, 0, NULL, &inputs), ==, 0);

    dice = g_rand_new_with_seed(1);
    size_t count = inputs.gl_pathc + g_ascii_strtoull(argv[2], NULL, 10);
    for (size_t i = 0; i < count; i++)
        run(inputs.gl_pathv[i % inputs.gl_pathc], i >= inputs.gl_pathc, evidence);
    g_rand_free(dice);
    globfree(&inputs);
    return remove(evidence);
}
