#include "plan/expr.h"

#include "base/hash.h"

#include <glib.h>

const struct expr expr_false = {.kind = EXPR_FALSE, .hash = EXPR_FALSE};
const struct expr expr_true = {.kind = EXPR_TRUE, .hash = EXPR_TRUE};
const struct expr expr_broken = {.kind = EXPR_BROKEN, .hash = EXPR_BROKEN};

const struct expr *expr_box(struct arena *arena, enum family family, const struct box *box)
{
    return arena_make(arena, struct expr, .kind = EXPR_BOX,
                      .hash = hash_number(box_hash(box), family), .weight = 1, .family = family,
                      .box = arena_copy(arena, box, sizeof *box));
}

uint64_t test_hash(const struct test *test)
{
    int64_t numbers[] = {test->kind, test->offset,   test->mask,         test->min,
                         test->max,  test->revision, (int64_t)test->size};
    uint64_t hash = hash_bytes(0, numbers, sizeof numbers);
    hash = hash_text(hash, test->match ? test->match : "");
    return test->data ? hash_bytes(hash, test->data, test->size) : hash;
}

const struct test *test_copy(struct arena *arena, const struct test *test)
{
    struct test *copy = arena_copy(arena, test, sizeof *test);
    if (test->data)
        copy->data = arena_copy(arena, test->data, test->size);
    return copy;
}

const struct expr *expr_test(struct arena *arena, enum family family, const struct test *test)
{
    return arena_make(arena, struct expr, .kind = EXPR_TEST,
                      .hash = hash_number(test_hash(test), family), .weight = 1, .family = family,
                      .asks_ike = test->kind == TEST_IKE, .test = test_copy(arena, test));
}

static const struct expr *make_operation(struct arena *arena, enum expr_kind kind,
                                         const struct expr *const *operands, size_t count)
{
    struct expr *expr = arena_make(arena, struct expr, .kind = kind, .hash = kind,
                                   .operands = operands, .operand_count = (uint32_t)count);
    for (size_t i = 0; i < count; i++) {
        expr->hash = hash_number(expr->hash, operands[i]->hash);
        expr->asks_ike |= operands[i]->asks_ike;
        expr->weight = MIN(expr->weight + operands[i]->weight, INT32_MAX);
    }
    return expr;
}

const struct expr *expr_not(struct arena *arena, const struct expr *operand)
{
    switch (operand->kind) {
    case EXPR_FALSE:
        return &expr_true;
    case EXPR_TRUE:
        return &expr_false;
    case EXPR_BROKEN:
        return operand;
    case EXPR_NOT:
        return operand->operands[0];
    default:
        return make_operation(arena, EXPR_NOT, arena_copy(arena, &operand, sizeof(void *)), 1);
    }
}

const struct expr *expr_join(struct arena *arena, enum expr_kind and_or,
                             const struct expr *const *operands, size_t count)
{
    const struct expr *neutral = and_or == EXPR_AND ? &expr_true : &expr_false;
    const struct expr *decisive = expr_not(arena, neutral);
    const struct expr *result = neutral;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (operands[i] == &expr_broken)
            return &expr_broken;
        if (operands[i] != neutral && result != decisive) {
            result = operands[i];
            kept++;
        }
    }
    if (kept <= 1 || result == decisive)
        return result;

    const struct expr **copy = arena_alloc(arena, kept * sizeof(void *));
    for (size_t from = 0, to = 0; from < count; from++)
        if (operands[from] != neutral)
            copy[to++] = operands[from];
    return make_operation(arena, and_or, copy, kept);
}

const struct expr *expr_and(struct arena *arena, const struct expr *a, const struct expr *b)
{
    return expr_join(arena, EXPR_AND, (const struct expr *[]){a, b}, 2);
}

const struct expr *expr_or(struct arena *arena, const struct expr *a, const struct expr *b)
{
    return expr_join(arena, EXPR_OR, (const struct expr *[]){a, b}, 2);
}

const struct expr *expr_prefix(struct arena *arena, enum end end, const struct prefix *prefix)
{
    struct box box = BOX_ANY;
    box_set_prefix(&box, end, prefix);
    return expr_box(arena, address_family(&prefix->address), &box);
}
