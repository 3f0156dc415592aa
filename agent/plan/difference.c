#include "plan/difference.h"

struct reader {
    const GPtrArray *terms;
    size_t at;
};

/* NULL past the end. */
static const struct term *peek(const struct reader *reader, size_t ahead)
{
    return reader->at + ahead < reader->terms->len ? reader->terms->pdata[reader->at + ahead]
                                                   : NULL;
}

static bool same(const struct term *a, const struct term *b)
{
    return a == b || (a && b && a->hash == b->hash);
}

static void pass_over(struct reader *reader, size_t count, GArray *region)
{
    for (; count > 0 && peek(reader, 0); count--, reader->at++) {
        const struct box *box = &peek(reader, 0)->box;
        bool covered = false;
        for (size_t i = 0; i < region->len && !covered; i++)
            covered = box_contains(&g_array_index(region, struct box, i), box);
        if (!covered)
            g_array_append_vals(region, box, 1);
    }
}

/* Passes over the fewest terms after which the lists agree again. */
static bool realign(struct reader *a, struct reader *b, GArray *region, size_t most)
{
    for (size_t both = 1; both <= most; both++) {
        for (size_t of_a = 0; of_a <= both; of_a++) {
            if (same(peek(a, of_a), peek(b, both - of_a))) {
                pass_over(a, of_a, region);
                pass_over(b, both - of_a, region);
                return region->len <= most;
            }
        }
    }
    return false;
}

bool terms_difference(const GPtrArray *former, const GPtrArray *terms, GArray *region, size_t most)
{
    struct reader a = {former};
    struct reader b = {terms};
    while (peek(&a, 0) || peek(&b, 0)) {
        if (same(peek(&a, 0), peek(&b, 0))) {
            a.at++;
            b.at++;
        } else if (!realign(&a, &b, region, most)) {
            return false;
        }
    }
    return true;
}

GPtrArray *terms_within(const GPtrArray *terms, const GArray *region)
{
    GPtrArray *within = g_ptr_array_new();
    for (size_t i = 0; i < terms->len; i++) {
        const struct term *term = terms->pdata[i];
        for (size_t j = 0; j < region->len; j++) {
            if (box_overlaps(&term->box, &g_array_index(region, struct box, j))) {
                g_ptr_array_add(within, (void *)term);
                break;
            }
        }
    }
    return within;
}
