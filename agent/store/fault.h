/* Why a SET is refused. */
#pragma once

#include "store/row.h"

/* The error-status values of RFC 3416. */
enum refusal {
    REFUSAL_WRONG_TYPE = 7,
    REFUSAL_WRONG_LENGTH = 8,
    REFUSAL_WRONG_VALUE = 10,
    REFUSAL_NO_CREATION = 11,
    REFUSAL_INCONSISTENT_VALUE = 12,
    REFUSAL_RESOURCE_UNAVAILABLE = 13,
    REFUSAL_COMMIT_FAILED = 14,
    REFUSAL_UNDO_FAILED = 15,
    REFUSAL_NOT_WRITABLE = 17,
    REFUSAL_INCONSISTENT_NAME = 18,
};

struct fault {
    enum refusal refusal;
    const struct table *table; /* the row at fault, if there is one */
    struct key key;
    const struct column *column; /* the column at fault, if there is one */
    char reason[256];            /* never holds a secret */
};

/* Both fill in the fault and return false. `row` and `column` may be NULL. The reason gives the
 * cause and the mend; fault_describe() adds the place. */
bool refuse_as(struct fault *fault, enum refusal refusal, const struct row *row,
               const struct column *column, const char *format, ...) G_GNUC_PRINTF(5, 6);
#define refuse(fault, ...) refuse_as(fault, REFUSAL_INCONSISTENT_VALUE, __VA_ARGS__)

/* Refuses unless `type` is ipv4 or ipv6 and `column` holds such an address. With `optional`, an
 * empty address passes too. */
bool check_address(const struct row *row, const struct column *type, const struct column *column,
                   bool optional, struct fault *fault);

char *fault_describe(const struct fault *fault);
