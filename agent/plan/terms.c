#include "plan/terms.h"

#include "base/hash.h"

#include <stdlib.h>

/* An AND of two ORs is multiplied out only up to this many terms. */
enum { MAX_PRODUCT = 32 };

struct terms {
    const struct term *items; /* without outcomes */
    size_t count;
};

struct expander {
    struct arena *arena;
    enum family family;
    GHashTable *terms; /* hash of an operation -> struct terms */
    GHashTable *trees; /* hash of an expression -> struct node */
};

struct expander *expander_new(struct arena *arena, enum family family)
{
    struct expander *expander = g_new(struct expander, 1);
    *expander = (struct expander){arena, family, g_hash_table_new(NULL, NULL),
                                  g_hash_table_new(NULL, NULL)};
    return expander;
}

void expander_free(struct expander *expander)
{
    g_hash_table_unref(expander->terms);
    g_hash_table_unref(expander->trees);
    g_free(expander);
}

static struct terms expand(struct expander *expander, const struct expr *expr);

static struct terms one_term(struct expander *expander, const struct box *box,
                             const struct condition *conditions)
{
    return (struct terms){
        arena_make(expander->arena, struct term, .box = *box, .conditions = conditions), 1};
}

/* One term for any packet, which leaves the whole expression to a condition. */
static struct terms as_condition(struct expander *expander, const struct expr *expr, bool negated)
{
    struct condition *condition = arena_make(expander->arena, struct condition, .negated = negated);
    if (expr->kind == EXPR_TEST && !negated) {
        condition->test = expr->test;
        return one_term(expander, &BOX_ANY, condition);
    }

    condition->tree = g_hash_table_lookup(expander->trees, hash_as_key(expr->hash));
    if (condition->tree == NULL) {
        g_autoptr(GPtrArray) terms = g_ptr_array_new();
        expander_add(expander, expr, NULL, terms);
        condition->tree = expander_tree(expander, terms);
        g_hash_table_insert(expander->trees, hash_as_key(expr->hash), (void *)condition->tree);
    }
    return one_term(expander, &BOX_ANY, condition);
}

static struct terms expand_not(struct expander *expander, const struct expr *operand)
{
    if (expand(expander, operand).count == 0)
        return one_term(expander, &BOX_ANY, NULL);
    return as_condition(expander, operand, true);
}

static struct terms expand_or(struct expander *expander, const struct expr *expr)
{
    g_autoptr(GArray) all = g_array_new(FALSE, FALSE, sizeof(struct term));
    for (size_t i = 0; i < expr->operand_count; i++) {
        struct terms terms = expand(expander, expr->operands[i]);
        g_array_append_vals(all, terms.items, (guint)terms.count);
    }
    return (struct terms){arena_copy(expander->arena, all->data, all->len * sizeof(struct term)),
                          all->len};
}

static const struct condition *both(struct arena *arena, const struct condition *copied,
                                    const struct condition *shared)
{
    if (shared == NULL)
        return copied;
    for (; copied; copied = copied->next) {
        struct condition *copy = arena_copy(arena, copied, sizeof *copied);
        copy->next = shared;
        shared = copy;
    }
    return shared;
}

static struct terms multiply(struct expander *expander, struct terms a, struct terms b)
{
    struct term *items = arena_alloc(expander->arena, a.count * b.count * sizeof *items);
    size_t count = 0;
    for (const struct term *x = a.items; x < a.items + a.count; x++)
        for (const struct term *y = b.items; y < b.items + b.count; y++)
            if (box_overlaps(&x->box, &y->box))
                items[count++] = (struct term){
                    .box = box_intersection(&x->box, &y->box),
                    .conditions = both(expander->arena, y->conditions, x->conditions),
                };
    return (struct terms){items, count};
}

struct operand {
    const struct expr *expr;
    struct terms terms;
    size_t position;
};

static int fewest_terms_first(const void *a, const void *b)
{
    const struct operand *x = a;
    const struct operand *y = b;
    if (x->terms.count != y->terms.count)
        return x->terms.count < y->terms.count ? -1 : 1;
    return x->position < y->position ? -1 : 1;
}

static struct terms expand_and(struct expander *expander, const struct expr *expr)
{
    g_autofree struct operand *operands = g_new(struct operand, expr->operand_count);
    for (size_t i = 0; i < expr->operand_count; i++)
        operands[i] = (struct operand){expr->operands[i], expand(expander, expr->operands[i]), i};
    qsort(operands, expr->operand_count, sizeof *operands, fewest_terms_first);

    struct terms product = operands[0].terms;
    for (size_t i = 1; i < expr->operand_count && product.count != 0; i++) {
        struct terms factor = operands[i].terms;
        if (product.count > 1 && product.count * factor.count > MAX_PRODUCT)
            factor = as_condition(expander, operands[i].expr, false);
        product = multiply(expander, product, factor);
    }
    return product;
}

static struct terms expand_operation(struct expander *expander, const struct expr *expr)
{
    struct terms *terms = g_hash_table_lookup(expander->terms, hash_as_key(expr->hash));
    if (terms)
        return *terms;

    terms = arena_alloc(expander->arena, sizeof *terms);
    if (expr->kind == EXPR_NOT)
        *terms = expand_not(expander, expr->operands[0]);
    else if (expr->kind == EXPR_OR)
        *terms = expand_or(expander, expr);
    else
        *terms = expand_and(expander, expr);
    g_hash_table_insert(expander->terms, hash_as_key(expr->hash), terms);
    return *terms;
}

static struct terms expand(struct expander *expander, const struct expr *expr)
{
    static const struct term none[1];
    bool here = expr->family == expander->family;
    if (expr->operand_count != 0)
        return expand_operation(expander, expr);
    if (expr->kind == EXPR_TRUE)
        return one_term(expander, &BOX_ANY, NULL);
    if (expr->kind == EXPR_BOX && here)
        return one_term(expander, expr->box, NULL);
    if (expr->kind == EXPR_TEST && here)
        return as_condition(expander, expr, false);
    return (struct terms){none, 0};
}

void expander_add(struct expander *expander, const struct expr *expr, const struct outcome *outcome,
                  GPtrArray *terms)
{
    struct terms found = expand(expander, expr);
    for (size_t i = 0; i < found.count; i++) {
        struct term *term = arena_copy(expander->arena, &found.items[i], sizeof *term);
        term->outcome = outcome;
        g_ptr_array_add(terms, term);
    }
}

const struct node *expander_tree(struct expander *expander, const GPtrArray *terms)
{
    return tree_build(expander->arena, (const struct term *const *)terms->pdata, terms->len);
}
