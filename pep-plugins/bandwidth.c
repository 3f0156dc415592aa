/* palisadeBandwidthTable: limits and guarantees for the traffic of rules, after Escort (OSDI 1999).
 *
 * A rule's action names a class in the packet's tc priority. Once the rules have passed the packet,
 * this defence's table drops it if its class is over the limit. Guarantees are kept by the queues
 * of a link, which come after IPsec and so have no say in what is protected.
 *
 * Every forwarded packet gets a class, so whatever reaches a link without one is the gateway's own.
 * That has a queue and a guarantee to itself, and no limit. Answers that outsiders can draw in bulk
 * are kept out of it. */
#include "base/hash.h"
#include "kernel/queues.h"
#include "kernel/steps.h"
#include "mib.h"
#include "plugin.h"

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

enum {
    /* pfifo_fast and mqprio choose a band by the priority modulo this, so that is left at 0. */
    QUEUE_STEP = 16,
    OTHER_QUEUE = LAST_QUEUE,
    OWN_QUEUE = LAST_QUEUE - 1,
    OWN_PERCENT = 5,
    OCTETS_PER_KILOBIT = 125,
    MOST_CLASSES = 512,
};

struct shaped_link {
    char name[IF_NAMESIZE];
    uint64_t rate;
};

struct shaper {
    struct own_table *table;
    uint64_t limits; /* the hash of what the table was made from */
    GArray *links;   /* struct shaped_link */
    unsigned queue_count;
    bool only_old_links_failed;
};

static uint64_t rate_of(const struct row *row, const struct column *column)
{
    return (uint64_t)row_number(row, column) * OCTETS_PER_KILOBIT;
}

/* That of its queue. */
static uint16_t number_of(const struct row *class)
{
    return (uint16_t)(row_index_number(class, &palisadeBandwidthIndex) * QUEUE_STEP);
}

/* For its chain and its counters. */
static struct name name_of(const struct row *class, const char *what)
{
    struct name name;
    g_snprintf(name.text, sizeof name.text, "%s-%u", what, number_of(class));
    return name;
}

static void drop_excess(struct own_table *table, const struct row *class)
{
    when_faster(table, rate_of(class, &palisadeBandwidthLimit));
    own_counter(table, name_of(class, "excess").text);
    do_verdict(table, NF_DROP);
}

static void add_class(struct own_table *table, const struct row *class)
{
    own_chain(table, name_of(class, "class").text);
    own_rule(table);
    own_counter(table, name_of(class, "class").text);
    if (rate_of(class, &palisadeBandwidthLimit) == 0)
        return;
    own_rule(table);
    when_reply(table);
    do_goto(table, name_of(class, "replies").text);
    own_rule(table);
    drop_excess(table, class);

    own_chain(table, name_of(class, "replies").text);
    own_rule(table);
    drop_excess(table, class);
}

static void demote_icmp(struct own_table *table, uint8_t protocol, uint8_t type)
{
    static const struct field type_field = {NFT_PAYLOAD_TRANSPORT_HEADER, 0, 0xff00};
    own_rule(table);
    when_protocol(table, NFT_CMP_EQ, protocol);
    when_field(table, type_field, NFT_CMP_EQ, (uint16_t)(type << CHAR_BIT));
    do_classify(table, QUEUE_CLASS(OTHER_QUEUE));
}

static void demote_answers(struct own_table *table)
{
    own_hook(table, "output", NF_INET_LOCAL_OUT, AFTER_RULES);
    own_rule(table); /* the SYN proxy's, which bear another host's address */
    when_protocol(table, NFT_CMP_EQ, IPPROTO_TCP);
    when_other_host(table, NFTA_FIB_F_SADDR);
    do_classify(table, QUEUE_CLASS(OTHER_QUEUE));
    demote_icmp(table, IPPROTO_ICMP, ICMP_ECHOREPLY);
    demote_icmp(table, IPPROTO_ICMPV6, ICMP6_ECHO_REPLY);
}

static bool make_table(struct own_table *table, struct store *store, GError **error)
{
    bool has_links = store_first(store, &palisadeBandwidthLinkTable, NULL) != NULL;
    own_table_begin(table);
    if (has_links)
        demote_answers(table);
    own_hook(table, "forward", NF_INET_FORWARD, AFTER_RULES);
    if (has_links || store_first(store, &palisadeBandwidthTable, NULL)) {
        own_rule(table);
        when_class(table, NFT_CMP_NEQ, TC_H_MAJ_MASK, QUEUES_HANDLE);
        if (has_links)
            do_classify(table, QUEUE_CLASS(OTHER_QUEUE));
        do_verdict(table, NF_ACCEPT);
    }
    store_each (class, store, &palisadeBandwidthTable, NULL) {
        own_rule(table);
        when_class(table, NFT_CMP_EQ, UINT32_MAX, QUEUE_CLASS(number_of(class)));
        do_goto(table, name_of(class, "class").text);
    }
    store_each (class, store, &palisadeBandwidthTable, NULL)
        add_class(table, class);
    return own_table_commit(table, error);
}

/* A new table would refill every limit's bucket, so one that is right is left alone. */
static bool enforce_limits(struct shaper *self, struct store *store, GError **error)
{
    uint64_t limits = hash_number(1, store_first(store, &palisadeBandwidthLinkTable, NULL) != NULL);
    store_each (class, store, &palisadeBandwidthTable, NULL)
        limits = hash_number(hash_number(limits, number_of(class)),
                             rate_of(class, &palisadeBandwidthLimit));
    if (limits == self->limits && !own_table_disturbed(self->table))
        return true;
    bool done = make_table(self->table, store, error);
    self->limits = done ? limits : 0;
    return done;
}

static bool enforce_link(struct shaper *self, struct store *store, const struct shaped_link *link,
                         GError **error)
{
    uint64_t rate = link->rate;
    g_autoptr(GArray) queues = g_array_new(FALSE, FALSE, sizeof(struct queue));
    g_array_append_vals(queues, &(struct queue){OWN_QUEUE, rate * OWN_PERCENT / 100}, 1);
    g_array_append_vals(queues, &(struct queue){OTHER_QUEUE, 0}, 1);
    store_each (class, store, &palisadeBandwidthTable, NULL) {
        struct queue queue = {number_of(class), rate_of(class, &palisadeBandwidthGuarantee)};
        g_array_append_val(queues, queue);
    }
    self->queue_count = queues->len;

    struct interface interface = {if_nametoindex(link->name)};
    g_strlcpy(interface.name, link->name, IF_NAMESIZE);
    return interface.index == 0 || queues_set(&interface, rate, queues, error);
}

static int index_of(const struct shaper *self, size_t link)
{
    return (int)if_nametoindex(g_array_index(self->links, struct shaped_link, link).name);
}

static void free_other_links(const struct shaper *self)
{
    g_autoptr(GArray) queued = queues_links();
    for (size_t i = 0; i < queued->len; i++) {
        size_t link = 0;
        while (link < self->links->len && index_of(self, link) != g_array_index(queued, int, i))
            link++;
        if (link == self->links->len)
            queues_remove(g_array_index(queued, int, i));
    }
}

static bool is_among(const GArray *links, const struct shaped_link *link)
{
    for (size_t i = 0; i < links->len; i++) {
        const struct shaped_link *each = &g_array_index(links, struct shaped_link, i);
        if (each->rate == link->rate && g_str_equal(each->name, link->name))
            return true;
    }
    return false;
}

/* A link that fails leaves the limits and the other links in force. The error is that of a new or
 * changed link, if one failed. */
static bool enforce(void *data, struct store *store, GError **error)
{
    struct shaper *self = data;
    self->only_old_links_failed = false;
    if (!enforce_limits(self, store, error))
        return false;

    g_autoptr(GArray) former = self->links;
    g_autoptr(GError) of_old = NULL;
    g_autoptr(GError) of_new = NULL;
    self->links = g_array_new(FALSE, FALSE, sizeof(struct shaped_link));
    store_each (row, store, &palisadeBandwidthLinkTable, NULL) {
        struct shaped_link link = {.rate = rate_of(row, &palisadeBandwidthLinkRate)};
        g_strlcpy(link.name, row_index_name(row, &palisadeBandwidthLinkName).text, IF_NAMESIZE);
        g_array_append_val(self->links, link);
        GError **failure = is_among(former, &link) ? &of_old : &of_new;
        enforce_link(self, store, &link, *failure ? NULL : failure);
    }
    free_other_links(self);
    if (of_new == NULL && of_old == NULL)
        return true;
    self->only_old_links_failed = of_new == NULL;
    g_propagate_error(error, g_error_copy(of_new ? of_new : of_old));
    return false;
}

static bool only_old_links_failed(void *data)
{
    return ((struct shaper *)data)->only_old_links_failed;
}

static bool disturbed(void *data)
{
    struct shaper *self = data;
    for (size_t link = 0; link < self->links->len; link++) {
        int index = index_of(self, link);
        g_autoptr(GArray) queues = index ? queues_get(index) : NULL;
        if (queues && queues->len != self->queue_count)
            return true;
    }
    return own_table_disturbed(self->table);
}

static uint64_t drops_at(int link, uint16_t number)
{
    g_autoptr(GArray) queues = queues_get(link);
    const struct queue *queue = queues_find(queues, number);
    return queue ? queue->drops : 0;
}

static uint64_t measure(void *data, const struct row *row, const struct column *column)
{
    struct shaper *self = data;
    if (column->table == &palisadeBandwidthLinkTable)
        return drops_at((int)if_nametoindex(row_index_name(row, &palisadeBandwidthLinkName).text),
                        column == &palisadeBandwidthLinkOwnDrops ? OWN_QUEUE : OTHER_QUEUE);
    if (column == &palisadeBandwidthPackets)
        return own_table_packets(self->table, name_of(row, "class").text);
    if (column == &palisadeBandwidthLimitDrops)
        return own_table_packets(self->table, name_of(row, "excess").text);
    uint64_t drops = 0;
    for (size_t link = 0; link < self->links->len; link++)
        drops += drops_at(index_of(self, link), number_of(row));
    return drops;
}

static void *open_shaper(const char *name)
{
    struct shaper *self = g_new(struct shaper, 1);
    *self = (struct shaper){own_table_open(name),
                            .links = g_array_new(FALSE, FALSE, sizeof(struct shaped_link))};
    return self;
}

static void close_shaper(void *data)
{
    struct shaper *self = data;
    own_table_close(self->table);
    g_array_unref(self->links);
    g_free(self);
}

static bool accept_in_class(struct store *store G_GNUC_UNUSED, const struct row *row,
                            struct action *action, struct fault *fault G_GNUC_UNUSED)
{
    *action = (struct action){VERDICT_ACCEPT, .traffic_class = QUEUE_CLASS(number_of(row))};
    return true;
}

static bool check_class(struct store *store, const struct row *row, struct fault *fault)
{
    unsigned active = 0;
    store_each (class, store, &palisadeBandwidthTable, NULL)
        active++;
    return active <= MOST_CLASSES ||
           refuse_as(fault, REFUSAL_RESOURCE_UNAVAILABLE, row, NULL,
                     "at most %d classes may be active. Let rules share one.", MOST_CLASSES);
}

static const struct table_rules class_rules = {&palisadeBandwidthTable, .check = check_class};
static const struct table_rules link_rules = {.table = &palisadeBandwidthLinkTable};

const struct plugin bandwidth_plugin = {
    .table = &palisadeBandwidthTable,
    .rules = (const struct table_rules *const[]){&class_rules, &link_rules, NULL},
    .defence = &(const struct defence){"bandwidth", open_shaper, close_shaper, enforce, disturbed,
                                       measure, .only_old_rows_failed = only_old_links_failed},
    .action = accept_in_class,
};
