#include "netfilter/iptables/image.h"

static int hook_at(const struct ipt_getinfo *info, uint32_t offset)
{
    for (int hook = 0; hook < NF_INET_NUMHOOKS; hook++)
        if ((info->valid_hooks >> hook & 1) && info->hook_entry[hook] == offset)
            return hook;
    return NOT_BUILT_IN;
}

static void add_span(struct image *image, struct span span, uint32_t end, uint32_t end_index)
{
    if (span.entries == NULL || end_index == span.index)
        return;
    span.rule_count = end_index - span.index - 1;
    if (!span.ours)
        span.entries = arena_copy(image->arena, span.entries, end - span.offset);
    g_array_append_val(image->spans, span);
}

static void divide(struct image *image, const uint8_t *entries)
{
    struct span span = {0};
    for (uint32_t offset = 0, index = 0; offset < image->info.size; index++) {
        struct entry_view view = entry_view(entries + offset, image->family);
        int hook = hook_at(&image->info, offset);
        if (view.label || hook != NOT_BUILT_IN) {
            add_span(image, span, offset, index);
            span = (struct span){.hook = hook, .offset = offset, .index = index};
            if (view.label) {
                g_strlcpy(span.name, view.label, sizeof span.name);
                span.ours = g_str_has_prefix(span.name, CHAIN_PREFIX);
                span.offset += view.size;
                span.index++;
            }
            span.entries = entries + span.offset;
        }
        offset += view.size;
    }
}

struct image *image_new(const struct table_copy *copy)
{
    struct image image = {copy->family, copy->info};
    image.spans = g_array_new(FALSE, FALSE, sizeof(struct span));
    image.by_name = g_hash_table_new(g_str_hash, g_str_equal);
    image.arena = arena_new();
    divide(&image, copy->bytes->data + COPY_ORIGIN);
    for (size_t i = 0; i < image.spans->len; i++) {
        struct span *span = &g_array_index(image.spans, struct span, i);
        if (span->hook == NOT_BUILT_IN)
            g_hash_table_insert(image.by_name, span->name, span);
    }
    return g_memdup2(&image, sizeof image);
}

void image_free(struct image *image)
{
    g_array_unref(image->spans);
    g_hash_table_unref(image->by_name);
    arena_free(image->arena);
    g_free(image);
}

const struct span *image_span(const struct image *image, size_t i)
{
    return &g_array_index(image->spans, struct span, i);
}

const struct span *image_find(const struct image *image, const char *name)
{
    return g_hash_table_lookup(image->by_name, name);
}

static const struct span *span_around(const struct image *image, uint32_t offset)
{
    size_t low = 0;
    for (size_t high = image->spans->len; high - low > 1;) {
        size_t middle = (low + high) / 2;
        *(image_span(image, middle)->offset <= offset ? &low : &high) = middle;
    }
    return image_span(image, low);
}

static void look(struct cursor *cursor)
{
    cursor->view = entry_view(cursor->entry, cursor->image->family);
    size_t next =
        cursor->span->offset + (cursor->entry - cursor->span->entries) + cursor->view.size;
    bool leaves = cursor->view.jump != 0 && cursor->view.jump != next;
    cursor->callee = leaves ? span_around(cursor->image, cursor->view.jump) : NULL;
}

struct cursor cursor_first(const struct image *image, const struct span *span)
{
    struct cursor cursor = {image, span, span->entries};
    look(&cursor);
    return cursor;
}

void cursor_next(struct cursor *cursor)
{
    cursor->entry += cursor->view.size;
    cursor->position++;
    look(cursor);
}
