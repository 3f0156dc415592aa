#include "plan/numbering.h"

#include "base/hash.h"

struct numbering {
    GHashTable *numbers; /* hash of a tunnel's identity -> number */
    GHashTable *used;    /* the numbers */
    unsigned last;       /* numbers are handed out in a circle, so that a freed one rests */
};

/* The saved form is an array of these; the first holds `last`. */
struct saved {
    uint64_t identity, number;
};

struct numbering *numbering_follow(const struct numbering *former)
{
    struct numbering *numbering = g_new(struct numbering, 1);
    *numbering = (struct numbering){g_hash_table_new(NULL, NULL), g_hash_table_new(NULL, NULL),
                                    former ? former->last : 0};
    return numbering;
}

void numbering_free(struct numbering *numbering)
{
    g_hash_table_unref(numbering->numbers);
    g_hash_table_unref(numbering->used);
    g_free(numbering);
}

static unsigned record(struct numbering *numbering, uint64_t identity, unsigned number)
{
    g_hash_table_insert(numbering->numbers, hash_as_key(identity), GUINT_TO_POINTER(number));
    g_hash_table_add(numbering->used, GUINT_TO_POINTER(number));
    return number;
}

static bool uses(const struct numbering *numbering, unsigned number)
{
    return g_hash_table_contains(numbering->used, GUINT_TO_POINTER(number));
}

unsigned numbering_assign(struct numbering *numbering, const struct numbering *former,
                          const struct tunnel *tunnel, unsigned max)
{
    uint64_t identity =
        hash_bytes(hash_text(tunnel->kind, tunnel->name), &tunnel->peer, sizeof tunnel->peer);
    unsigned number = GPOINTER_TO_UINT(g_hash_table_lookup(former->numbers, hash_as_key(identity)));
    if (number != 0 && number <= max)
        return record(numbering, identity, number);

    for (unsigned tried = 0; tried < max; tried++) {
        numbering->last = numbering->last % max + 1;
        if (!uses(former, numbering->last) && !uses(numbering, numbering->last))
            return record(numbering, identity, numbering->last);
    }
    return 0;
}

GBytes *numbering_save(const struct numbering *numbering)
{
    size_t count = 0;
    struct saved *saved = g_new(struct saved, 1 + g_hash_table_size(numbering->numbers));
    saved[count++] = (struct saved){0, numbering->last};

    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, numbering->numbers);
    for (void *identity = NULL, *number = NULL;
         g_hash_table_iter_next(&iterator, &identity, &number);)
        saved[count++] = (struct saved){(uintptr_t)identity, GPOINTER_TO_UINT(number)};
    return g_bytes_new_take(saved, count * sizeof *saved);
}

struct numbering *numbering_load(GBytes *bytes)
{
    struct numbering *numbering = numbering_follow(NULL);
    size_t size = 0;
    const struct saved *saved = bytes ? g_bytes_get_data(bytes, &size) : NULL;
    for (size_t i = 0; i < size / sizeof *saved; i++) {
        if (i == 0)
            numbering->last = (unsigned)saved[i].number;
        else
            record(numbering, saved[i].identity, (unsigned)saved[i].number);
    }
    return numbering;
}
