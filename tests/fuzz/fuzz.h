/* libFuzzer's interface, which each target gives and which replay.c can drive too. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);

/* The driver's own mutation, which knows nothing of the format. */
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

/* Every input is lines of text (char *). */
GPtrArray *lines_of(const uint8_t *data, size_t size);
GPtrArray *lines_in_corpus(const char *name);

typedef void line_editor(GPtrArray *lines, unsigned at, GRand *rand);

/* Makes a few changes, of which `edit` makes those that need to know the format. */
size_t lines_mutate(uint8_t *data, size_t size, size_t room, unsigned seed, line_editor *edit);

void lines_replace(GPtrArray *lines, unsigned at, char *line);

static inline unsigned below(GRand *rand, size_t limit)
{
    return (unsigned)g_rand_int_range(rand, 0, (int32_t)limit);
}

#define ONE_OF(rand, array) (array)[below(rand, G_N_ELEMENTS(array))]
