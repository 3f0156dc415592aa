/* What the table engine must know about a table that its MIB module says only in prose. */
#pragma once

#include "store/fault.h"

struct store;

/* The rows of `table` whose instance starts with `key`. */
struct target {
    const struct table *table;
    struct key key;
};

enum pointer_kind { POINTER_NONE, POINTER_FILTER, POINTER_ACTION };

/* A column that refers to other rows. While its row is active, at least one of them must be.
 * Give one of `pointer`, `table` and `resolve`. An empty name refers to nothing. */
struct link {
    const struct column *column;
    enum pointer_kind pointer; /* the column is a VariablePointer */
    const struct table *table; /* the column is a name, the first index of this table */
    void (*resolve)(const struct row *row, struct target *target); /* anything else */
    bool strict; /* the target must exist whenever the column is set, as for every pointer */
};

/* A column that takes a single value, because the agent can enforce no other. */
struct fixed {
    const struct column *column;
    int64_t number; /* for a string, the value is the empty one */
    const char *why;
};

/* A numeric column that has no DEFVAL, and yet may be left out. */
struct initial {
    const struct column *column;
    int64_t number;
};

/* Each list ends with a zeroed element, and may be NULL. */
struct table_rules {
    const struct table *table;
    const struct link *links;
    const struct fixed *fixed;            /* other values get wrongValue; may be left out */
    const struct column *const *optional; /* no DEFVAL, but start as zero or empty */
    const struct initial *initial;
    const struct column *secret; /* reads as empty, unless it is shown */

    /* A table whose index starts with this one's, and whose rows are parts of this one's. An
     * active row cannot lose its last active part. */
    const struct table *parts;

    /* Refuses a value that the column's syntax allows, but its description does not. */
    bool (*check_value)(const struct column *column, struct value value, struct fault *fault);

    /* Whether a row with these values, one for each column, is ready without this column. */
    bool (*can_lack)(const struct column *column, const struct value *values);

    /* Gives true, and the value, where a column reads as something other than is usual. */
    bool (*show)(struct store *store, const struct row *row, const struct column *column,
                 struct value *value);

    /* Gives a copy of a row that a SET makes or changes, with what the agent adds to it; or NULL if
     * that is nothing. */
    struct row *(*complete)(const struct row *row);

    /* Judges a row of any status that a SET makes or changes. `before` is NULL for a new one. */
    bool (*check_edit)(const struct row *before, const struct row *row, struct fault *fault);

    /* Judges a row that a SET leaves active, once its links are known to hold. */
    bool (*check)(struct store *store, const struct row *row, struct fault *fault);
};
