/* spdIpOffsetFilterTable: compares the row's value, on the left, with as many octets of the packet.
 *
 * The kernel compares at most four octets at once, so a longer value is taken a word at a time. */
#include "mib.h"
#include "plan/planner.h"

enum { WORD_SIZE = 4, LONGEST_PACKET = 65535 };

/* The ways in which the packet's number can stand to the row's. */
enum order { PACKET_LESS = 1, PACKET_EQUAL = 2, PACKET_GREATER = 4 };

static const unsigned true_when[] = {
    [spdIpOffFiltType_equal] = PACKET_EQUAL,
    [spdIpOffFiltType_notEqual] = PACKET_LESS | PACKET_GREATER,
    [spdIpOffFiltType_arithmeticLess] = PACKET_GREATER,
    [spdIpOffFiltType_arithmeticGreaterOrEqual] = PACKET_LESS | PACKET_EQUAL,
    [spdIpOffFiltType_arithmeticGreater] = PACKET_LESS,
    [spdIpOffFiltType_arithmeticLessOrEqual] = PACKET_EQUAL | PACKET_GREATER,
};

struct comparison {
    struct arena *arena;
    enum family family;
    uint32_t offset;
    struct value value;
    size_t word_count;
};

/* True if the packet has that word, and it stands to the row's in one of the `orders`, which must
 * make up one range. */
static const struct expr *word_is(const struct comparison *comparison, size_t word, unsigned orders)
{
    size_t start = word * WORD_SIZE;
    struct test test = {TEST_BYTES, comparison->offset + (uint32_t)start,
                        .size = MIN(WORD_SIZE, comparison->value.size - start)};
    int64_t own = 0;
    for (size_t i = 0; i < test.size; i++) {
        own = own << 8 | ((const uint8_t *)comparison->value.data)[start + i];
        test.mask = test.mask << 8 | UINT8_MAX;
    }
    int64_t strict = (orders & PACKET_EQUAL) == 0;
    test.min = orders & PACKET_LESS ? 0 : own + strict;
    test.max = orders & PACKET_GREATER ? test.mask : own - strict;
    return test.min <= test.max ? expr_test(comparison->arena, comparison->family, &test)
                                : &expr_false;
}

static const struct expr *all_equal(const struct comparison *comparison)
{
    g_autofree const struct expr **words = g_new(const struct expr *, comparison->word_count);
    for (size_t word = 0; word < comparison->word_count; word++)
        words[word] = word_is(comparison, word, PACKET_EQUAL);
    return expr_join(comparison->arena, EXPR_AND, words, comparison->word_count);
}

/* The first word that differs decides. */
static const struct expr *in_order(const struct comparison *comparison, unsigned orders)
{
    struct arena *arena = comparison->arena;
    size_t word = comparison->word_count - 1;
    const struct expr *rest = word_is(comparison, word, orders);
    while (word-- > 0)
        rest = expr_or(arena, word_is(comparison, word, orders & ~(unsigned)PACKET_EQUAL),
                       expr_and(arena, word_is(comparison, word, PACKET_EQUAL), rest));
    return rest;
}

static const struct expr *compare(const struct comparison *comparison, unsigned orders)
{
    if (orders == PACKET_EQUAL)
        return all_equal(comparison);
    bool unequal = orders == (PACKET_LESS | PACKET_GREATER);
    if (!unequal && comparison->word_count == 1)
        return in_order(comparison, orders);

    const struct expr *long_enough = word_is(comparison, comparison->word_count - 1,
                                             PACKET_LESS | PACKET_EQUAL | PACKET_GREATER);
    return expr_and(comparison->arena, long_enough,
                    unequal ? expr_not(comparison->arena, all_equal(comparison))
                            : in_order(comparison, orders));
}

static const struct expr *lower(struct planner *planner, const struct row *row)
{
    struct comparison comparison = {
        .arena = planner->arena,
        .offset = (uint32_t)row_number(row, &spdIpOffFiltOffset),
        .value = row_value(row, &spdIpOffFiltValue),
    };
    comparison.word_count = (comparison.value.size + WORD_SIZE - 1) / WORD_SIZE;
    if (comparison.offset + comparison.value.size > LONGEST_PACKET)
        return &expr_false;

    const struct expr *families[FAMILY_COUNT];
    for (; comparison.family < FAMILY_COUNT; comparison.family++)
        families[comparison.family] =
            compare(&comparison, true_when[row_number(row, &spdIpOffFiltType)]);
    return expr_join(planner->arena, EXPR_OR, families, FAMILY_COUNT);
}

static const struct table_rules offset_rules = {.table = &spdIpOffsetFilterTable};

const struct plugin offset_filter_plugin = {
    .table = &spdIpOffsetFilterTable,
    .rules = (const struct table_rules *const[]){&offset_rules, NULL},
    .filter = lower,
};
