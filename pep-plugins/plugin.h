/* The interface between the agent and each kind of filter or action.
 *
 * A plugin brings its tables' rules, and turns a row into a filter expression or an action. To add
 * a kind, add its table to a MIB module, a file here, and a line to registry.c. */
#pragma once

#include "plan/tunnel.h"
#include "store/store.h"

struct expr;
struct planner;

enum verdict { VERDICT_DROP, VERDICT_ACCEPT, VERDICT_PROTECT };

/* How much of each packet that passes through an SA is to be reported, if any is. */
struct excerpt {
    bool wanted;
    uint16_t size;
};

/* What a rule's notifications say. The pointers name the actions that asked for them. */
struct notices {
    struct value action, packet;
    struct excerpt inbound, outbound;
};

struct action {
    enum verdict verdict;
    bool log;              /* each packet */
    struct tunnel *tunnel; /* for VERDICT_PROTECT; the planner takes it over */
    /* Further tunnels that are kept ready, and that packets may also arrive by. */
    struct tunnel *const *standby;
    size_t standby_count;
    struct notices notices; /* a plugin gives only the excerpts */
    bool infallible;        /* it counts as a success even if its tunnels are down */

    /* An IKE action gives its own row here. An IPsec action that follows it in a compound action
     * is called with that row here, and must take its keys from it. */
    const struct row *keying;
    bool rejects_ike; /* it turns away the negotiations that its rule matches */
};

struct plugin {
    /* What a pointer names to use this plugin: a row of the table, or the scalar. */
    const struct table *table;
    const struct column *scalar;

    const struct table_rules *const *rules; /* the tables that it serves; ends with NULL */

    /* One of these four. `row` is active, or NULL for a scalar. */
    const struct action *constant;
    const struct expr *(*filter)(struct planner *planner, const struct row *row);
    /* Called once for each name, the first index. A row that it needs may be missing, since
     * volatile rows do not outlive a restart; then the action is to drop. */
    bool (*action)(struct store *store, const struct row *row, struct action *action,
                   struct fault *fault);
    /* An action that is made of others, which it gets from planner_step(). */
    struct action (*compound)(struct planner *planner, const struct row *row);

    /* Optional: refuses tunnels (struct tunnel *, of any kind) that cannot exist together. */
    bool (*check_tunnels)(struct store *store, const GPtrArray *tunnels, struct fault *fault);
};

extern const struct plugin *const plugins[]; /* ends with NULL */

/* The plugin for a pointer to this scalar, or to this column of a row; or NULL. */
const struct plugin *plugin_for(const struct column *column);
