#include "plan/terms.h"

#include "base/hash.h"

#include <stdlib.h>

/* An AND of two ORs is multiplied out only up to this many terms. */
enum { MAX_PRODUCT = 32 };

struct terms {
    const struct term *items;
    size_t count;
};

struct expander {
    struct forest *forest;
    enum family family;
    GHashTable *terms;      /* hash of an expression -> struct terms */
    GHashTable *conditions; /* hash of an expression -> struct condition */
};

struct expander *expander_new(struct forest *forest, enum family family)
{
    struct expander *expander = g_new(struct expander, 1);
    *expander = (struct expander){forest, family, g_hash_table_new(NULL, NULL),
                                  g_hash_table_new(NULL, NULL)};
    return expander;
}

void expander_free(struct expander *expander)
{
    g_hash_table_unref(expander->terms);
    g_hash_table_unref(expander->conditions);
    g_free(expander);
}

static struct term make_term(const struct box *box, const struct condition *condition)
{
    return (struct term){*box, hash_number(box_hash(box), condition ? condition->hash : 0),
                         condition, NULL};
}

static GArray *terms_new(void)
{
    return g_array_new(FALSE, FALSE, sizeof(struct term));
}

static struct terms keep(struct expander *expander, const GArray *terms)
{
    size_t size = terms->len * sizeof(struct term);
    return (struct terms){arena_copy(expander->forest->arena, terms->data, size), terms->len};
}

static struct terms expand(struct expander *expander, const struct expr *expr);

/* Takes over `operands`, and puts the one of the highest rank first. */
static const struct condition *combine(struct expander *expander, enum condition_kind kind,
                                       const struct condition **operands, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        const struct condition *operand = operands[i];
        if (operand->rank > operands[0]->rank) {
            operands[i] = operands[0];
            operands[0] = operand;
        }
    }
    struct condition *condition =
        arena_make(expander->forest->arena, struct condition, .kind = kind, .hash = kind,
                   .operands = operands, .operand_count = count);
    for (size_t i = 0; i < count; i++) {
        condition->hash = hash_number(condition->hash, operands[i]->hash);
        condition->rank = MAX(condition->rank, operands[i]->rank + (i != 0));
    }
    return condition;
}

static const struct condition *test_condition(struct expander *expander, const struct expr *expr)
{
    struct arena *arena = expander->forest->arena;
    return arena_make(arena, struct condition, .kind = CONDITION_TEST, .hash = expr->hash,
                      .test = test_copy(arena, expr->test));
}

static const struct condition *tree_condition(struct expander *expander, const GPtrArray *terms)
{
    const struct node *tree = tree_of(expander->forest, terms);
    return arena_make(expander->forest->arena, struct condition, .kind = CONDITION_TREE,
                      .rank = tree->kind != NODE_LEAF, .hash = tree->hash, .tree = tree);
}

/* Adds the terms to `boxes` if none has a condition. */
static bool gather_boxes(struct terms terms, GPtrArray *boxes)
{
    for (size_t i = 0; i < terms.count; i++)
        if (terms.items[i].condition)
            return false;
    for (size_t i = 0; i < terms.count; i++)
        g_ptr_array_add(boxes, (void *)&terms.items[i]);
    return true;
}

static const struct condition *as_condition(struct expander *expander, const struct expr *expr);

/* Follows the expression's own structure; the plain boxes of an OR share one tree. */
static const struct condition *operation_condition(struct expander *expander,
                                                   const struct expr *expr)
{
    const struct condition **operands =
        arena_alloc(expander->forest->arena, expr->operand_count * sizeof(void *));
    g_autoptr(GPtrArray) boxes = g_ptr_array_new();
    size_t count = 0;
    for (size_t i = 0; i < expr->operand_count; i++)
        if (expr->kind != EXPR_OR || !gather_boxes(expand(expander, expr->operands[i]), boxes))
            operands[count++] = as_condition(expander, expr->operands[i]);
    if (boxes->len != 0 || count == 0)
        operands[count++] = tree_condition(expander, boxes);
    enum condition_kind kind = expr->kind == EXPR_AND  ? CONDITION_AND
                               : expr->kind == EXPR_OR ? CONDITION_OR
                                                       : CONDITION_NOT;
    return combine(expander, kind, operands, count);
}

static const struct condition *as_condition(struct expander *expander, const struct expr *expr)
{
    const struct condition *condition =
        g_hash_table_lookup(expander->conditions, hash_as_key(expr->hash));
    if (condition)
        return condition;

    struct terms terms = expand(expander, expr);
    g_autoptr(GPtrArray) boxes = g_ptr_array_new();
    if (gather_boxes(terms, boxes))
        condition = tree_condition(expander, boxes);
    else if (terms.count == 1 && box_is_any(&terms.items[0].box))
        condition = terms.items[0].condition;
    else
        condition = operation_condition(expander, expr);
    g_hash_table_insert(expander->conditions, hash_as_key(expr->hash), (void *)condition);
    return condition;
}

static void add_unboxed(GArray *terms, const struct condition *condition)
{
    struct term term = make_term(&BOX_ANY, condition);
    g_array_append_val(terms, term);
}

static void add_or(struct expander *expander, const struct expr *expr, GArray *terms)
{
    for (size_t i = 0; i < expr->operand_count; i++)
        expander_add(expander, expr->operands[i], terms);

    /* Terms that give the tree nothing to cut on are better as one. */
    bool boxed = terms->len < 2;
    for (size_t i = 0; i < terms->len && !boxed; i++)
        boxed = !box_is_any(&g_array_index(terms, struct term, i).box);
    if (!boxed)
        add_unboxed(g_array_set_size(terms, 0), operation_condition(expander, expr));
}

static const struct condition *both(struct expander *expander, const struct condition *a,
                                    const struct condition *b)
{
    if (a == NULL || b == NULL)
        return a ? a : b;
    const struct condition *pair[] = {a, b};
    return combine(expander, CONDITION_AND, arena_copy(expander->forest->arena, pair, sizeof pair),
                   2);
}

static void multiply(struct expander *expander, GArray *product, struct terms factor)
{
    guint former = product->len;
    for (size_t i = 0; i < former; i++) {
        struct term x = g_array_index(product, struct term, i);
        for (const struct term *y = factor.items; y < factor.items + factor.count; y++) {
            if (!box_overlaps(&x.box, &y->box))
                continue;
            struct box box = box_intersection(&x.box, &y->box);
            struct term term = make_term(&box, both(expander, x.condition, y->condition));
            g_array_append_val(product, term);
        }
    }
    g_array_remove_range(product, 0, former);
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

static void add_and(struct expander *expander, const struct expr *expr, GArray *product)
{
    g_autofree struct operand *operands = g_new(struct operand, expr->operand_count);
    for (size_t i = 0; i < expr->operand_count; i++)
        operands[i] = (struct operand){expr->operands[i], expand(expander, expr->operands[i]), i};
    qsort(operands, expr->operand_count, sizeof *operands, fewest_terms_first);

    add_unboxed(product, NULL);
    for (size_t i = 0; i < expr->operand_count && product->len != 0; i++) {
        if (product->len == 1 || product->len * operands[i].terms.count <= MAX_PRODUCT) {
            multiply(expander, product, operands[i].terms);
        } else {
            struct term whole = make_term(&BOX_ANY, as_condition(expander, operands[i].expr));
            multiply(expander, product, (struct terms){&whole, 1});
        }
    }
}

static struct terms expand(struct expander *expander, const struct expr *expr)
{
    const struct terms *known = g_hash_table_lookup(expander->terms, hash_as_key(expr->hash));
    if (known)
        return *known;

    g_autoptr(GArray) terms = terms_new();
    if (expr->kind == EXPR_OR)
        add_or(expander, expr, terms);
    else if (expr->kind == EXPR_AND)
        add_and(expander, expr, terms);
    else if (expr->kind == EXPR_NOT && expand(expander, expr->operands[0]).count == 0)
        add_unboxed(terms, NULL);
    else if (expr->kind == EXPR_NOT)
        add_unboxed(terms, operation_condition(expander, expr));
    else
        expander_add(expander, expr, terms);

    struct terms kept = keep(expander, terms);
    g_hash_table_insert(expander->terms, hash_as_key(expr->hash),
                        arena_copy(expander->forest->arena, &kept, sizeof kept));
    return kept;
}

void expander_add(struct expander *expander, const struct expr *expr, GArray *terms)
{
    bool here = expr->family == expander->family;
    if (expr->operand_count != 0) {
        struct terms found = expand(expander, expr);
        g_array_append_vals(terms, found.items, (guint)found.count);
    } else if (expr->kind == EXPR_TRUE) {
        add_unboxed(terms, NULL);
    } else if (expr->kind == EXPR_BOX && here) {
        struct term term = make_term(expr->box, NULL);
        g_array_append_val(terms, term);
    } else if (expr->kind == EXPR_TEST && here && expr->test->kind != TEST_IKE) {
        add_unboxed(terms, test_condition(expander, expr));
    }
}
