/* The tables that static and negotiated actions share: transforms, credentials and peers. */
#pragma once

#include "mib.h"
#include "plugin.h"

enum { OCTETS_PER_KB = 1024 };

extern const struct table_rules esp_transform_rules, credential_rules, peer_rules;

/* The state of turning an action's rows into a tunnel. Each step gives false or NULL if it cannot
 * go on, having either filled in the fault or set `incomplete`. */
struct reading {
    struct store *store;
    struct fault *fault;
    struct tunnel *tunnel;
    bool log_packets;
    bool incomplete; /* a link dangles, because its target was volatile */
};

/* Hands over the tunnel if all went well, and otherwise frees it. Gives a plugin's result. */
bool reading_finish(struct reading *reading, bool complete, struct action *action);

/* The row of `table` that the column names. The name must not be empty. */
const struct row *reading_follow(struct reading *reading, const struct row *row,
                                 const struct column *name, const struct table *table);

/* Sets the tunnel's two addresses from the peer that the column names, and gives that row. */
const struct row *read_peer(struct reading *reading, const struct row *row,
                            const struct column *name);

/* Gives NULL, and the tunnel an obstacle, if the credential is disabled. */
GBytes *read_secret(struct reading *reading, const struct row *credential);

/* `column` is either action's DFHandling. */
bool check_df_handling(const struct row *row, const struct column *column, struct fault *fault);

/* `bits` and `rounds` are the columns that qualify the cipher. Zero leaves either open. */
bool check_cipher_key(const struct row *row, const struct cipher *cipher, const struct column *bits,
                      const struct column *rounds, struct fault *fault);

struct transform {
    const struct cipher *cipher;
    unsigned key_bits; /* 0 for any */
    const struct hash *integrity;
    struct lifetime lifetime;
    unsigned replay_window;
};

struct transform transform_of(const struct row *row);

/* The tighter of each pair of limits. */
struct lifetime lifetime_least(struct lifetime a, struct lifetime b);
