/* Many small allocations that are freed together. */
#pragma once

#include <stddef.h>

struct arena;

struct arena *arena_new(void);
void arena_free(struct arena *arena);

size_t arena_size(const struct arena *arena);

void *arena_alloc(struct arena *arena, size_t size); /* zeroed */
void *arena_copy(struct arena *arena, const void *data, size_t size);
char *arena_text(struct arena *arena, const char *text);

/* arena_make(arena, struct point, .x = 1) */
#define arena_make(arena, type, ...) ((type *)arena_copy(arena, &(type){__VA_ARGS__}, sizeof(type)))
