/* A cut sends each term to the side it lies on, and copies a term that straddles it to both. Wild
 * fields make many terms straddle, and copying them at every level would grow the tree without
 * bound. So when copies would be too many, there are two ways out, both by walking two trees in
 * sequence:
 *
 *  - Straddling terms get a tree of their own, before or after the rest, where that cannot change
 *    which term matches first: they must not overlap any term that they move past.
 *  - Failing that, the list is split in order, where that best parts the two kinds.
 *
 * A leaf tests the whole box of each term, so a subtree is right wherever it hangs, and equal
 * lists share one, within a plan and from one plan to the next. A small change therefore builds
 * only the nodes between the root and the leaves that it touches. */
#include "plan/tree.h"

#include "base/hash.h"
#include "plan/cut.h"

enum {
    FEW_COPIES = 256,    /* up to one term in this many is copied without a second thought */
    MOST_COPIES = 28,    /* more than this many in a hundred are too many... */
    SMALL_LIST = 16,     /* ...unless the list is no longer than this */
    LEAST_SHARE = 10,    /* a split leaves at least one term in this many on each side */
    SHADOW_LIST = 256,   /* in a list up to this long... */
    SHADOW_REACH = 16,   /* ...this many leading terms are tried as covers for the later ones */
    OVERLAP_TESTS = 2048 /* for each term of a list, in the search for those that can move */
};

struct list {
    const struct term **terms;
    size_t count;
};

static struct list list_new(size_t capacity)
{
    return (struct list){g_new(const struct term *, capacity), 0};
}

static const struct node *build_and_free(struct forest *forest, struct list list)
{
    const struct node *node = tree_build(forest, list.terms, list.count);
    g_free(list.terms);
    return node;
}

static struct node *sequence(struct forest *forest, const struct node *first,
                             const struct node *second)
{
    return arena_make(forest->arena, struct node, .kind = NODE_SEQUENCE, .first = first,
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

/* Moves the straddling terms to the end of the list, or to its front. NULL if one cannot go. */
static struct node *separate(struct forest *forest, struct list list, const struct cut *cut,
                             bool to_end)
{
    struct list moved = list_new(list.count);
    struct list kept = list_new(list.count);
    size_t tests_left = list.count * OVERLAP_TESTS;
    for (size_t i = 0; i < list.count; i++) {
        const struct term *term = list.terms[to_end ? list.count - 1 - i : i];
        if (!straddles(&cut->box, term)) {
            kept.terms[kept.count++] = term;
        } else if (may_pass(term, kept, &tests_left)) {
            moved.terms[moved.count++] = term;
        } else {
            g_free(moved.terms);
            g_free(kept.terms);
            return NULL;
        }
    }
    if (to_end) {
        reverse(moved);
        reverse(kept);
    }
    const struct node *own = build_and_free(forest, moved);
    const struct node *rest = build_and_free(forest, kept);
    return to_end ? sequence(forest, rest, own) : sequence(forest, own, rest);
}

static struct node *divide(struct forest *forest, struct list list, const struct cut *cut)
{
    struct list inside = list_new(cut->inside);
    struct list outside = list_new(cut->outside);
    for (size_t i = 0; i < list.count; i++) {
        if (box_overlaps(&cut->box, &list.terms[i]->box))
            inside.terms[inside.count++] = list.terms[i];
        if (!box_contains(&cut->box, &list.terms[i]->box))
            outside.terms[outside.count++] = list.terms[i];
    }
    const struct node *first = build_and_free(forest, inside);
    const struct node *second = build_and_free(forest, outside);
    return arena_make(forest->arena, struct node, .kind = NODE_CUT, .cut = cut->box, .first = first,
                      .second = second);
}

/* The place before which the count of straddling terms is furthest from their even share. */
static size_t find_seam(struct list list, const struct cut *cut)
{
    int64_t straddling = (int64_t)(cut->inside + cut->outside - list.count);
    size_t margin = list.count / LEAST_SHARE;
    size_t seam = margin;
    int64_t surplus = 0; /* times the length of the list */
    int64_t greatest = 0;
    for (size_t i = 0; i < list.count - margin; i++) {
        if (i >= margin && ABS(surplus) > greatest) {
            greatest = ABS(surplus);
            seam = i;
        }
        surplus += straddles(&cut->box, list.terms[i]) * (int64_t)list.count - straddling;
    }
    return seam;
}

static struct node *make_node(struct forest *forest, struct list list)
{
    struct cut cut;
    if (list.count <= LEAF_TERMS || !cut_choose(list.terms, list.count, &cut))
        return arena_make(forest->arena, struct node, .kind = NODE_LEAF,
                          .terms =
                              arena_copy(forest->arena, list.terms, list.count * sizeof(void *)));

    size_t copies = cut.inside + cut.outside - list.count;
    if (copies * FEW_COPIES <= list.count)
        return divide(forest, list, &cut);

    struct node *node = separate(forest, list, &cut, true);
    if (node == NULL)
        node = separate(forest, list, &cut, false);
    if (node != NULL)
        return node;
    if (copies * 100 <= list.count * MOST_COPIES || list.count <= SMALL_LIST)
        return divide(forest, list, &cut);

    size_t seam = find_seam(list, &cut);
    const struct node *first = tree_build(forest, list.terms, seam);
    return sequence(forest, first, tree_build(forest, list.terms + seam, list.count - seam));
}

/* Leaves out terms that can never match first. It does not look for them all. */
static struct list without_shadowed(const struct term *const *terms, size_t count)
{
    size_t reach = count <= SHADOW_LIST ? SHADOW_REACH : 0;
    struct list list = list_new(count);
    for (size_t i = 0; i < count; i++) {
        bool shadowed = false;
        for (size_t j = 0; j < MIN(list.count, reach) && !shadowed; j++)
            shadowed =
                !list.terms[j]->condition && box_contains(&list.terms[j]->box, &terms[i]->box);
        if (!shadowed)
            list.terms[list.count++] = terms[i];
        if (!terms[i]->condition && box_contains(&terms[i]->box, &BOX_ANY))
            break;
    }
    return list;
}

const struct node *tree_build(struct forest *forest, const struct term *const *terms, size_t count)
{
    uint64_t hash = count;
    for (size_t i = 0; i < count; i++)
        hash = hash_number(hash, terms[i]->hash);
    struct node *node = g_hash_table_lookup(forest->nodes, hash_as_key(hash));
    if (node)
        return node;

    struct list list = without_shadowed(terms, count);
    node = make_node(forest, list);
    node->hash = hash;
    node->term_count = list.count;
    g_free(list.terms);
    g_hash_table_insert(forest->nodes, hash_as_key(hash), node);
    return node;
}
