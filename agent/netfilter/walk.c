/* A cut is one rule: if the packet is in the box, go to the chain of that side. The other side
 * follows in the same chain. Where a jump is dear, or chains may nest only so deep, a chain takes
 * in the cuts of any side that holds too large a share of its terms, and tests their intersections
 * in order. */
#include "netfilter/walk.h"

#include "base/hash.h"
#include "netfilter/verdict.h"

enum {
    UNLIMITED = UINT16_MAX,
    CONDITION_ROOM = 3, /* for the tree of a condition, where there is a limit */
    INLINE_TERMS = 2,
};

/* One tree being lowered. */
struct job {
    struct walker *walker;
    enum view view;
    bool is_condition;
    uint64_t context; /* all else that the chains depend on */
};

struct lowered {
    const struct chain *chain;
    unsigned below; /* the depth of the deepest chain that a term leads to */
};

/* One chain being filled. */
struct filling {
    const struct job *job;
    struct draft *draft;
    unsigned room; /* how deep the chains that it leads to may be */
    unsigned below;
    size_t most_terms; /* that a cut may hand to another chain */
};

static const struct chain *marking(struct ruleset *ruleset, const char *role, uint32_t value,
                                   uint32_t mask)
{
    struct draft *draft = chain_begin(ruleset, role);
    then_mark(draft, value, mask);
    return chain_end(draft);
}

void walker_init(struct walker *walker, struct ruleset *ruleset, const struct plan *plan,
                 const struct marks *marks, const struct dialect *dialect)
{
    uint32_t asks = marks->ask_ingress | marks->ask_egress;
    *walker = (struct walker){
        .ruleset = ruleset,
        .plan = plan,
        .marks = marks,
        .dialect = dialect,
        .asks = asks,
        .guards = g_hash_table_new(NULL, NULL),
        .port_steering = g_new0(const struct chain *, plan->port_count),
        .answered = marking(ruleset, "answer", 0, asks),
        .affirmed = marking(ruleset, "true", marks->truth, marks->truth),
    };
}

void walker_clear(struct walker *walker)
{
    g_hash_table_unref(walker->guards);
    g_free(walker->port_steering);
}

uint32_t walker_ask(const struct walker *walker, enum direction direction)
{
    return direction == INGRESS ? walker->marks->ask_ingress : walker->marks->ask_egress;
}

static struct lowered lower(const struct job *job, const struct node *node, unsigned room);

static const struct chain *subtree(struct filling *filling, const struct node *node)
{
    struct lowered lowered = lower(filling->job, node, filling->room);
    filling->below = MAX(filling->below, lowered.below);
    return lowered.chain;
}

static void return_if_matched(struct filling *filling)
{
    const struct walker *walker = filling->job->walker;
    if (filling->job->is_condition)
        unless_mark(filling->draft, 0, walker->marks->truth);
    else
        if_mark(filling->draft, 0, walker->asks);
    then_return(filling->draft);
}

/* Every term of the tree that lies within the box, in an order that keeps the first match. */
static void add_terms(struct filling *filling, const struct node *node, const struct box *within)
{
    const struct job *job = filling->job;
    for (; node->kind != NODE_LEAF; node = node->second) {
        const struct box *cut = node->kind == NODE_CUT ? &node->cut : within;
        if (box_overlaps(within, cut)) {
            struct box narrower = box_intersection(within, cut);
            add_terms(filling, node->first, &narrower);
        }
    }
    for (size_t i = 0; i < node->term_count; i++) {
        const struct box *box = &node->terms[i]->box;
        if (!box_overlaps(within, box))
            continue;
        if (box_contains(within, box)) {
            if_lasting_box(filling->draft, box, job->view);
        } else {
            struct box narrower = box_intersection(within, box);
            if_box(filling->draft, &narrower, job->view);
        }
        if (then_term(job->walker, filling->draft, node->terms[i], job->view, &filling->below))
            return_if_matched(filling);
    }
}

static bool is_short(const struct filling *filling, const struct node *node)
{
    return node->kind == NODE_LEAF || node->term_count <= filling->job->walker->dialect->leaf_terms;
}

/* Sends each packet in the box on its way. */
static void add_branch(struct filling *filling, const struct node *node, const struct box *within)
{
    for (; node->kind == NODE_CUT && node->term_count > filling->most_terms; node = node->second) {
        if (box_overlaps(within, &node->cut)) {
            struct box narrower = box_intersection(within, &node->cut);
            add_branch(filling, node->first, &narrower);
        }
    }
    if_box(filling->draft, within, filling->job->view);
    then_goto(filling->draft, subtree(filling, node));
}

/* Goes on to the next rule only with a packet that matches nothing in the tree. */
static void add_attempt(struct filling *filling, const struct node *node)
{
    for (; node->kind == NODE_SEQUENCE; node = node->second)
        add_attempt(filling, node->first);
    if (is_short(filling, node)) {
        add_terms(filling, node, &BOX_ANY);
    } else {
        then_call(filling->draft, subtree(filling, node));
        return_if_matched(filling);
    }
}

static void add_node(struct filling *filling, const struct node *node)
{
    for (; !is_short(filling, node); node = node->second) {
        if (node->kind == NODE_CUT)
            add_branch(filling, node->first, &node->cut);
        else
            add_attempt(filling, node->first);
    }
    add_terms(filling, node, &BOX_ANY);
}

/* The least that gets from so many terms down to a leaf in so many chains. */
static size_t fan_out(size_t term_count, unsigned levels)
{
    for (size_t fan = 2;; fan++) {
        size_t reach = LEAF_TERMS;
        for (unsigned level = 0; level < levels && reach < term_count; level++)
            reach *= fan;
        if (reach >= term_count)
            return fan;
    }
}

static struct lowered fill(const struct job *job, const struct node *node, unsigned room)
{
    struct filling filling = {job, chain_begin(job->walker->ruleset, "tree"), UNLIMITED};
    size_t fan = job->walker->dialect->fan_out;
    bool flat = false;
    if (room != UNLIMITED) {
        unsigned below = lower(job, node, UNLIMITED).below;
        filling.room = room - 1;
        flat = filling.room <= below;
        if (!flat)
            fan = MAX(fan, fan_out(node->term_count, filling.room - below));
    }
    filling.most_terms = MAX(node->term_count / MAX(fan, 1), LEAF_TERMS);
    if (flat)
        add_terms(&filling, node, &BOX_ANY);
    else
        add_node(&filling, node);
    return (struct lowered){chain_end(filling.draft), filling.below};
}

static struct lowered lower(const struct job *job, const struct node *node, unsigned room)
{
    if (room != UNLIMITED) {
        struct lowered tall = lower(job, node, UNLIMITED);
        if (tall.chain == NULL || tall.chain->depth <= room)
            return tall;
    }
    struct ruleset *ruleset = job->walker->ruleset;
    void *id = hash_as_key(hash_number(node->hash, job->context + room));
    const struct lowered *known = g_hash_table_lookup(ruleset->lowered, id);
    if (known)
        return *known;
    struct lowered lowered = fill(job, node, room);
    g_hash_table_insert(ruleset->lowered, id, arena_copy(ruleset->arena, &lowered, sizeof lowered));
    return lowered;
}

void walk(struct walker *walker, struct draft *draft, uint32_t asks, const struct node *tree,
          enum view view, unsigned depth)
{
    struct job job = {walker, view, false, hash_number(view, false)};
    if (walker->classifies)
        job.context = hash_text(job.context, "classifies");
    for (size_t i = 0; i < walker->plan->port_count; i++)
        if (tree == walker->plan->route[walker->ruleset->family] && walker->port_steering[i])
            job.context = hash_number(job.context + i, walker->port_steering[i]->hash);

    unsigned limit = walker->dialect->max_depth;
    then_mark(draft, asks, walker->asks | walker->marks->truth);
    then_call(draft, lower(&job, tree, limit ? limit - depth : UNLIMITED).chain);
}

void walk_condition(struct walker *walker, struct draft *draft, const struct node *tree,
                    enum view view)
{
    if (tree->kind != NODE_LEAF || tree->term_count > INLINE_TERMS) {
        struct job job = {walker, view, true, hash_number(view, true)};
        unsigned room = walker->dialect->max_depth ? CONDITION_ROOM : UNLIMITED;
        then_call(draft, lower(&job, tree, room).chain);
        return;
    }
    for (size_t i = 0; i < tree->term_count; i++) {
        if_lasting_box(draft, &tree->terms[i]->box, view);
        then_mark(draft, walker->marks->truth, walker->marks->truth);
    }
}
