/* A cut sends each term to the side it lies on, and copies a term that straddles it to both. Wild
 * fields make many terms straddle, and copying them at every level would grow the tree without
 * bound. So when copies would be too many, there are two ways out, both by walking two trees in
 * sequence:
 *
 *  - Straddling terms get a tree of their own, before or after the rest, where that cannot change
 *    which term matches first: they must not overlap any term that they move past.
 *  - Failing that, the list is halved in order.
 *
 * A leaf tests the whole box of each term, so a subtree is right wherever it hangs, and equal
 * lists share one. */
#include "plan/tree.h"

#include "base/hash.h"
#include "plan/cut.h"

#include <glib.h>

enum {
    LEAF_TERMS = 8,
    FEW_COPIES = 32,     /* up to one term in this many is copied without a second thought */
    MANY_COPIES = 4,     /* more than one in this many is too many... */
    SMALL_LIST = 32,     /* ...unless the list is no longer than this */
    SHADOW_REACH = 16,   /* how many leading terms are tried as covers for the later ones */
    OVERLAP_TESTS = 2048 /* for each term of a list, in the search for those that can move */
};

struct list {
    const struct term **terms;
    size_t count;
};

struct builder {
    struct arena *arena;
    GHashTable *built; /* hash of a list -> struct node */
};

static struct list list_new(size_t capacity)
{
    return (struct list){g_new(const struct term *, capacity), 0};
}

static const struct node *build(struct builder *builder, const struct term *const *terms,
                                size_t count);

static const struct node *build_and_free(struct builder *builder, struct list list)
{
    const struct node *node = build(builder, list.terms, list.count);
    g_free(list.terms);
    return node;
}

static struct node *sequence(struct builder *builder, const struct node *first,
                             const struct node *second)
{
    return arena_make(builder->arena, struct node, .kind = NODE_SEQUENCE, .first = first,
                      .second = second);
}

static bool straddles(const struct box *cut, const struct term *term)
{
    return box_overlaps(cut, &term->box) && !box_contains(cut, &term->box);
}

static void reverse(struct list list)
{
    for (size_t i = 0; i < list.count / 2; i++) {
        const struct term *term = list.terms[i];
        list.terms[i] = list.terms[list.count - 1 - i];
        list.terms[list.count - 1 - i] = term;
    }
}

static bool may_pass(const struct term *term, struct list others, size_t *tests_left)
{
    for (size_t i = others.count; i-- > 0; --*tests_left)
        if (*tests_left == 0 || box_overlaps(&term->box, &others.terms[i]->box))
            return false;
    return true;
}

/* Moves the straddling terms that can go to the end of the list, or to its front, out of it. */
static struct node *separate(struct builder *builder, struct list list, const struct cut *cut,
                             bool to_end)
{
    struct list moved = list_new(list.count);
    struct list kept = list_new(list.count);
    size_t tests_left = list.count * OVERLAP_TESTS;
    for (size_t i = 0; i < list.count; i++) {
        const struct term *term = list.terms[to_end ? list.count - 1 - i : i];
        struct list *into =
            straddles(&cut->box, term) && may_pass(term, kept, &tests_left) ? &moved : &kept;
        into->terms[into->count++] = term;
    }

    if (2 * moved.count < cut->inside + cut->outside - list.count) {
        g_free(moved.terms);
        g_free(kept.terms);
        return NULL;
    }
    if (to_end) {
        reverse(moved);
        reverse(kept);
    }
    const struct node *own = build_and_free(builder, moved);
    const struct node *rest = build_and_free(builder, kept);
    return to_end ? sequence(builder, rest, own) : sequence(builder, own, rest);
}

static struct node *divide(struct builder *builder, struct list list, const struct cut *cut)
{
    struct list inside = list_new(cut->inside);
    struct list outside = list_new(cut->outside);
    for (size_t i = 0; i < list.count; i++) {
        if (box_overlaps(&cut->box, &list.terms[i]->box))
            inside.terms[inside.count++] = list.terms[i];
        if (!box_contains(&cut->box, &list.terms[i]->box))
            outside.terms[outside.count++] = list.terms[i];
    }
    const struct node *first = build_and_free(builder, inside);
    const struct node *second = build_and_free(builder, outside);
    return arena_make(builder->arena, struct node, .kind = NODE_CUT, .cut = cut->box,
                      .first = first, .second = second);
}

static struct node *make_node(struct builder *builder, struct list list)
{
    struct cut cut;
    if (list.count <= LEAF_TERMS || !cut_choose(list.terms, list.count, &cut))
        return arena_make(builder->arena, struct node, .kind = NODE_LEAF, .term_count = list.count,
                          .terms =
                              arena_copy(builder->arena, list.terms, list.count * sizeof(void *)));

    size_t copies = cut.inside + cut.outside - list.count;
    if (copies * FEW_COPIES <= list.count)
        return divide(builder, list, &cut);

    struct node *node = separate(builder, list, &cut, true);
    if (node == NULL)
        node = separate(builder, list, &cut, false);
    if (node != NULL)
        return node;
    if (copies * MANY_COPIES <= list.count || list.count <= SMALL_LIST)
        return divide(builder, list, &cut);

    size_t half = list.count / 2;
    const struct node *first = build(builder, list.terms, half);
    return sequence(builder, first, build(builder, list.terms + half, list.count - half));
}

/* Leaves out terms that can never match first. It does not look for them all. */
static struct list without_shadowed(const struct term *const *terms, size_t count)
{
    struct list list = list_new(count);
    for (size_t i = 0; i < count; i++) {
        bool shadowed = false;
        for (size_t j = 0; j < MIN(list.count, SHADOW_REACH) && !shadowed; j++)
            shadowed =
                !list.terms[j]->conditions && box_contains(&list.terms[j]->box, &terms[i]->box);
        if (!shadowed)
            list.terms[list.count++] = terms[i];
        if (!terms[i]->conditions && box_is_any(&terms[i]->box))
            break;
    }
    return list;
}

static const struct node *build(struct builder *builder, const struct term *const *terms,
                                size_t count)
{
    void *id = hash_as_key(hash_bytes(0, terms, count * sizeof(void *)));
    struct node *node = g_hash_table_lookup(builder->built, id);
    if (node) {
        node->shared = true;
        return node;
    }

    struct list list = without_shadowed(terms, count);
    node = make_node(builder, list);
    g_free(list.terms);
    g_hash_table_insert(builder->built, id, node);
    return node;
}

const struct node *tree_build(struct arena *arena, const struct term *const *terms, size_t count)
{
    g_autoptr(GHashTable) built = g_hash_table_new(NULL, NULL);
    return build(&(struct builder){arena, built}, terms, count);
}
