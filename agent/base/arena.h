/* Many small allocations that are freed together. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct arena;

struct arena *arena_new(void);
void arena_free(struct arena *arena);

/* An arena that serves one plan after another collects what none of them needs any more. Ask before
 * each: it is better begun again when it is much larger than its last large plan left it. */
bool arena_is_outgrown(struct arena *arena, size_t slack);

void *arena_alloc(struct arena *arena, size_t size); /* zeroed, and aligned to 8 bytes */
void *arena_copy(struct arena *arena, const void *data, size_t size);
char *arena_text(struct arena *arena, const char *text);

/* arena_make(arena, struct point, .x = 1) */
#define arena_make(arena, type, ...) ((type *)arena_copy(arena, &(type){__VA_ARGS__}, sizeof(type)))
