#include "ipsec/xfrm_private.h"

#include "base/error.h"
#include "base/marks.h"

#include <errno.h>
#include <string.h>

G_STATIC_ASSERT(sizeof(struct policy_id) == 12 + 2 * sizeof(struct prefix));

static struct prefix read_prefix(const xfrm_address_t *address, uint16_t family, uint8_t length)
{
    return (struct prefix){xfrm_read_address(address, family), length};
}

static int collect(const struct nlmsghdr *message, void *policies)
{
    struct xfrm_userpolicy_info info;
    if (!netlink_header(message, &info, sizeof info))
        return MNL_CB_OK;
    const struct xfrm_mark *mark =
        netlink_attribute(message, sizeof info, XFRMA_MARK, sizeof *mark);
    const struct xfrm_user_tmpl *template =
        netlink_attribute(message, sizeof info, XFRMA_TMPL, sizeof *template);
    if (mark == NULL || info.dir >= XFRM_POLICY_MAX) /* the others are of sockets */
        return MNL_CB_OK;

    struct kernel_policy policy = {
        .id.mark = *mark,
        .id.source = read_prefix(&info.sel.saddr, info.sel.family, info.sel.prefixlen_s),
        .id.destination = read_prefix(&info.sel.daddr, info.sel.family, info.sel.prefixlen_d),
        .id.direction = info.dir,
        .index = info.index,
        .used = info.curlft.use_time,
        .priority = info.priority,
    };
    if (template != NULL) {
        policy.tunnel = reqid_tunnel(template->reqid);
        policy.transport = template->mode == XFRM_MODE_TRANSPORT;
    }
    if (template != NULL && !policy.transport) {
        policy.outer_source = xfrm_read_address(&template->saddr, template->family);
        policy.outer_destination = xfrm_read_address(&template->id.daddr, template->family);
    }
    for (size_t i = 0; template != NULL && i < BUNDLE_MAX; i++) {
        if (netlink_attribute(message, sizeof info, XFRMA_TMPL, (i + 1) * sizeof *template) != NULL)
            policy.protocols[i] = template[i].id.proto;
    }
    bool blocks = info.action == XFRM_POLICY_BLOCK &&
                  (info.priority == PRIORITY_BLOCK || info.priority == PRIORITY_STRAY);
    if (policy.tunnel != 0 || blocks)
        g_array_append_val((GArray *)policies, policy);
    return MNL_CB_OK;
}

GArray *xfrm_dump_policies(struct xfrm *xfrm, GError **error)
{
    g_autoptr(GArray) policies = g_array_new(FALSE, FALSE, sizeof(struct kernel_policy));
    int failure = xfrm_dump(xfrm, XFRM_MSG_GETPOLICY, collect, policies);
    if (failure == 0)
        return g_steal_pointer(&policies);
    fail(error, "cannot read the kernel's IPsec policies: %s", g_strerror(failure));
    return NULL;
}

/* Fills in place: the kernel compares selectors as bytes, padding included. */
static void write_selector(const struct policy_id *id, struct xfrm_selector *selector)
{
    selector->saddr = xfrm_address(&id->source.address);
    selector->daddr = xfrm_address(&id->destination.address);
    selector->prefixlen_s = id->source.length;
    selector->prefixlen_d = id->destination.length;
    selector->family = (uint16_t)address_af(&id->source.address);
}

static void put_templates(struct nlmsghdr *request, const struct kernel_policy *policy)
{
    const struct address *outer =
        policy->transport ? &policy->id.source.address : &policy->outer_destination;
    struct xfrm_user_tmpl templates[BUNDLE_MAX];
    memset(templates, 0, sizeof templates);
    size_t count = 0;
    for (; count < BUNDLE_MAX && policy->protocols[count] != 0; count++) {
        struct xfrm_user_tmpl *template = &templates[count];
        template->id.proto = policy->protocols[count];
        template->family = (uint16_t)address_af(outer);
        template->reqid = tunnel_reqid(policy->tunnel);
        template->mode = XFRM_MODE_TRANSPORT;
        template->aalgos = template->ealgos = template->calgos = UINT32_MAX;
        /* A sender leaves a packet uncompressed if that is no larger. */
        template->optional =
            template->id.proto == IPPROTO_COMP && policy->id.direction != XFRM_POLICY_OUT;
    }
    if (!policy->transport) {
        templates->mode = XFRM_MODE_TUNNEL;
        templates->saddr = xfrm_address(&policy->outer_source);
        templates->id.daddr = xfrm_address(&policy->outer_destination);
    }
    mnl_attr_put(request, XFRMA_TMPL, count * sizeof *templates, templates);
}

bool xfrm_put_policy(struct xfrm *xfrm, const struct kernel_policy *policy, GError **error)
{
    struct xfrm_userpolicy_info info;
    memset(&info, 0, sizeof info);
    write_selector(&policy->id, &info.sel);
    info.lft = xfrm_forever;
    info.priority = policy->priority;
    info.dir = (uint8_t)policy->id.direction;
    info.action = policy->tunnel != 0 ? XFRM_POLICY_ALLOW : XFRM_POLICY_BLOCK;

    struct nlmsghdr *request = xfrm_request(xfrm, XFRM_MSG_UPDPOLICY, &info, sizeof info);
    mnl_attr_put(request, XFRMA_MARK, sizeof policy->id.mark, &policy->id.mark);
    if (policy->tunnel != 0)
        put_templates(request, policy);
    int failure = xfrm_send(xfrm, NULL, NULL);
    return failure == 0 || fail(error, "the kernel refuses the IPsec policy from %s to %s: %s",
                                prefix_format(&policy->id.source).text,
                                prefix_format(&policy->id.destination).text, g_strerror(failure));
}

void xfrm_delete_policy(struct xfrm *xfrm, const struct kernel_policy *policy)
{
    struct xfrm_userpolicy_id id = {.index = policy->index, .dir = (uint8_t)policy->id.direction};
    struct nlmsghdr *request = xfrm_request(xfrm, XFRM_MSG_DELPOLICY, &id, sizeof id);
    mnl_attr_put(request, XFRMA_MARK, sizeof policy->id.mark, &policy->id.mark);
    int failure = xfrm_send(xfrm, NULL, NULL);
    if (failure != 0 && failure != ENOENT)
        g_warning("cannot delete the IPsec policy from %s to %s: %s",
                  prefix_format(&policy->id.source).text,
                  prefix_format(&policy->id.destination).text, g_strerror(failure));
}
