/* The tables that static and negotiated actions share: credentials and peers. */
#pragma once

#include "strength.h"
#include "transforms.h"

extern const struct table_rules credential_rules, peer_rules;

/* The state of turning an action's rows into a tunnel. Each step gives false or NULL if it cannot
 * go on, having either filled in the fault or set `incomplete`. */
struct reading {
    struct store *store;
    struct fault *fault;
    struct tunnel *tunnel;
    struct notices notices;
    bool incomplete; /* a link dangles, because its target was volatile */
};

/* Hands over the tunnel if all went well, and otherwise frees it. Gives a plugin's result. */
bool reading_finish(struct reading *reading, bool complete, struct action *action);

/* Widens the excerpt to what a column of the type SpdIPPacketLogging asks for. */
void read_excerpt(const struct row *row, const struct column *column, struct excerpt *excerpt);

/* The row of `table` that the column names. The name must not be empty. */
const struct row *reading_follow(struct reading *reading, const struct row *row,
                                 const struct column *name, const struct table *table);

/* Sets the tunnel's two addresses from the peer that the column names, and gives that row. */
const struct row *read_peer(struct reading *reading, const struct row *row,
                            const struct column *name);

/* Gives NULL, and the tunnel an obstacle, unless the credential is an enabled secret. */
GBytes *read_secret(struct reading *reading, const struct row *credential);

/* `column` is either action's DFHandling. */
bool check_df_handling(const struct row *row, const struct column *column, struct fault *fault);
