#include "ipsec/policies.h"

#include <string.h>

/* Called for each policy that should exist. `tracked` is NULL for one that all tunnels need. */
struct visitor {
    void (*visit)(const struct visitor *visitor, const struct kernel_policy *policy,
                  struct tracked *tracked);
    const struct roster *roster;
    struct xfrm *xfrm;
    GHashTable *existing; /* the agent's own in the kernel, by id */
};

static struct address any_address(uint8_t size)
{
    return (struct address){.size = size};
}

/* A marked packet that no tunnel's policy takes would leave in clear. Since every tunnel's number
 * has some bit set, a policy for each bit catches them all. */
static void visit_blocks(const struct visitor *visitor)
{
    const struct marks *marks = &visitor->roster->marks;
    for (uint32_t bit = 1; bit != 0; bit <<= 1) {
        for (uint8_t size = 4; size <= 16 && (marks->departure & bit) != 0; size *= 4) {
            struct kernel_policy policy = {
                .id.mark = {bit, bit | marks->undecided},
                .id.source.address = any_address(size),
                .id.destination.address = any_address(size),
                .id.direction = XFRM_POLICY_OUT,
                .priority = PRIORITY_BLOCK,
            };
            visitor->visit(visitor, &policy, NULL);
        }
    }
}

/* A packet meets this if its destination is the tunnel's, but its source is not. */
static void visit_stray(const struct visitor *visitor, struct tracked *tracked,
                        const struct prefix *far)
{
    const struct marks *marks = &visitor->roster->marks;
    struct kernel_policy policy = {
        .id.mark = {marks_departure(marks, tracked->tunnel->number),
                    marks->departure | marks->undecided},
        .id.source.address = any_address(far->address.size),
        .id.destination = *far,
        .id.direction = XFRM_POLICY_OUT,
        .priority = PRIORITY_STRAY,
    };
    visitor->visit(visitor, &policy, tracked);
}

static void require(struct kernel_policy *policy, const struct bundle *bundle)
{
    for (unsigned i = 0; i < BUNDLE_MAX; i++)
        policy->protocols[i] = i < bundle->count ? bundle->sas[i].protocol : 0;
}

static bool prefers_ah(const struct tunnel *tunnel)
{
    const GPtrArray *proposals = tunnel->child.terms.proposals;
    return proposals->len > 0 && g_str_has_prefix(proposals->pdata[0], AH_PROPOSAL);
}

static void visit_pair(const struct visitor *visitor, struct tracked *tracked,
                       const struct prefix *near, const struct prefix *far)
{
    const struct marks *marks = &visitor->roster->marks;
    const struct tunnel *tunnel = tracked->tunnel;
    bool is_static = tunnel->kind == TUNNEL_STATIC;
    uint32_t departure = marks_departure(marks, tunnel->number);
    struct address local = is_static ? tracked->found.local : tunnel->local;

    struct kernel_policy out = {
        .id = {{departure, marks->departure}, *near, *far, XFRM_POLICY_OUT},
        .priority = PRIORITY_STATIC,
        .tunnel = tunnel->number,
        .transport = tunnel->transport,
        .protocols = {prefers_ah(tunnel) ? IPPROTO_AH : IPPROTO_ESP},
    };
    if (is_static)
        require(&out, &tunnel->outbound);
    if (!tunnel->transport) {
        out.outer_source = local.size != 0 ? local : any_address(tunnel->peer.size);
        out.outer_destination = tunnel->peer;
    }
    if (tunnel->outbound.count != 0)
        visitor->visit(visitor, &out, tracked);

    if (!tunnel->transport && (!is_static || tunnel->outbound.count != 0)) {
        /* This matches a mark that has every bit set, so the selectors alone choose. */
        struct kernel_policy undecided = out;
        undecided.id.mark.v = undecided.id.mark.m = departure | marks->undecided;
        undecided.priority = PRIORITY_UNDECIDED + 256U - near->length - far->length;
        visitor->visit(visitor, &undecided, tracked);
    }

    if (tunnel->inbound.count == 0)
        return;
    struct kernel_policy in = out;
    in.id = (struct policy_id){{marks_arrival(marks, tunnel_arrival(tunnel)), marks->arrival},
                               *far,
                               *near,
                               XFRM_POLICY_IN};
    require(&in, &tunnel->inbound);
    in.outer_source = out.outer_destination;
    in.outer_destination = out.outer_source;
    visitor->visit(visitor, &in, tracked);
    in.id.direction = XFRM_POLICY_FWD;
    if (!tunnel->transport)
        visitor->visit(visitor, &in, tracked);
}

static void visit_tunnel(const struct visitor *visitor, struct tracked *tracked)
{
    const struct tunnel *tunnel = tracked->tunnel;
    bool is_static = tunnel->kind == TUNNEL_STATIC;
    if (!tracked_is_usable(tracked) || tunnel->peer.size == 0 ||
        (is_static && tracked->found.local.size == 0))
        return;

    if (tunnel->transport) {
        if (is_static) {
            struct prefix near = prefix_of_host(&tracked->found.local);
            struct prefix far = prefix_of_host(&tunnel->peer);
            visit_pair(visitor, tracked, &near, &far);
        }
        return;
    }
    for (unsigned i = 0; i < tunnel->local_selectors->len; i++) {
        const struct prefix *near = &g_array_index(tunnel->local_selectors, struct prefix, i);
        for (unsigned j = 0; j < tunnel->remote_selectors->len; j++) {
            const struct prefix *far = &g_array_index(tunnel->remote_selectors, struct prefix, j);
            if (near->address.size == far->address.size)
                visit_pair(visitor, tracked, near, far);
        }
    }
    for (unsigned i = 0; i < tunnel->remote_selectors->len; i++)
        visit_stray(visitor, tracked, &g_array_index(tunnel->remote_selectors, struct prefix, i));
}

static void visit_all(const struct visitor *visitor)
{
    const GPtrArray *tracked = visitor->roster->tracked;
    if (tracked->len > 0)
        visit_blocks(visitor);
    for (unsigned i = 0; i < tracked->len; i++)
        visit_tunnel(visitor, tracked->pdata[i]);
}

static unsigned id_hash(const void *id)
{
    unsigned hash = 0;
    for (size_t i = 0; i < sizeof(struct policy_id); i++)
        hash = hash * 131 + ((const uint8_t *)id)[i];
    return hash;
}

static gboolean id_equal(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct policy_id)) == 0;
}

static GHashTable *index_own(const GArray *policies)
{
    GHashTable *by_id = g_hash_table_new(id_hash, id_equal);
    for (unsigned i = 0; i < policies->len; i++) {
        struct kernel_policy *policy = &g_array_index(policies, struct kernel_policy, i);
        if (policy->priority != PRIORITY_NEGOTIATED)
            g_hash_table_insert(by_id, &policy->id, policy);
    }
    return by_id;
}

static bool same_effect(const struct kernel_policy *a, const struct kernel_policy *b)
{
    return a->priority == b->priority && a->tunnel == b->tunnel && a->transport == b->transport &&
           memcmp(a->protocols, b->protocols, sizeof a->protocols) == 0 &&
           address_equal(&a->outer_source, &b->outer_source) &&
           address_equal(&a->outer_destination, &b->outer_destination);
}

static void install(const struct visitor *visitor, const struct kernel_policy *policy,
                    struct tracked *tracked)
{
    const struct kernel_policy *existing = g_hash_table_lookup(visitor->existing, &policy->id);
    if (existing != NULL && same_effect(existing, policy)) {
        if (policy->priority == PRIORITY_STRAY && existing->used > tracked->found.stray.when)
            tracked->found.stray = (struct stray){existing->used, policy->id.destination};
        return;
    }
    g_autoptr(GError) error = NULL;
    if (xfrm_put_policy(visitor->xfrm, policy, &error)) {
        /* In transport mode, another local address makes another policy. */
        if (existing == NULL && tracked != NULL && tracked->was_sound && !policy->transport)
            tracked_note_repair(tracked, "its XFRM policies");
        return;
    }

    if (tracked != NULL) {
        tracked_refuse(tracked, error);
    } else if (address_family(&policy->id.source.address) == FAMILY_IPV4) {
        /* A kernel that refuses the block for IPv6 alone was booted without IPv6. */
        for (unsigned i = 0; i < visitor->roster->tracked->len; i++)
            tracked_refuse(visitor->roster->tracked->pdata[i], error);
    }
}

void policies_install(struct roster *roster, const struct snapshot *kernel)
{
    g_autoptr(GHashTable) existing = index_own(kernel->policies);
    visit_all(&(struct visitor){install, roster, kernel->xfrm, existing});

    for (unsigned i = 0; i < kernel->policies->len; i++) {
        const struct kernel_policy *policy =
            &g_array_index(kernel->policies, struct kernel_policy, i);
        struct tracked *tracked = roster_find(roster, policy->tunnel);
        if (tracked != NULL && policy->priority == PRIORITY_NEGOTIATED)
            tracked->found.charon_policies |= 1U << policy->id.direction;
    }
}

static void spare(const struct visitor *visitor, const struct kernel_policy *policy,
                  struct tracked *tracked G_GNUC_UNUSED)
{
    g_hash_table_remove(visitor->existing, &policy->id);
}

void policies_sweep(const struct roster *roster, const struct snapshot *kernel)
{
    g_autoptr(GHashTable) unwanted = index_own(kernel->policies);
    visit_all(&(struct visitor){spare, roster, kernel->xfrm, unwanted});

    for (unsigned i = 0; i < kernel->policies->len; i++) {
        const struct kernel_policy *policy =
            &g_array_index(kernel->policies, struct kernel_policy, i);
        if (policy->priority == PRIORITY_NEGOTIATED ? !roster_negotiates(roster, policy->tunnel)
                                                    : g_hash_table_contains(unwanted, &policy->id))
            xfrm_delete_policy(kernel->xfrm, policy);
    }
}
