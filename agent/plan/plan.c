#include "plan/plan.h"

#include "mib.h"
#include "plan/exempt.h"
#include "plan/negotiations.h"
#include "plan/policy.h"
#include "plan/selectors.h"
#include "plan/workshop.h"

#include <string.h>

enum { USUAL_MTU = 1500, LEAST_IPV6_MTU = 1280 };

/* A group, worked out once however often it is bound. */
struct bound {
    GArray *entries;
    bool covered[DIRECTION_COUNT];
    struct binding trees;
};

struct binder {
    struct planner *planner;
    GHashTable *groups; /* name -> struct bound */
    GArray *uses;       /* struct bound_rules */
};

static const struct {
    const struct column *group, *state, *stateful;
} globals[DIRECTION_COUNT] = {
    {&spdIngressPolicyGroupName, &palisadeIngressState, &palisadeIngressStateful},
    {&spdEgressPolicyGroupName, &palisadeEgressState, &palisadeEgressStateful},
};

static void bound_clear(void *bound)
{
    g_array_unref(((struct bound *)bound)->entries);
}

static struct bound *find_group(struct binder *binder, const char *name, enum direction direction)
{
    struct arena *arena = binder->planner->scratch;
    struct bound *bound = g_hash_table_lookup(binder->groups, name);
    if (bound == NULL) {
        bound = arena_make(arena, struct bound, .entries = group_flatten(binder->planner, name));
        policy_steer(binder->planner->inputs->workshop, bound->entries, bound->trees.steer);
        g_hash_table_insert(binder->groups, (char *)name, bound);
    }
    for (size_t i = 0; i < bound->entries->len && !bound->covered[direction]; i++)
        selectors_cover(&g_array_index(bound->entries, struct entry, i), direction);
    if (!bound->covered[direction])
        g_array_append_val(binder->uses, ((struct bound_rules){bound->entries, direction}));
    bound->covered[direction] = true;
    return bound;
}

static void list_judges(struct binder *binder, struct bound *ingress, struct bound *egress)
{
    struct listing listing =
        policy_judge(binder->planner->inputs->workshop, ingress->entries, egress->entries);
    for (enum family family = 0; family < FAMILY_COUNT; family++) {
        ingress->trees.judge[family] = egress->trees.judge[family] = listing.terms[family];
        g_ptr_array_add(binder->planner->plan->term_lists[family], listing.terms[family]);
    }
}

static struct binding bind_group(struct binder *binder, struct bound *bound, bool stateful)
{
    if (bound->trees.judge[0] == NULL)
        list_judges(binder, bound, bound);
    struct binding binding = bound->trees;
    binding.managed = true;
    binding.stateful = stateful;
    return binding;
}

static struct port global_port(struct binder *binder, bool only_port)
{
    const struct row *scalars = store_scalars(binder->planner->store);
    struct bound *bound[DIRECTION_COUNT] = {NULL, NULL};
    bool stateful[DIRECTION_COUNT];
    for (enum direction direction = INGRESS; direction < DIRECTION_COUNT; direction++) {
        stateful[direction] = row_flag(scalars, globals[direction].stateful);
        if (row_number(scalars, globals[direction].state) == palisadeIngressState_managed)
            bound[direction] =
                find_group(binder, row_text(scalars, globals[direction].group), direction);
    }

    if (only_port && bound[INGRESS] && bound[EGRESS] && stateful[INGRESS] == stateful[EGRESS] &&
        policy_same_filters(bound[INGRESS]->entries, bound[EGRESS]->entries)) {
        list_judges(binder, bound[INGRESS], bound[EGRESS]);
        binder->planner->plan->one_walk = true;
    }

    struct port port = {0};
    for (enum direction direction = INGRESS; direction < DIRECTION_COUNT; direction++)
        if (bound[direction])
            port.bindings[direction] = bind_group(binder, bound[direction], stateful[direction]);
    return port;
}

/* The port of that name, or else the one at `count`. */
static size_t find_port(const struct port *ports, size_t count, const char *interface)
{
    size_t i = 0;
    while (i < count && strcmp(ports[i].interface, interface) != 0)
        i++;
    return i;
}

static void plan_ports(struct binder *binder)
{
    struct store *store = binder->planner->store;
    struct plan *plan = binder->planner->plan;
    struct port global =
        global_port(binder, store_first(store, &spdEndpointToGroupTable, NULL) == NULL);

    size_t count = 0;
    struct port *ports = arena_alloc(
        plan->arena, (store_count(store, &spdEndpointToGroupTable) + 1) * sizeof *ports);
    store_each (row, store, &spdEndpointToGroupTable, NULL) {
        const char *interface = row_text(row, &palisadeEndpointInterface);
        struct port *port = &ports[find_port(ports, count, interface)];
        if (port == &ports[count]) {
            ports[count++] = global;
            g_strlcpy(port->interface, interface, sizeof port->interface);
        }
        bool inbound = row_index_number(row, &spdEndGroupDirection) == spdEndGroupDirection_inbound;
        enum direction direction = inbound ? INGRESS : EGRESS;
        port->bindings[direction] =
            bind_group(binder, find_group(binder, row_text(row, &spdEndGroupName), direction),
                       row_flag(row, &palisadeEndpointStateful));
    }
    ports[count++] = global;
    plan->ports = ports;
    plan->port_count = count;
}

/* A forwarded packet must be marked before the kernel routes it, so the plan follows the routes. */
static void plan_routes(struct planner *planner)
{
    struct plan *plan = planner->plan;
    const struct host *host = planner_host(planner, HOST_INTERFACES | HOST_ROUTES);
    struct listing listing = listing_new(planner->inputs->workshop);
    for (size_t i = 0; i < host->routes->len; i++) {
        const struct route *route = &g_array_index(host->routes, struct route, i);
        const struct interface *interface = host_interface_numbered(host, route->interface);
        size_t port =
            find_port(plan->ports, plan->port_count - 1, interface ? interface->name : "");
        listing_add(&listing, expr_prefix(planner->scratch, DESTINATION, &route->prefix),
                    &(struct outcome){OUTCOME_ROUTE, .number = (unsigned)port});
    }
    listing_add(&listing, &expr_true,
                &(struct outcome){OUTCOME_ROUTE, .number = (unsigned)plan->port_count - 1});
    listing_finish(&listing, plan->route);
}

static unsigned least_mtu(const struct host *host)
{
    unsigned least = USUAL_MTU;
    for (size_t i = 0; i < host->interfaces->len; i++) {
        unsigned mtu = g_array_index(host->interfaces, struct interface, i).mtu;
        if (mtu >= LEAST_IPV6_MTU) /* a smaller one is no network that a tunnel would cross */
            least = MIN(least, mtu);
    }
    return least;
}

static void seal_interfaces(struct planner *planner)
{
    const GArray *interfaces = planner_host(planner, HOST_INTERFACES)->interfaces;
    for (size_t i = 0; i < interfaces->len; i++) {
        const char *name = g_array_index(interfaces, struct interface, i).name;
        if (!g_ptr_array_find_with_equal_func(planner->inputs->hairpins, name, g_str_equal, NULL))
            g_ptr_array_add(planner->plan->sealed, g_strdup(name));
    }
}

static void plan_tunnels(struct binder *binder)
{
    struct planner *planner = binder->planner;
    struct plan *plan = planner->plan;
    for (size_t i = 0; i < plan->tunnels->len; i++)
        selectors_finish(planner->store, plan->tunnels->pdata[i]);
    negotiations_plan(planner, (const struct bound_rules *)binder->uses->data, binder->uses->len);

    struct fault fault;
    for (const struct plugin *const *plugin = plugins; *plugin; plugin++)
        if ((*plugin)->check_tunnels &&
            !(*plugin)->check_tunnels(planner->store, plan->tunnels, &fault))
            *planner_fault(planner) = fault;

    seal_interfaces(planner);
    plan->least_mtu = least_mtu(planner_host(planner, HOST_INTERFACES));
    if (planner->inputs->predict_routes && plan->port_count > 1)
        plan_routes(planner);
}

struct plan *plan_make(const struct plan_inputs *inputs)
{
    struct plan *plan = g_new0(struct plan, 1);
    plan->arena = arena_new();
    plan->reads = workshop_open(inputs->workshop, inputs->store);
    plan->epoch = inputs->workshop->epoch;
    plan->forest = &inputs->workshop->forest;
    for (enum family family = 0; family < FAMILY_COUNT; family++)
        plan->term_lists[family] =
            g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    plan->made = inputs->now;
    plan->numbering = numbering_follow(inputs->numbering);
    plan->tunnels = g_ptr_array_new_with_free_func((GDestroyNotify)tunnel_free);
    plan->faults = g_ptr_array_new_with_free_func(g_free);
    plan->sealed = g_ptr_array_new_with_free_func(g_free);
    plan->notices = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    plan->exemptions = g_ptr_array_new_with_free_func(g_free);

    g_autoptr(GHashTable) actions = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) groups =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, bound_clear);
    struct planner planner = {.arena = inputs->workshop->arena,
                              .scratch = plan->arena,
                              .store = inputs->store,
                              .plan = plan,
                              .inputs = inputs,
                              .actions = actions};
    g_autoptr(GArray) uses = g_array_new(FALSE, FALSE, sizeof(struct bound_rules));
    struct binder binder = {&planner, groups, uses};

    plan_ports(&binder);
    if (plan->tunnels->len != 0)
        plan_tunnels(&binder);
    exemptions_plan(&planner);
    workshop_close(inputs->workshop);
    return plan;
}

GHashTable *plan_judges(const struct plan *plan, enum family family)
{
    GHashTable *judges = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < plan->term_lists[family]->len; i++) {
        GPtrArray *terms = plan->term_lists[family]->pdata[i];
        g_hash_table_insert(judges, terms, (void *)tree_of(plan->forest, terms));
    }
    return judges;
}

void plan_shrink(struct plan *plan)
{
    g_clear_pointer(&plan->arena, arena_free);
    for (enum family family = 0; family < FAMILY_COUNT; family++)
        g_clear_pointer(&plan->term_lists[family], g_ptr_array_unref);
    plan->ports = NULL;
    plan->port_count = 0;
    memset(plan->exempt, 0, sizeof plan->exempt);
    memset(plan->unsteered, 0, sizeof plan->unsteered);
    memset(plan->route, 0, sizeof plan->route);
}

void plan_free(struct plan *plan)
{
    plan_shrink(plan);
    read_set_unref(plan->reads);
    numbering_free(plan->numbering);
    g_ptr_array_unref(plan->tunnels);
    g_ptr_array_unref(plan->faults);
    g_ptr_array_unref(plan->sealed);
    g_hash_table_unref(plan->notices);
    g_ptr_array_unref(plan->exemptions);
    g_free(plan);
}

bool plan_has_expired(const struct plan *plan, int64_t now)
{
    return plan->expires != 0 && (now >= plan->expires || now < plan->made);
}

bool plan_manages(const struct plan *plan, enum direction direction)
{
    return plan->ports[plan->port_count - 1].bindings[direction].managed;
}
