#include "plan/planner.h"

#include "base/hash.h"
#include "store/links.h"
#include "store/oid.h"

struct fault *planner_fault(struct planner *planner)
{
    if (planner->plan->faulty)
        return arena_alloc(planner->arena, sizeof(struct fault));
    planner->plan->faulty = true;
    return &planner->plan->fault;
}

const struct host *planner_host(struct planner *planner, enum host_change facts)
{
    planner->plan->host_facts |= facts;
    return planner->inputs->host;
}

/* NULL if the pointer dangles. *target is the row, or NULL for a scalar. */
static const struct plugin *follow(struct planner *planner, struct value pointer,
                                   const struct row **target)
{
    struct key key;
    const struct column *column = pointer_split(pointer, &key);
    const struct plugin *plugin = column ? plugin_for(column) : NULL;
    *target = NULL;
    if (plugin == NULL || plugin->scalar)
        return plugin;
    *target = store_get(planner->store, plugin->table, &key);
    return *target && row_is_active(*target) ? plugin : NULL;
}

const struct expr *planner_filter(struct planner *planner, const struct row *row,
                                  const struct column *pointer)
{
    const struct row *target = NULL;
    const struct plugin *plugin = follow(planner, row_value(row, pointer), &target);
    if (plugin == NULL || plugin->filter == NULL)
        return &expr_broken;

    void *id = target ? (void *)target : (void *)plugin;
    const struct expr *expr = g_hash_table_lookup(planner->filters, id);
    if (expr)
        return expr;
    if (planner->depth > MAX_NESTING) {
        refuse(planner_fault(planner), row, pointer,
               "compound filters nest deeper than %d. Flatten them.", MAX_NESTING);
        return &expr_broken;
    }

    planner->depth++;
    expr = plugin->filter(planner, target);
    planner->depth--;
    g_hash_table_insert(planner->filters, id, (void *)expr);
    return expr;
}
