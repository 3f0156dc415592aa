/* From the action that a rule points at to a verdict and its tunnels. */
#include "base/hash.h"
#include "mib.h"
#include "plan/planner.h"
#include "store/links.h"

#include <string.h>

static const struct action drop = {.verdict = VERDICT_DROP};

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
    *action = drop;
}

static struct action compound_action(struct planner *planner, const struct plugin *plugin,
                                     const struct row *row)
{
    if (planner->depth >= MAX_NESTING) {
        refuse(planner_fault(planner), row, NULL,
               "compound actions nest deeper than %d. Flatten them.", MAX_NESTING);
        return drop;
    }
    planner->depth++;
    struct action action = plugin->compound(planner, row);
    planner->depth--;
    return action;
}

static uint64_t hash_first_index(uint64_t hash, const struct row *row)
{
    const struct column *first = row_table(row)->index[0];
    return column_holds_bytes(first) ? hash_text(hash, row_index_name(row, first).text)
                                     : hash_number(hash, row_index_number(row, first));
}

static const struct action *row_action(struct planner *planner, const struct plugin *plugin,
                                       const struct row *row, const struct row *keying)
{
    void *id = hash_as_key(hash_first_index((uintptr_t)plugin, row));
    struct action *action = g_hash_table_lookup(planner->actions, id);
    if (action)
        return action;

    action = arena_make(planner->scratch, struct action, .keying = keying);
    g_hash_table_insert(planner->actions, id, action);
    struct fault fault;
    if (plugin->compound) {
        *action = compound_action(planner, plugin, row);
    } else if (!plugin->action(planner->store, row, action, &fault)) {
        *planner_fault(planner) = fault;
        *action = drop;
    } else if (action->tunnel) {
        adopt_tunnel(planner, row, action);
    }
    planner->plan->classifies |= action->traffic_class != 0;
    return action;
}

static bool is_keyed_by(const struct tunnel *tunnel, const struct row *ike_action)
{
    return tunnel->kind != TUNNEL_NEGOTIATED || tunnel->ike.name == NULL ||
           strcmp(tunnel->ike.name, row_index_name(ike_action, &ipiaIkeActName).text) == 0;
}

const struct action *planner_step(struct planner *planner, const struct row *row,
                                  const struct column *pointer, const struct row *keying)
{
    const struct row *target = NULL;
    const struct plugin *plugin = planner_follow(planner, row_value(row, pointer), &target);
    if (plugin == NULL || plugin->filter)
        return NULL;
    const struct action *action =
        plugin->constant ? plugin->constant : row_action(planner, plugin, target, keying);
    if (plugin->compound)
        return action;

    if (keying && action->tunnel && !is_keyed_by(action->tunnel, keying)) {
        refuse(planner_fault(planner), row, pointer,
               "elsewhere this action takes its keys from the IKE action \"%s\". Give each IKE "
               "action an IPsec action of its own.",
               action->tunnel->ike.name);
        return &drop;
    }
    if (!action->log)
        return action;
    struct action *named = arena_copy(planner->scratch, action, sizeof *action);
    *(action->tunnel ? &named->notices.packet : &named->notices.action) = row_value(row, pointer);
    return named;
}

/* A copy that outlives the rows, in one block. */
static struct notices *copy_notices(const struct notices *notices)
{
    struct notices *copy = g_malloc(sizeof *copy + notices->action.size + notices->packet.size);
    *copy = *notices;
    struct value *pointers[] = {&copy->action, &copy->packet};
    char *room = (char *)(copy + 1);
    for (size_t i = 0; i < G_N_ELEMENTS(pointers); room += pointers[i++]->size)
        if (pointers[i]->present)
            pointers[i]->data = memcpy(room, pointers[i]->data, pointers[i]->size);
    return copy;
}

const struct action *planner_action(struct planner *planner, const struct row *row,
                                    const struct column *pointer)
{
    const struct action *action = planner_step(planner, row, pointer, NULL);
    if (action && action->log && pointer == &spdRuleDefAction)
        g_hash_table_insert(planner->plan->notices,
                            g_strdup(row_index_name(row, &spdRuleDefName).text),
                            copy_notices(&action->notices));
    return action ? action : &drop;
}

bool planner_tunnel_is_up(struct planner *planner, struct tunnel *tunnel)
{
    tunnel->watched = true;
    GHashTable *up = planner->inputs->tunnels_up;
    return up && g_hash_table_contains(up, GUINT_TO_POINTER(tunnel->number));
}
