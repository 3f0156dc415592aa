/* From the action that a rule points at to a verdict and its tunnels. */
#include "base/hash.h"
#include "plan/planner.h"

static void adopt_tunnel(struct planner *planner, const struct row *row, struct action *action)
{
    struct plan *plan = planner->plan;
    action->tunnel->number = numbering_assign(plan->numbering, planner->inputs->numbering,
                                              action->tunnel, planner->inputs->max_tunnel);
    if (action->tunnel->number != 0) {
        g_ptr_array_add(plan->tunnels, action->tunnel);
        return;
    }
    refuse_as(planner_fault(planner), REFUSAL_RESOURCE_UNAVAILABLE, row, NULL,
              "the mark has room for %u tunnels, the old and the new together. Change fewer at "
              "once, or give the agent a wider --mark-mask.",
              planner->inputs->max_tunnel);
    tunnel_free(action->tunnel);
    *action = (struct action){.verdict = VERDICT_DROP};
}

const struct action *planner_action(struct planner *planner, const struct row *row,
                                    const struct column *pointer)
{
    static const struct action drop = {.verdict = VERDICT_DROP};
    const struct row *target = NULL;
    const struct plugin *plugin = planner_follow(planner, row_value(row, pointer), &target);
    if (plugin && plugin->constant)
        return plugin->constant;
    if (target == NULL || plugin == NULL || plugin->action == NULL)
        return &drop;

    struct name name = row_index_name(target, plugin->table->index[0]);
    void *id = hash_as_key(hash_text((uintptr_t)plugin, name.text));
    struct action *action = g_hash_table_lookup(planner->actions, id);
    if (action)
        return action;

    action = arena_alloc(planner->scratch, sizeof *action);
    g_hash_table_insert(planner->actions, id, action);
    struct fault fault;
    if (!plugin->action(planner->store, target, action, &fault)) {
        *planner_fault(planner) = fault;
        *action = drop;
    } else if (action->tunnel) {
        adopt_tunnel(planner, target, action);
    }
    return action;
}
