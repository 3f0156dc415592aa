/* What each member of a group comes to. It is read once, and kept until a row behind it changes. */
#pragma once

#include "plan/listing.h"
#include "plan/planner.h"
#include "plan/workshop.h"

struct member {
    struct memo memo;
    const struct expr *filter; /* within the scope; NULL for a rule that is disabled */
    const char *name;          /* of the subgroup or the rule; NULL if a row is missing */
    const struct row *rule;    /* NULL for a subgroup */
    const struct action *constant_action; /* if no plan need work it out again */
    const struct expansion *judging;      /* its terms under that action, once they are known */
};

struct seat {
    const struct row *row;
    struct member *member; /* NULL until it is read */
};

/* The active rows of a group, in order, within the filters of the groups around it. */
struct lineup {
    const struct expr *scope;
    uint64_t clock; /* the store's, when the rows were listed */
    size_t count;
    struct seat seats[];
};

/* Good for the present plan. */
struct lineup *lineup_of(struct planner *planner, const char *group, const struct expr *scope);
struct member *lineup_member(struct planner *planner, struct lineup *lineup, size_t i);
