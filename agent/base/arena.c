#include "base/arena.h"

#include <glib.h>
#include <string.h>

enum { BLOCK_SIZE = 64 * 1024, ALIGNMENT = 8, SLACK_DIVISOR = 4 };

struct arena {
    GPtrArray *blocks;
    char *next;
    size_t left, size;
    size_t last_size, fresh_size; /* when last asked, and after its last large plan */
};

struct arena *arena_new(void)
{
    struct arena *arena = g_new0(struct arena, 1);
    arena->blocks = g_ptr_array_new_with_free_func(g_free);
    return arena;
}

void arena_free(struct arena *arena)
{
    g_ptr_array_unref(arena->blocks);
    g_free(arena);
}

bool arena_is_outgrown(struct arena *arena, size_t slack)
{
    if (arena->size > 2 * arena->last_size) /* most of it is new */
        arena->fresh_size = arena->size;
    arena->last_size = arena->size;
    return arena->size > arena->fresh_size + arena->fresh_size / SLACK_DIVISOR + slack;
}

void *arena_alloc(struct arena *arena, size_t size)
{
    size = (MAX(size, 1) + ALIGNMENT - 1) & ~(size_t)(ALIGNMENT - 1);
    if (size > arena->left) {
        arena->left = MAX(size, BLOCK_SIZE);
        arena->next = g_malloc0(arena->left);
        g_ptr_array_add(arena->blocks, arena->next);
    }
    arena->size += size;
    arena->left -= size;
    arena->next += size;
    return arena->next - size;
}

void *arena_copy(struct arena *arena, const void *data, size_t size)
{
    void *copy = arena_alloc(arena, size);
    return size == 0 ? copy : memcpy(copy, data, size);
}

char *arena_text(struct arena *arena, const char *text)
{
    return arena_copy(arena, text, strlen(text) + 1);
}
