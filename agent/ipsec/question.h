/* What an IKE filter asks about a negotiation: the data of a TEST_IKE. */
#pragma once

#include "ipsec/identity.h"
#include "plan/expr.h"

enum topic {
    TOPIC_PHASE,    /* `number` is 1 or 2 */
    TOPIC_IDENTITY, /* `number` is its type */
    TOPIC_SECRET,   /* the pre-shared key; the pattern is its digest */

    /* The rest ask about the peer's certificate. */
    TOPIC_CERTIFICATE, /* the pattern is its fingerprint */
    TOPIC_AUTHORITY,   /* likewise, of a CA in its chain */
    TOPIC_SERIAL,      /* in decimal */
    TOPIC_ALGORITHM,   /* an OID, in numbers */
    TOPIC_ISSUER,
    TOPIC_SUBJECT,
    TOPIC_ALTERNATIVE_NAME,
};

struct question {
    uint8_t topic, number;
    char pattern[];
};

const struct expr *question_ask(struct arena *arena, enum topic topic, unsigned number,
                                const char *pattern);

/* NULL if the expression is not a single question. */
const struct question *question_in(const struct expr *expr);

/* Whether an expression made only of questions holds for a peer that claims `identity`, and proves
 * it by `chain` (X509 *, its own certificate first). */
bool questions_hold(const struct expr *expr, const struct identity *identity,
                    const GPtrArray *chain);
