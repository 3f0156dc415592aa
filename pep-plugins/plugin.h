/* The interface between the agent and each kind of filter, action or defence.
 *
 * A plugin brings its tables' rules, and turns a row into a filter expression or an action, or all
 * its rows into kernel objects. docs/plugins.md says how to add a kind. */
#pragma once

#include "plan/tunnel.h"
#include "store/store.h"

struct expr;
struct notifier;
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
    uint32_t traffic_class; /* a forwarded packet gets this as its tc priority, unless it is 0 */

    /* An IKE action gives its own row here. An IPsec action that follows it in a compound action
     * is called with that row here, and must take its keys from it. */
    const struct row *keying;
    bool rejects_ike; /* it turns away the negotiations that its rule matches */
};

/* Its tunnel and then those that stand by; NULL after the last. */
static inline struct tunnel *action_tunnel(const struct action *action, size_t i)
{
    if (i == 0)
        return action->tunnel;
    return i <= action->standby_count ? action->standby[i - 1] : NULL;
}

/* A defence has kernel objects of its own, and works beside the rules. kernel/ has helpers.
 *
 * It is called whenever the active rows of its plugin's tables differ from those that it was last
 * given: in a SET, to undo one, when the confirm timer runs out, and at the start. A release
 * destroys those rows, but for any that pointers may name. */
struct defence {
    const char *name;

    /* Its state, which the others get as `self`. Neither touches the kernel. */
    void *(*open)(const char *name);
    void (*close)(void *self);

    /* Makes the kernel equal to the active rows, whatever it held: with none, it holds nothing.
     * After a failure in a SET, it is called again with the former rows. */
    bool (*enforce)(void *self, struct store *store, GError **error);

    /* Whether another program has undone that. It is asked twice a second. */
    bool (*disturbed)(void *self);

    /* The present value of a read-only column. */
    uint64_t (*measure)(void *self, const struct row *row, const struct column *column);

    /* Optional, for one that learns from the traffic. It is called twice a second, to keep the
     * rows of a read-only table in `findings`, which managers and planner_findings() read. It gives
     * true if a filter would now come out differently. */
    bool (*watch)(void *self, struct store *findings, struct notifier *notifier);
    const struct table *findings;

    /* Optional: after enforce() has failed, whether it failed only for rows that it had been given
     * before. A SET then stands, and the failure is a fault. */
    bool (*only_old_rows_failed)(void *self);
};

struct plugin {
    /* What a pointer names to use this plugin: a row of the table, or the scalar. */
    const struct table *table;
    const struct column *scalar;

    const struct table_rules *const *rules; /* the tables that it serves; ends with NULL */

    const struct defence *defence; /* optional */

    /* If pointers may name it, one of these four. `row` is active, or NULL for a scalar. */
    const struct action *constant;
    const struct expr *(*filter)(struct planner *planner, const struct row *row);
    /* Called once for each value of the first index. A row that it needs may be missing, since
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
