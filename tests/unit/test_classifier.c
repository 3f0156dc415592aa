/* The decision tree, and the chains made from it, against the plain meaning of a policy: evaluate
 * each filter in turn. */
#include "netfilter/walk.h"
#include "plan/difference.h"
#include "plan/listing.h"
#include "plan/workshop.h"
#include "unit.h"

struct sample {
    struct box point;
    uint8_t tests; /* bit N: whether test N holds */
};

struct world {
    struct workshop *workshop;
    struct arena *arena;
    GRand *random;
    GPtrArray *filters;
    const struct node *tree;
    size_t steps;
};

static struct world world_new(guint32 seed)
{
    return (struct world){workshop_new(),    arena_new(), g_rand_new_with_seed(seed),
                          g_ptr_array_new(), NULL,        0};
}

static void world_clear(struct world *world)
{
    workshop_free(world->workshop);
    arena_free(world->arena);
    g_rand_free(world->random);
    g_ptr_array_unref(world->filters);
}

static unsigned below(struct world *world, unsigned limit)
{
    return (unsigned)g_rand_int_range(world->random, 0, (gint32)limit);
}

static bool passes(const struct test *test, const struct sample *sample)
{
    return sample->tests >> test->offset & 1;
}

static bool holds(const struct expr *expr, const struct sample *sample)
{
    if (expr->kind == EXPR_BOX)
        return expr->family == FAMILY_IPV4 && box_contains(expr->box, &sample->point);
    if (expr->kind == EXPR_TEST)
        return passes(expr->test, sample);
    if (expr->kind == EXPR_NOT)
        return !holds(expr->operands[0], sample);
    for (size_t i = 0; i < expr->operand_count; i++)
        if (holds(expr->operands[i], sample) == (expr->kind == EXPR_OR))
            return expr->kind == EXPR_OR;
    return expr->kind == EXPR_AND || expr->kind == EXPR_TRUE;
}

static const struct term *walk_tree(struct world *world, const struct node *node,
                                    const struct sample *sample);

static bool satisfies(struct world *world, const struct condition *condition,
                      const struct sample *sample)
{
    if (condition->kind == CONDITION_TEST)
        return passes(condition->test, sample);
    if (condition->kind == CONDITION_TREE)
        return walk_tree(world, condition->tree, sample) != NULL;
    if (condition->kind == CONDITION_NOT)
        return !satisfies(world, condition->operands[0], sample);
    for (size_t i = 0; i < condition->operand_count; i++)
        if (satisfies(world, condition->operands[i], sample) == (condition->kind == CONDITION_OR))
            return condition->kind == CONDITION_OR;
    return condition->kind == CONDITION_AND;
}

static bool matches(struct world *world, const struct term *term, const struct sample *sample)
{
    world->steps++;
    return box_contains(&term->box, &sample->point) &&
           (term->condition == NULL || satisfies(world, term->condition, sample));
}

static const struct term *walk_tree(struct world *world, const struct node *node,
                                    const struct sample *sample)
{
    if (node->kind == NODE_CUT) {
        world->steps++;
        return walk_tree(
            world, box_contains(&node->cut, &sample->point) ? node->first : node->second, sample);
    }
    if (node->kind == NODE_SEQUENCE) {
        const struct term *term = walk_tree(world, node->first, sample);
        return term ? term : walk_tree(world, node->second, sample);
    }
    for (size_t i = 0; i < node->term_count; i++)
        if (matches(world, node->terms[i], sample))
            return node->terms[i];
    return NULL;
}

/* Each outcome's number is the position of its filter, from 1. */
static void plant(struct world *world)
{
    struct listing listing = listing_new(world->workshop);
    for (unsigned i = 0; i < world->filters->len; i++)
        listing_add(&listing, world->filters->pdata[i], &(struct outcome){OUTCOME_STEER, i + 1});
    const struct node *trees[FAMILY_COUNT];
    listing_finish(&listing, trees);
    world->tree = trees[FAMILY_IPV4];
}

static size_t size_of(const struct node *node, GHashTable *seen);

static size_t condition_size(const struct condition *condition, GHashTable *seen)
{
    size_t size = condition ? 1 + size_of(condition->tree, seen) : 0;
    for (size_t i = 0; condition && i < condition->operand_count; i++)
        size += condition_size(condition->operands[i], seen);
    return size;
}

static size_t size_of(const struct node *node, GHashTable *seen)
{
    if (node == NULL || !g_hash_table_add(seen, (void *)node))
        return 0;
    size_t size = 1 + size_of(node->first, seen) + size_of(node->second, seen);
    for (size_t i = 0; node->kind == NODE_LEAF && i < node->term_count; i++)
        size += 1 + condition_size(node->terms[i]->condition, seen);
    return size;
}

static size_t tree_size(const struct world *world)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    return size_of(world->tree, seen);
}

/* Addresses vary in their first `bits` bits, so that few bits make the filters overlap. */
static struct sample random_sample(struct world *world, unsigned bits)
{
    struct sample sample = {.tests = (uint8_t)below(world, 256)};
    sample.point.protocol = below(world, 2) ? IPPROTO_TCP : IPPROTO_UDP;
    for (enum end end = SOURCE; end < END_COUNT; end++) {
        sample.point.address[end] = (bits128)g_rand_int(world->random) << 96 & bits_mask(bits);
        sample.point.length[end] = 32;
        sample.point.ports[end].min = sample.point.ports[end].max = (uint16_t)below(world, 40);
    }
    return sample;
}

static const struct expr *random_box(struct world *world, unsigned bits, unsigned percent_wild)
{
    struct box box = random_sample(world, bits).point;
    bool any_protocol = below(world, 4) == 0;
    box.protocol = (int16_t)(any_protocol ? ANY_PROTOCOL : box.protocol);
    enum end may_be_wild = below(world, END_COUNT);
    for (enum end end = SOURCE; end < END_COUNT; end++) {
        bool wild = end == may_be_wild && below(world, 100) < percent_wild;
        box.length[end] = (uint8_t)(wild ? 0 : bits - below(world, 3));
        box.address[end] &= bits_mask(box.length[end]);
        box.ports[end].max += below(world, 2) * below(world, 20);
        if (any_protocol || below(world, end == SOURCE ? 8 : 2) != 0)
            box.ports[end] = BOX_ANY.ports[end];
    }
    return expr_box(world->arena, below(world, 16) ? FAMILY_IPV4 : FAMILY_IPV6, &box);
}

static const struct expr *random_filter(struct world *world, unsigned depth)
{
    uint8_t which = (uint8_t)below(world, 8);
    unsigned choice = depth == 0 ? below(world, 5) : below(world, 12);
    if (choice == 0)
        return expr_test(world->arena, FAMILY_IPV4, &(struct test){TEST_BYTES, which});
    if (choice < 5)
        return random_box(world, 3, 80);
    if (choice < 7)
        return expr_not(world->arena, random_filter(world, depth - 1));

    const struct expr *operands[8];
    size_t count = choice < 10 ? 2 + below(world, 2) : 1 + below(world, 8);
    for (size_t i = 0; i < count; i++)
        operands[i] = random_filter(world, depth - 1);
    return expr_join(world->arena, choice < 10 ? EXPR_AND : EXPR_OR, operands, count);
}

static bool meets(const struct match *match, const struct sample *sample, uint32_t mark)
{
    if (match->kind == MATCH_BOX)
        return box_contains(match->box, &sample->point);
    if (match->kind == MATCH_TEST)
        return passes(match->test, sample);
    return ((mark & match->mask) == match->value) == (match->kind == MATCH_MARK);
}

/* Does as the kernel would, and returns the mark. */
static uint32_t run(const struct chain *chain, const struct sample *sample, uint32_t mark)
{
    for (const struct rule *rule = chain->rules; rule < chain->rules + chain->rule_count; rule++) {
        bool all = true;
        for (size_t i = 0; i < rule->match_count && all; i++)
            all = meets(&rule->matches[i], sample, mark);
        if (all && rule->target == TARGET_MARK)
            mark = (mark & ~rule->mask) ^ rule->value;
        if (all && (rule->target == TARGET_CALL || rule->target == TARGET_GOTO))
            mark = run(rule->chain, sample, mark);
        if (all && (rule->target == TARGET_RETURN || rule->target == TARGET_GOTO))
            break;
    }
    return mark;
}

/* Lowers the tree to chains that nest no deeper than `max_depth`, unless that is 0. */
static void assert_chains_agree(struct world *world, unsigned bits, unsigned max_depth)
{
    struct marks marks;
    marks_divide(UINT32_MAX, &marks);
    struct ruleset *ruleset = ruleset_new(FAMILY_IPV4);
    struct plan plan = {0};
    struct dialect dialect = {max_depth, true, max_depth % 2 * 3, max_depth ? 0 : 12};
    struct walker walker;
    walker_init(&walker, ruleset, &plan, &marks, &dialect);
    struct draft *draft = chain_begin(ruleset, "root");
    walk(&walker, draft, marks.ask_egress, world->tree, VIEW_HEADER, 1);
    const struct chain *root = chain_end(draft);
    assert_in_range(root->depth, 1, max_depth ? max_depth : 100);

    for (size_t n = 0; n < 100; n++) {
        struct sample sample = random_sample(world, bits);
        const struct term *term = walk_tree(world, world->tree, &sample);
        assert_int_equal(run(root, &sample, 0),
                         term ? marks_departure(&marks, term->outcome->number) : marks.ask_egress);
    }
    walker_clear(&walker);
    ruleset_free(ruleset);
}

/* Returns how many of the samples matched some filter. */
static size_t assert_agreement(struct world *world, unsigned bits, size_t samples)
{
    size_t matched = 0;
    for (size_t n = 0; n < samples; n++) {
        struct sample sample = random_sample(world, bits);
        unsigned first = 0;
        for (unsigned i = 0; i < world->filters->len && first == 0; i++)
            first = holds(world->filters->pdata[i], &sample) ? i + 1 : 0;
        const struct term *term = walk_tree(world, world->tree, &sample);
        assert_int_equal(term ? term->outcome->number : 0, first);
        matched += first != 0;
    }
    return matched;
}

TEST(overlapping_boxes_keep_their_order)
{
    size_t matched = 0;
    for (guint32 seed = 0; seed < 40; seed++) {
        struct world world = world_new(seed);
        unsigned bits = 5 + seed % 6;
        for (unsigned n = 1 + below(&world, 600); n > 0; n--)
            g_ptr_array_add(world.filters, (void *)random_box(&world, bits, seed % 5 * 20));
        plant(&world);
        matched += assert_agreement(&world, bits, 250);
        assert_chains_agree(&world, bits, 0);
        assert_chains_agree(&world, bits, 3 + seed % 5);
        world_clear(&world);
    }
    assert_in_range(matched, 2000, 9000);
}

TEST(compound_filters_keep_their_meaning)
{
    size_t matched = 0;
    for (guint32 seed = 0; seed < 300; seed++) {
        struct world world = world_new(seed);
        for (unsigned n = 1 + below(&world, 12); n > 0; n--) {
            const struct expr *scope = random_box(&world, 3, 100);
            g_ptr_array_add(world.filters,
                            (void *)expr_and(world.arena, scope, random_filter(&world, 4)));
        }
        plant(&world);
        matched += assert_agreement(&world, 3, 100);
        assert_chains_agree(&world, 3, seed % 2 ? 0 : 8);
        world_clear(&world);
    }
    assert_in_range(matched, 3000, 27000);
}

TEST(ten_thousand_rules_take_a_few_dozen_tests)
{
    struct world world = world_new(1);
    for (unsigned n = 0; n < 10000; n++)
        g_ptr_array_add(world.filters, (void *)random_box(&world, 24, 0));
    plant(&world);
    assert_agreement(&world, 24, 100);
    assert_in_range(world.steps / 100, 10, 24);
    assert_in_range(tree_size(&world), 9000, 20000);
    assert_chains_agree(&world, 24, 8);
    world_clear(&world);
}

TEST(changing_one_rule_builds_only_a_few_nodes)
{
    struct world world = world_new(4);
    for (unsigned n = 0; n < 5000; n++)
        g_ptr_array_add(world.filters, (void *)random_box(&world, 16, 0));
    plant(&world);
    guint before = g_hash_table_size(world.workshop->forest.nodes);
    for (unsigned n = 0; n < 20; n++) {
        world.filters->pdata[below(&world, 5000)] = (void *)random_box(&world, 16, 0);
        plant(&world);
    }
    assert_in_range(g_hash_table_size(world.workshop->forest.nodes) - before, 20, 20 * 40);
    world_clear(&world);
}

static const struct term *first_match(const GPtrArray *terms, const struct sample *sample)
{
    for (size_t i = 0; i < terms->len; i++)
        if (box_contains(&((const struct term *)terms->pdata[i])->box, &sample->point))
            return terms->pdata[i];
    return NULL;
}

static struct term *random_term(struct world *world)
{
    const struct box *box = random_box(world, 4, 30)->box;
    return arena_make(world->arena, struct term, .box = *box, .hash = g_rand_int(world->random));
}

/* Adds a term, removes one, or moves one. */
static void edit(struct world *world, GPtrArray *terms)
{
    unsigned kind = below(world, 3);
    void *term =
        kind ? g_ptr_array_steal_index(terms, below(world, terms->len)) : random_term(world);
    if (kind != 1)
        g_ptr_array_insert(terms, (gint)below(world, terms->len + 1), term);
}

TEST(edits_change_first_matches_only_within_their_region)
{
    size_t changed = 0;
    for (guint32 seed = 0; seed < 200; seed++) {
        struct world world = world_new(seed);
        g_autoptr(GPtrArray) former = g_ptr_array_new();
        for (unsigned n = 10 + below(&world, 200); n > 0; n--)
            g_ptr_array_add(former, random_term(&world));
        g_autoptr(GPtrArray) terms = g_ptr_array_copy(former, NULL, NULL);
        for (unsigned n = 1 + seed % 6; n > 0; n--)
            edit(&world, terms);

        g_autoptr(GArray) region = g_array_new(FALSE, FALSE, sizeof(struct box));
        assert_true(terms_difference(former, terms, region, 12));
        g_autoptr(GPtrArray) within = terms_within(terms, region);
        for (size_t n = 0; n < 200; n++) {
            struct sample sample = random_sample(&world, 4);
            bool inside = false;
            for (size_t i = 0; i < region->len; i++)
                inside |= box_contains(&g_array_index(region, struct box, i), &sample.point);
            assert_ptr_equal(first_match(inside ? within : former, &sample),
                             first_match(terms, &sample));
            changed += first_match(former, &sample) != first_match(terms, &sample);
        }
        g_autoptr(GPtrArray) none = g_ptr_array_new();
        assert_false(terms_difference(former, none, g_array_set_size(region, 0), 9));
        world_clear(&world);
    }
    assert_in_range(changed, 200, 20000);
}

TEST(wildcards_do_not_multiply_the_rules)
{
    struct world world = world_new(2);
    for (unsigned n = 0; n < 5000; n++)
        g_ptr_array_add(world.filters, (void *)random_box(&world, 24, 20));
    plant(&world);
    assert_agreement(&world, 24, 100);
    assert_in_range(world.steps / 100, 10, 250);
    assert_in_range(tree_size(&world), 4000, 40000);
    world_clear(&world);
}

TEST(an_and_of_many_ors_grows_in_proportion)
{
    struct world world = world_new(3);
    const struct expr *clauses[40];
    for (size_t i = 0; i < G_N_ELEMENTS(clauses); i++)
        clauses[i] = expr_or(world.arena, expr_not(world.arena, random_box(&world, 4, 100)),
                             expr_not(world.arena, random_box(&world, 4, 100)));
    g_ptr_array_add(world.filters,
                    (void *)expr_join(world.arena, EXPR_AND, clauses, G_N_ELEMENTS(clauses)));
    plant(&world);
    assert_in_range(assert_agreement(&world, 4, 500), 1, 499);
    assert_in_range(tree_size(&world), 40, 1000);
    world_clear(&world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(overlapping_boxes_keep_their_order),
        cmocka_unit_test(compound_filters_keep_their_meaning),
        cmocka_unit_test(ten_thousand_rules_take_a_few_dozen_tests),
        cmocka_unit_test(changing_one_rule_builds_only_a_few_nodes),
        cmocka_unit_test(edits_change_first_matches_only_within_their_region),
        cmocka_unit_test(wildcards_do_not_multiply_the_rules),
        cmocka_unit_test(an_and_of_many_ors_grows_in_proportion),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
