#include "plan/planner.h"

#include "base/hash.h"
#include "plan/workshop.h"
#include "store/links.h"
#include "store/oid.h"

enum { MAX_FAULTS = 4096 }; /* past this, each takes the place of the last */

struct filter {
    struct memo memo;
    const struct expr *expr;
    unsigned height; /* the levels of filters below this one */
};

struct fault *planner_fault(struct planner *planner)
{
    memo_spoil(planner->inputs->workshop);
    GPtrArray *faults = planner->plan->faults;
    if (faults->len < MAX_FAULTS)
        g_ptr_array_add(faults, g_new0(struct fault, 1));
    return faults->pdata[faults->len - 1];
}

const struct host *planner_host(struct planner *planner, enum host_change facts)
{
    memo_spoil(planner->inputs->workshop);
    planner->plan->host_facts |= facts;
    return planner->inputs->host;
}

struct store *planner_findings(struct planner *planner)
{
    memo_spoil(planner->inputs->workshop);
    planner->plan->read_findings = true;
    return planner->inputs->findings;
}

int64_t planner_now(struct planner *planner, int64_t seconds)
{
    struct plan *plan = planner->plan;
    memo_spoil(planner->inputs->workshop);
    if (plan->expires == 0 || plan->made + seconds < plan->expires)
        plan->expires = plan->made + seconds;
    return plan->made;
}

const struct plugin *planner_follow(struct planner *planner, struct value pointer,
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

static struct filter make_filter(struct planner *planner, struct value pointer, uint64_t id)
{
    struct workshop *workshop = planner->inputs->workshop;
    struct filter filter = {.expr = &expr_broken};
    size_t start = memo_begin(workshop);
    const struct row *target = NULL;
    const struct plugin *plugin = planner_follow(planner, pointer, &target);
    if (plugin && plugin->filter) {
        unsigned deepest = planner->deepest;
        planner->deepest = planner->depth++;
        filter.expr = plugin->filter(planner, target);
        filter.height = planner->deepest - --planner->depth;
        planner->deepest = deepest;
    }
    if (filter.expr->kind == EXPR_BOX && filter.height == 0) { /* less than a memo would take */
        memo_cancel(workshop);
    } else {
        struct filter *kept = arena_copy(planner->arena, &filter, sizeof filter);
        memo_end(workshop, start, &kept->memo);
        memo_file(workshop, id, &kept->memo);
    }
    return filter;
}

const struct expr *planner_filter(struct planner *planner, const struct row *row,
                                  const struct column *pointer)
{
    struct value value = row_value(row, pointer);
    uint64_t id = hash_bytes(0, value.data, value.size);
    const struct filter *known = (const struct filter *)memo_recall(planner->inputs->workshop, id);
    struct filter filter = known ? *known : (struct filter){0};
    if (known == NULL && planner->depth <= MAX_NESTING)
        filter = make_filter(planner, value, id);
    if (planner->depth + filter.height > MAX_NESTING) {
        refuse(planner_fault(planner), row, pointer,
               "compound filters nest deeper than %d. Flatten them.", MAX_NESTING);
        return &expr_broken;
    }
    planner->deepest = MAX(planner->deepest, planner->depth + filter.height);
    return filter.expr;
}
