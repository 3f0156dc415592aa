#include "kernel/queues.h"

#include "base/error.h"
#include "base/netlink.h"
#include "kernel/conversation.h"

#include <linux/gen_stats.h>

enum {
    WHOLE_LINK = LAST_QUEUE + 1, /* the class that the queues borrow from */
    HTB_VERSION = 3,
    TICKS_PER_SECOND = 1000000000 / 64,
    MS_PER_SECOND = 1000,
    FRAME = 1514,
    LEAST_RATE = 125,     /* HTB takes no rate of 0 */
    SLOW_RATE = 64 << 10, /* at which one packet can take a second */
    BURST_MS = 20,
    BACKLOG_MS = 50,
    LEAST_BACKLOG = 72 << 10, /* offloads make packets of 64 KiB, and their headers count */
    MOST_BACKLOG = 16 << 20,
};

static int take_root(const struct nlmsghdr *message, void *roots)
{
    struct tcmsg qdisc;
    if (netlink_header(message, &qdisc, sizeof qdisc) && qdisc.tcm_parent == TC_H_ROOT)
        g_array_append_val(roots, qdisc);
    return MNL_CB_OK;
}

/* Each is a struct tcmsg. One that the kernel chose by itself has the handle 0. */
static GArray *list_roots(void)
{
    GArray *roots = g_array_new(FALSE, FALSE, sizeof(struct tcmsg));
    struct conversation talk = {0};
    conversation_add_tc(&talk, RTM_GETQDISC, NLM_F_DUMP, (struct tcmsg){0});
    conversation_ask(&talk, take_root, roots);
    return roots;
}

static uint32_t root_handle(int link)
{
    g_autoptr(GArray) roots = list_roots();
    for (size_t i = 0; i < roots->len; i++)
        if (g_array_index(roots, struct tcmsg, i).tcm_ifindex == link)
            return g_array_index(roots, struct tcmsg, i).tcm_handle;
    return 0;
}

GArray *queues_links(void)
{
    g_autoptr(GArray) roots = list_roots();
    GArray *links = g_array_new(FALSE, FALSE, sizeof(int));
    for (size_t i = 0; i < roots->len; i++)
        if (g_array_index(roots, struct tcmsg, i).tcm_handle == QUEUES_HANDLE)
            g_array_append_val(links, g_array_index(roots, struct tcmsg, i).tcm_ifindex);
    return links;
}

static struct tcmsg place(int link, uint32_t parent, uint32_t handle)
{
    return (struct tcmsg){.tcm_ifindex = link, .tcm_parent = parent, .tcm_handle = handle};
}

void queues_remove(int link)
{
    struct conversation talk = {0};
    conversation_add_tc(&talk, RTM_DELQDISC, 0, place(link, TC_H_ROOT, QUEUES_HANDLE));
    conversation_ask(&talk, NULL, NULL);
}

/* The payload of an attribute within another of a class's, or NULL if it is too short. */
static const void *nested(const struct nlmsghdr *message, uint16_t outer, uint16_t inner,
                          size_t size)
{
    const struct nlattr *group = NULL;
    const struct nlattr *each = NULL;
    mnl_attr_for_each (group, message, sizeof(struct tcmsg))
        if (mnl_attr_get_type(group) == outer)
            mnl_attr_for_each_nested (each, group)
                if (mnl_attr_get_type(each) == inner && mnl_attr_get_payload_len(each) >= size)
                    return mnl_attr_get_payload(each);
    return NULL;
}

static int take_class(const struct nlmsghdr *message, void *found)
{
    struct tcmsg about;
    if (!netlink_header(message, &about, sizeof about) ||
        about.tcm_parent != QUEUE_CLASS(WHOLE_LINK))
        return MNL_CB_OK;
    const struct tc_htb_opt *settings =
        nested(message, TCA_OPTIONS, TCA_HTB_PARMS, sizeof *settings);
    const struct gnet_stats_queue *counts =
        nested(message, TCA_STATS2, TCA_STATS_QUEUE, sizeof *counts);
    struct queue queue = {(uint16_t)TC_H_MIN(about.tcm_handle), settings ? settings->rate.rate : 0,
                          counts ? counts->drops : 0};
    g_array_append_val(found, queue);
    return MNL_CB_OK;
}

GArray *queues_get(int link)
{
    GArray *found = g_array_new(FALSE, FALSE, sizeof(struct queue));
    struct conversation talk = {0};
    conversation_add_tc(&talk, RTM_GETTCLASS, NLM_F_DUMP, place(link, 0, 0));
    conversation_ask(&talk, take_class, found);
    return found;
}

const struct queue *queues_find(const GArray *queues, uint16_t number)
{
    for (size_t i = 0; i < queues->len; i++)
        if (g_array_index(queues, struct queue, i).number == number)
            return &g_array_index(queues, struct queue, i);
    return NULL;
}

static struct nlmsghdr *put(struct conversation *talk, uint16_t type, struct tcmsg where,
                            const char *kind)
{
    struct nlmsghdr *request = conversation_add_tc(talk, type, NLM_F_CREATE | NLM_F_REPLACE, where);
    mnl_attr_put_strz(request, TCA_KIND, kind);
    return request;
}

static void put_root(struct conversation *talk, int link, const struct queue *first)
{
    struct tc_htb_glob settings = {HTB_VERSION, .rate2quantum = 1, .defcls = first->number};
    struct nlmsghdr *request =
        put(talk, RTM_NEWQDISC, place(link, TC_H_ROOT, QUEUES_HANDLE), "htb");
    struct nlattr *options = mnl_attr_nest_start(request, TCA_OPTIONS);
    mnl_attr_put(request, TCA_HTB_INIT, sizeof settings, &settings);
    mnl_attr_nest_end(request, options);
}

static struct tc_ratespec rate_spec(uint64_t rate)
{
    return (struct tc_ratespec){.linklayer = TC_LINKLAYER_ETHERNET,
                                .rate = (uint32_t)MIN(rate, UINT32_MAX)};
}

static uint32_t burst_ticks(uint64_t rate)
{
    return (uint32_t)((uint64_t)TICKS_PER_SECOND * FRAME / rate) +
           TICKS_PER_SECOND / MS_PER_SECOND * BURST_MS;
}

static void put_class(struct conversation *talk, struct tcmsg where, uint64_t rate, uint64_t most)
{
    struct tc_htb_opt settings = {rate_spec(rate), rate_spec(most), burst_ticks(rate),
                                  burst_ticks(most), .quantum = FRAME};
    struct nlmsghdr *request = put(talk, RTM_NEWTCLASS, where, "htb");
    struct nlattr *options = mnl_attr_nest_start(request, TCA_OPTIONS);
    mnl_attr_put(request, TCA_HTB_PARMS, sizeof settings, &settings);
    mnl_attr_put_u64(request, TCA_HTB_RATE64, rate);
    mnl_attr_put_u64(request, TCA_HTB_CEIL64, most);
    mnl_attr_nest_end(request, options);
}

static void put_queue(struct conversation *talk, int link, const struct queue *queue, uint64_t most)
{
    uint32_t handle = QUEUE_CLASS(queue->number);
    put_class(talk, place(link, QUEUE_CLASS(WHOLE_LINK), handle),
              CLAMP(queue->rate, LEAST_RATE, most), most);
    uint64_t backlog = CLAMP(most * BACKLOG_MS / MS_PER_SECOND, LEAST_BACKLOG, MOST_BACKLOG);
    mnl_attr_put(put(talk, RTM_NEWQDISC, place(link, handle, 0), "bfifo"), TCA_OPTIONS,
                 sizeof(struct tc_fifo_qopt), &(struct tc_fifo_qopt){(uint32_t)backlog});
}

/* HTB keeps a queue's debt as a time, which for a slow one can be a minute. Only a new queue is rid
 * of that, and so gets a higher rate at once. */
static void remove_outdated(struct conversation *talk, int link, const GArray *queues,
                            uint64_t most)
{
    g_autoptr(GArray) present = queues_get(link);
    for (size_t i = 0; i < present->len; i++) {
        const struct queue *former = &g_array_index(present, struct queue, i);
        const struct queue *wanted = queues_find(queues, former->number);
        if (wanted == NULL || (former->rate < SLOW_RATE && MIN(wanted->rate, most) > former->rate))
            conversation_add_tc(talk, RTM_DELTCLASS, 0,
                                place(link, 0, QUEUE_CLASS(former->number)));
    }
}

bool queues_set(const struct interface *link, uint64_t rate, const GArray *queues, GError **error)
{
    int index = (int)link->index;
    uint32_t root = root_handle(index);
    if (root != 0 && root != QUEUES_HANDLE)
        return fail(
            error, "%s has a root qdisc of another program's. Remove that, or leave this link out.",
            link->name);

    struct conversation talk = {0};
    if (root == 0)
        put_root(&talk, index, &g_array_index(queues, struct queue, 0));
    put_class(&talk, place(index, QUEUES_HANDLE, QUEUE_CLASS(WHOLE_LINK)), rate, rate);
    remove_outdated(&talk, index, queues, rate);
    for (size_t i = 0; i < queues->len; i++)
        put_queue(&talk, index, &g_array_index(queues, struct queue, i), rate);

    int failure = conversation_ask(&talk, NULL, NULL);
    return failure == 0 || fail(error, "tc refused the queues of %s: %s. The kernel needs sch_htb.",
                                link->name, g_strerror(failure));
}
