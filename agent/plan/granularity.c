#include "plan/granularity.h"

#include "mib.h"

#include <string.h>

static void refuse_grain(struct planner *planner, struct tunnel *tunnel, const char *what)
{
    refuse(planner_fault(planner), store_named(planner->store, &ipiaIpsecActionTable, tunnel->name),
           &ipiaIpsecActGranularity,
           "charon cannot make an SA for each flow, so the action's rules must all name %s. Use "
           "subnet, or an action for each flow.",
           what);
    tunnel_obstruct(tunnel, "its granularity is finer than its rules; use subnet");
}

static bool is_one_host(const GArray *selectors)
{
    const struct prefix *first = (const struct prefix *)selectors->data;
    return selectors->len == 1 && first->length == first->address.size * 8;
}

/* Narrows the box to hold little more than the packets that the expression is true for. */
static void narrow(struct box *box, const struct expr *expr)
{
    if (expr->kind == EXPR_BOX && box_overlaps(box, expr->box))
        *box = box_intersection(box, expr->box);
    for (size_t i = 0; expr->kind == EXPR_AND && i < expr->operand_count; i++)
        narrow(box, expr->operands[i]);
}

static bool take_port(struct ports ports, uint16_t *port)
{
    *port = ports.min;
    return ports_are_any(ports) || (ports.min == ports.max && ports.min != 0);
}

static void take_rule(struct planner *planner, struct tunnel *tunnel, const struct expr *filter,
                      enum direction direction)
{
    struct child *child = &tunnel->child;
    if (child->granularity < GRAIN_PROTOCOL || filter == &expr_false)
        return;
    struct box box = BOX_ANY;
    narrow(&box, filter);

    struct service service = {.protocol = (uint16_t)MAX(box.protocol, 0)};
    bool single = service.protocol != 0;
    if (child->granularity == GRAIN_PORT)
        single &=
            take_port(box.ports[direction == EGRESS ? SOURCE : DESTINATION], &service.local_port) &&
            take_port(box.ports[direction == EGRESS ? DESTINATION : SOURCE],
                      &service.remote_port) &&
            service.local_port + service.remote_port != 0;
    if (child->service.protocol == 0)
        child->service = service;
    if (!single || memcmp(&child->service, &service, sizeof service) != 0)
        refuse_grain(planner, tunnel,
                     child->granularity == GRAIN_PORT ? "the same protocol and single ports"
                                                      : "the same protocol");
}

void granularity_plan(struct planner *planner, const GPtrArray *tunnels,
                      const struct bound_rules *bound, size_t count)
{
    bool needs_rules = false;
    for (unsigned i = 0; i < tunnels->len; i++) {
        struct tunnel *tunnel = tunnels->pdata[i];
        needs_rules |= tunnel->child.granularity >= GRAIN_PROTOCOL;
        if (tunnel->child.granularity >= GRAIN_ADDRESS && !tunnel->transport &&
            !(is_one_host(tunnel->local_selectors) && is_one_host(tunnel->remote_selectors)))
            refuse_grain(planner, tunnel, "the same two hosts");
    }
    for (size_t i = 0; needs_rules && i < count; i++) {
        for (unsigned j = 0; j < bound[i].entries->len; j++) {
            const struct entry *entry = &g_array_index(bound[i].entries, struct entry, j);
            for (size_t k = 0; action_tunnel(entry->action, k); k++)
                take_rule(planner, action_tunnel(entry->action, k), entry->filter,
                          bound[i].direction);
        }
    }
}
