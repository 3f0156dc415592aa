#include "netfilter/nftables/session.h"

#include "base/netlink.h"
#include "netfilter/nftables/expressions.h"

#include <stdio.h> /* which libnftnl needs */

#include <errno.h>
#include <libnftnl/chain.h>
#include <libnftnl/common.h>
#include <libnftnl/expr.h>
#include <libnftnl/gen.h>
#include <libnftnl/rule.h>
#include <libnftnl/table.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <string.h>

struct session {
    /* Stays open, since closing it waits for the kernel to free what transactions have removed. */
    struct mnl_socket *socket;
    GByteArray *queue;
    char buffer[NETLINK_BUFFER_SIZE];
};

struct session *session_new(void)
{
    struct session *session = g_new0(struct session, 1);
    session->queue = g_byte_array_new();
    session->socket = mnl_socket_open2(NETLINK_NETFILTER, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (session->socket) /* an error need not echo its message */
        mnl_socket_setsockopt(session->socket, NETLINK_CAP_ACK, &(int){1}, sizeof(int));
    return session;
}

void session_free(struct session *session)
{
    g_clear_pointer(&session->socket, mnl_socket_close);
    g_byte_array_unref(session->queue);
    g_free(session);
}

static int exchange(struct session *session, const void *requests, size_t size, mnl_cb_t take,
                    void *data)
{
    if (session->socket == NULL)
        return EPROTONOSUPPORT;
    return netlink_exchange(session->socket, requests, size, session->buffer, take, data);
}

static struct nlmsghdr *begin(struct session *session, uint16_t type, struct table_id table,
                              uint16_t flags)
{
    return nftnl_nlmsg_build_hdr(
        session->buffer, type, table.family == FAMILY_IPV6 ? NFPROTO_IPV6 : NFPROTO_IPV4, flags, 0);
}

static int ask(struct session *session, const struct nlmsghdr *request, mnl_cb_t take, void *data)
{
    return exchange(session, request, request->nlmsg_len, take, data);
}

static int take_generation(const struct nlmsghdr *message, void *generation)
{
    struct nftnl_gen *gen = nftnl_gen_alloc();
    if (nftnl_gen_nlmsg_parse(message, gen) == 0)
        *(uint32_t *)generation = nftnl_gen_get_u32(gen, NFTNL_GEN_ID);
    nftnl_gen_free(gen);
    return MNL_CB_OK;
}

uint32_t session_generation(struct session *session)
{
    uint32_t generation = 0;
    ask(session, begin(session, NFT_MSG_GETGEN, (struct table_id){0}, 0), take_generation,
        &generation);
    return generation;
}

static int take_table(const struct nlmsghdr *message, void *dormant)
{
    struct nftnl_table *table = nftnl_table_alloc();
    *(bool *)dormant = nftnl_table_nlmsg_parse(message, table) == 0 &&
                       (nftnl_table_get_u32(table, NFTNL_TABLE_FLAGS) & NFT_TABLE_F_DORMANT);
    nftnl_table_free(table);
    return MNL_CB_OK;
}

int session_find_table(struct session *session, struct table_id table, bool *exists, bool *dormant)
{
    struct nlmsghdr *request = begin(session, NFT_MSG_GETTABLE, table, 0);
    mnl_attr_put_strz(request, NFTA_TABLE_NAME, table.name);
    *dormant = false;
    int failure = ask(session, request, take_table, dormant);
    *exists = failure == 0;
    return failure == ENOENT ? 0 : failure;
}

struct listing {
    void (*found_chain)(const char *name, void *data);
    void (*found_rule)(const struct found_rule *rule, void *data);
    void *data;
    const char *table;
    char *chain; /* of the rule before */
    size_t position;
};

static int take_chain(const struct nlmsghdr *message, void *data)
{
    const struct listing *listing = data;
    struct nftnl_chain *chain = nftnl_chain_alloc();
    if (nftnl_chain_nlmsg_parse(message, chain) == 0 &&
        g_strcmp0(nftnl_chain_get_str(chain, NFTNL_CHAIN_TABLE), listing->table) == 0)
        listing->found_chain(nftnl_chain_get_str(chain, NFTNL_CHAIN_NAME), listing->data);
    nftnl_chain_free(chain);
    return MNL_CB_OK;
}

int session_list_chains(struct session *session, struct table_id table,
                        void (*found)(const char *name, void *data), void *data)
{
    return ask(session, begin(session, NFT_MSG_GETCHAIN, table, NLM_F_DUMP), take_chain,
               &(struct listing){.found_chain = found, .data = data, .table = table.name});
}

static int read_expression(struct nftnl_expr *expr, void *data)
{
    struct found_rule *found = data;
    const char *name = nftnl_expr_get_str(expr, NFTNL_EXPR_NAME);
    if (strcmp(name, "counter") == 0)
        found->counted = (struct counter){nftnl_expr_get_u64(expr, NFTNL_EXPR_CTR_PACKETS),
                                          nftnl_expr_get_u64(expr, NFTNL_EXPR_CTR_BYTES)};
    else if (strcmp(name, "immediate") == 0)
        found->target = nftnl_expr_get_str(expr, NFTNL_EXPR_IMM_CHAIN);
    return 0;
}

static int take_rule(const struct nlmsghdr *message, void *data)
{
    struct listing *listing = data;
    struct nftnl_rule *rule = nftnl_rule_alloc();
    nftnl_rule_nlmsg_parse(message, rule); /* even a rule that it cannot read has its place */
    struct found_rule found = {.chain = nftnl_rule_get_str(rule, NFTNL_RULE_CHAIN)};
    if (found.chain) {
        if (g_strcmp0(found.chain, listing->chain) != 0) {
            g_free(listing->chain);
            listing->chain = g_strdup(found.chain);
            listing->position = 0;
        }
        found.position = listing->position++;
        nftnl_expr_foreach(rule, read_expression, &found);
        listing->found_rule(&found, listing->data);
    }
    nftnl_rule_free(rule);
    return MNL_CB_OK;
}

static struct nlmsghdr *about_rules(struct session *session, uint16_t type, struct table_id table,
                                    uint16_t flags, const char *chain)
{
    struct nlmsghdr *message = begin(session, type, table, flags);
    mnl_attr_put_strz(message, NFTA_RULE_TABLE, table.name);
    if (chain)
        mnl_attr_put_strz(message, NFTA_RULE_CHAIN, chain);
    return message;
}

int session_list_rules(struct session *session, struct table_id table, const char *chain,
                       void (*found)(const struct found_rule *rule, void *data), void *data)
{
    struct listing listing = {.found_rule = found, .data = data};
    int failure = ask(session, about_rules(session, NFT_MSG_GETRULE, table, NLM_F_DUMP, chain),
                      take_rule, &listing);
    g_free(listing.chain);
    return failure;
}

static void queue(struct session *session, const struct nlmsghdr *message)
{
    if (session->queue->len == 0) {
        _Alignas(struct nlmsghdr) char room[64];
        const struct nlmsghdr *start = nftnl_batch_begin(room, 0);
        g_byte_array_append(session->queue, (const guint8 *)start, start->nlmsg_len);
    }
    g_byte_array_append(session->queue, (const guint8 *)message, message->nlmsg_len);
}

void queue_table(struct session *session, struct table_id table, bool wanted)
{
    struct nlmsghdr *message = begin(session, wanted ? NFT_MSG_NEWTABLE : NFT_MSG_DELTABLE, table,
                                     wanted ? NLM_F_CREATE : 0);
    mnl_attr_put_strz(message, NFTA_TABLE_NAME, table.name);
    if (wanted)
        mnl_attr_put_u32(message, NFTA_TABLE_FLAGS, 0);
    queue(session, message);
}

static struct nlmsghdr *about_chain(struct session *session, uint16_t type, struct table_id table,
                                    const char *name)
{
    struct nlmsghdr *message =
        begin(session, type, table, type == NFT_MSG_NEWCHAIN ? NLM_F_CREATE : 0);
    mnl_attr_put_strz(message, NFTA_CHAIN_TABLE, table.name);
    mnl_attr_put_strz(message, NFTA_CHAIN_NAME, name);
    return message;
}

void queue_chain(struct session *session, struct table_id table, const char *name)
{
    queue(session, about_chain(session, NFT_MSG_NEWCHAIN, table, name));
}

void queue_base_chain(struct session *session, struct table_id table, const struct base_chain *base)
{
    struct nlmsghdr *message = about_chain(session, NFT_MSG_NEWCHAIN, table, base->name);
    mnl_attr_put_strz(message, NFTA_CHAIN_TYPE, base->type);
    struct nlattr *hook = mnl_attr_nest_start(message, NFTA_CHAIN_HOOK);
    mnl_attr_put_u32(message, NFTA_HOOK_HOOKNUM, htonl(base->hook));
    mnl_attr_put_u32(message, NFTA_HOOK_PRIORITY, htonl((uint32_t)base->priority));
    mnl_attr_nest_end(message, hook);
    queue(session, message);
}

void queue_removal(struct session *session, struct table_id table, const char *chain)
{
    queue(session, about_chain(session, NFT_MSG_DELCHAIN, table, chain));
}

void queue_flush(struct session *session, struct table_id table, const char *chain)
{
    queue(session, about_rules(session, NFT_MSG_DELRULE, table, 0, chain));
}

void queue_rule(struct session *session, struct table_id table, const char *chain,
                const struct rule *rule)
{
    struct nlmsghdr *message =
        about_rules(session, NFT_MSG_NEWRULE, table, NLM_F_CREATE | NLM_F_APPEND, chain);
    struct nftnl_rule *expressions = nftnl_rule_alloc();
    expressions_add(expressions, rule, table.family);
    nftnl_rule_nlmsg_build_payload(message, expressions);
    nftnl_rule_free(expressions);
    queue(session, message);
}

size_t session_queued(const struct session *session)
{
    return session->queue->len;
}

int session_commit(struct session *session)
{
    queue(session, nftnl_batch_end(session->buffer, 0));
    g_autoptr(GByteArray) batch = session->queue;
    session->queue = g_byte_array_new();
    return exchange(session, batch->data, batch->len, NULL, NULL);
}
