/* What one plan leaves for the next, so that a small change to a large policy is quick.
 *
 * Terms and trees are found again by their content. What is read from rows is kept as a memo, with
 * the look-ups and the other memos that it was made from, and serves until one of those changes.
 * Nothing is freed piecemeal: when too much has gone stale, the workshop starts again empty. */
#pragma once

#include "plan/read_set.h"
#include "plan/terms.h"
#include "store/store.h"

struct workshop {
    struct arena *arena;
    struct forest forest;
    struct expander *expanders[FAMILY_COUNT];
    GHashTable *expansions; /* see listing.c */
    GHashTable *memos;      /* id -> struct memo */
    GHashTable *lineups;    /* see members.c */
    struct read_set *reads;

    struct store *store;
    GArray *trail;   /* uint64_t: what the memos being made depend on so far */
    unsigned making; /* how many are */
    uint32_t run;    /* counts the plans */
    uint32_t epoch;  /* counts the times that it has started again */
};

/* The first member of whatever is remembered. */
struct memo {
    uint64_t clock; /* the store's, when it was last known to be good */
    const uint64_t *sources;
    uint32_t source_count;
    uint32_t good_in_run;
};

struct workshop *workshop_new(void);
void workshop_free(struct workshop *workshop);

/* Around each plan. The result is a reference to the look-ups that the plan will depend on. */
struct read_set *workshop_open(struct workshop *workshop, struct store *store);
void workshop_close(struct workshop *workshop);

bool memo_is_good(const struct workshop *workshop, struct memo *memo);

/* Keeps a memo under an id, and gives it back while it is good; otherwise NULL. */
void memo_file(struct workshop *workshop, uint64_t id, struct memo *memo);
struct memo *memo_recall(struct workshop *workshop, uint64_t id);

/* Around the making of a memo, which must be in the workshop's arena. */
size_t memo_begin(struct workshop *workshop);
void memo_end(struct workshop *workshop, size_t start, struct memo *memo);

/* In place of memo_end(): what was read counts for the memo around this one. */
void memo_cancel(struct workshop *workshop);

/* The store reports its own look-ups. This adds one for a row that was at hand. */
void memo_depend(struct workshop *workshop, uint64_t lookup);

/* The memos being made depend on more than rows, and are good only for this plan. */
void memo_spoil(struct workshop *workshop);
