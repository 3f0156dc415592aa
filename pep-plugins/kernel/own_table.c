#include "kernel/own_table.h"

#include "base/error.h"
#include "kernel/conversation.h"

#include <errno.h>
#include <libnftnl/chain.h>
#include <libnftnl/expr.h>
#include <libnftnl/rule.h>
#include <libnftnl/set.h>
#include <libnftnl/table.h>
#include <libnftnl/udata.h>
#include <linux/netfilter/nf_tables.h>
#include <string.h>

enum { NFT_TYPE_MARK = 19 }; /* how nft prints a key; the kernel does not care */

struct own_table {
    char *name;
    size_t installed_rules;

    /* The draft. */
    GPtrArray *chains, *sets, *rules;
    struct nftnl_chain *chain;
    struct nftnl_rule *rule;
    GHashTable *totals; /* those that no counter of the draft has yet taken over */
};

/* What the kernel's table holds. A rule's comment is the name of its counter. */
struct survey {
    size_t rules;
    GHashTable *totals; /* name -> uint64_t, in packets */
};

void *own_table_open(const char *name)
{
    struct own_table *table = g_new0(struct own_table, 1);
    table->name = g_strconcat("palisade-", name, NULL);
    table->chains = g_ptr_array_new_with_free_func((GDestroyNotify)nftnl_chain_free);
    table->sets = g_ptr_array_new_with_free_func((GDestroyNotify)nftnl_set_free);
    table->rules = g_ptr_array_new_with_free_func((GDestroyNotify)nftnl_rule_free);
    return table;
}

static void discard_draft(struct own_table *table)
{
    g_ptr_array_set_size(table->chains, 0);
    g_ptr_array_set_size(table->sets, 0);
    g_ptr_array_set_size(table->rules, 0);
    g_clear_pointer(&table->totals, g_hash_table_unref);
}

void own_table_close(void *data)
{
    struct own_table *table = data;
    discard_draft(table);
    g_ptr_array_unref(table->chains);
    g_ptr_array_unref(table->sets);
    g_ptr_array_unref(table->rules);
    g_free(table->name);
    g_free(table);
}

static int add_packets(struct nftnl_expr *step, void *total)
{
    if (strcmp(nftnl_expr_get_str(step, NFTNL_EXPR_NAME), "counter") == 0)
        *(uint64_t *)total += nftnl_expr_get_u64(step, NFTNL_EXPR_CTR_PACKETS);
    return 0;
}

static int take_comment(const struct nftnl_udata *item, void *comment)
{
    if (nftnl_udata_type(item) == NFTNL_UDATA_RULE_COMMENT && *(char **)comment == NULL)
        *(char **)comment = g_strndup(nftnl_udata_get(item), nftnl_udata_len(item));
    return 0;
}

static int take_rule(const struct nlmsghdr *message, void *data)
{
    struct survey *survey = data;
    struct nftnl_rule *rule = nftnl_rule_alloc();
    nftnl_rule_nlmsg_parse(message, rule);
    survey->rules++;

    g_autofree char *name = NULL;
    uint32_t size = 0;
    const void *items = nftnl_rule_get_data(rule, NFTNL_RULE_USERDATA, &size);
    if (items)
        nftnl_udata_parse(items, size, take_comment, &name);
    if (name && !g_hash_table_contains(survey->totals, name))
        g_hash_table_insert(survey->totals, g_strdup(name), g_new0(uint64_t, 1));
    if (name)
        nftnl_expr_foreach(rule, add_packets, g_hash_table_lookup(survey->totals, name));
    nftnl_rule_free(rule);
    return MNL_CB_OK;
}

static struct survey take_survey(const struct own_table *table)
{
    struct survey survey = {0, g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
    struct conversation talk = {0};
    mnl_attr_put_strz(conversation_add(&talk, NFT_MSG_GETRULE, NLM_F_DUMP), NFTA_RULE_TABLE,
                      table->name);
    conversation_ask(&talk, take_rule, &survey);
    return survey;
}

static void about_table(struct conversation *talk, const struct own_table *table, uint16_t type)
{
    uint16_t flags = type == NFT_MSG_NEWTABLE ? NLM_F_CREATE : 0;
    mnl_attr_put_strz(conversation_add(talk, type, flags), NFTA_TABLE_NAME, table->name);
}

static int take_flags(const struct nlmsghdr *message, void *flags)
{
    struct nftnl_table *found = nftnl_table_alloc();
    if (nftnl_table_nlmsg_parse(message, found) == 0)
        *(uint32_t *)flags = nftnl_table_get_u32(found, NFTNL_TABLE_FLAGS);
    nftnl_table_free(found);
    return MNL_CB_OK;
}

static bool find_table(const struct own_table *table, uint32_t *flags)
{
    struct conversation talk = {0};
    about_table(&talk, table, NFT_MSG_GETTABLE);
    return conversation_ask(&talk, take_flags, flags) == 0;
}

bool own_table_disturbed(void *data)
{
    const struct own_table *table = data;
    uint32_t flags = 0;
    if (table->installed_rules == 0)
        return false;
    if (!find_table(table, &flags) || (flags & NFT_TABLE_F_DORMANT))
        return true;
    struct survey survey = take_survey(table);
    g_hash_table_unref(survey.totals);
    return survey.rules != table->installed_rules;
}

uint64_t own_table_packets(struct own_table *table, const char *counter)
{
    g_autoptr(GHashTable) totals = take_survey(table).totals;
    const uint64_t *total = g_hash_table_lookup(totals, counter);
    return total ? *total : 0;
}

static int count_element(struct nftnl_set_elem *element G_GNUC_UNUSED, void *count)
{
    ++*(uint32_t *)count;
    return 0;
}

static int take_elements(const struct nlmsghdr *message, void *count)
{
    struct nftnl_set *set = nftnl_set_alloc();
    if (nftnl_set_elems_nlmsg_parse(message, set) == 0)
        nftnl_set_elem_foreach(set, count_element, count);
    nftnl_set_free(set);
    return MNL_CB_OK;
}

uint32_t own_table_elements(struct own_table *table, const char *set)
{
    uint32_t count = 0;
    struct conversation talk = {0};
    struct nlmsghdr *request = conversation_add(&talk, NFT_MSG_GETSETELEM, NLM_F_DUMP);
    mnl_attr_put_strz(request, NFTA_SET_ELEM_LIST_TABLE, table->name);
    mnl_attr_put_strz(request, NFTA_SET_ELEM_LIST_SET, set);
    conversation_ask(&talk, take_elements, &count);
    return count;
}

void own_table_begin(struct own_table *table)
{
    discard_draft(table);
    table->totals = take_survey(table).totals;
}

void own_chain(struct own_table *table, const char *name)
{
    table->chain = nftnl_chain_alloc();
    nftnl_chain_set_str(table->chain, NFTNL_CHAIN_TABLE, table->name);
    nftnl_chain_set_str(table->chain, NFTNL_CHAIN_NAME, name);
    g_ptr_array_add(table->chains, table->chain);
}

void own_hook(struct own_table *table, const char *name, uint32_t hook, int32_t priority)
{
    own_chain(table, name);
    nftnl_chain_set_str(table->chain, NFTNL_CHAIN_TYPE, "filter");
    nftnl_chain_set_u32(table->chain, NFTNL_CHAIN_HOOKNUM, hook);
    nftnl_chain_set_s32(table->chain, NFTNL_CHAIN_PRIO, priority);
}

void own_rule(struct own_table *table)
{
    table->rule = nftnl_rule_alloc();
    nftnl_rule_set_str(table->rule, NFTNL_RULE_TABLE, table->name);
    nftnl_rule_set_str(table->rule, NFTNL_RULE_CHAIN,
                       nftnl_chain_get_str(table->chain, NFTNL_CHAIN_NAME));
    g_ptr_array_add(table->rules, table->rule);
}

struct nftnl_rule *own_latest_rule(struct own_table *table)
{
    return table->rule;
}

void own_counter(struct own_table *table, const char *name)
{
    const uint64_t *total = g_hash_table_lookup(table->totals, name);
    struct nftnl_expr *counter = nftnl_expr_alloc("counter");
    nftnl_expr_set_u64(counter, NFTNL_EXPR_CTR_PACKETS, total ? *total : 0);
    g_hash_table_remove(table->totals, name);
    nftnl_rule_add_expr(table->rule, counter);

    struct nftnl_udata_buf *items = nftnl_udata_buf_alloc(NFT_USERDATA_MAXLEN);
    nftnl_udata_put_strz(items, NFTNL_UDATA_RULE_COMMENT, name);
    nftnl_rule_set_data(table->rule, NFTNL_RULE_USERDATA, nftnl_udata_buf_data(items),
                        nftnl_udata_buf_len(items));
    nftnl_udata_buf_free(items);
}

void own_set(struct own_table *table, const char *name, uint32_t size, uint32_t timeout_ms)
{
    struct nftnl_set *set = nftnl_set_alloc();
    g_ptr_array_add(table->sets, set);
    nftnl_set_set_str(set, NFTNL_SET_TABLE, table->name);
    nftnl_set_set_str(set, NFTNL_SET_NAME, name);
    nftnl_set_set_u32(set, NFTNL_SET_ID, table->sets->len);
    nftnl_set_set_u32(set, NFTNL_SET_FLAGS, NFT_SET_EVAL | NFT_SET_TIMEOUT);
    nftnl_set_set_u32(set, NFTNL_SET_KEY_TYPE, NFT_TYPE_MARK);
    nftnl_set_set_u32(set, NFTNL_SET_KEY_LEN, sizeof(uint32_t));
    nftnl_set_set_u32(set, NFTNL_SET_DESC_SIZE, size);
    nftnl_set_set_u64(set, NFTNL_SET_TIMEOUT, timeout_ms);
    nftnl_set_set_u32(set, NFTNL_SET_GC_INTERVAL, SWEEP_MS);
}

static bool is_idle_hook(const struct own_table *table, const struct nftnl_chain *chain)
{
    const char *name = nftnl_chain_get_str(chain, NFTNL_CHAIN_NAME);
    for (size_t i = 0; i < table->rules->len; i++)
        if (strcmp(nftnl_rule_get_str(table->rules->pdata[i], NFTNL_RULE_CHAIN), name) == 0)
            return false;
    return nftnl_chain_is_set(chain, NFTNL_CHAIN_HOOKNUM);
}

static void add_draft(struct conversation *talk, const struct own_table *table)
{
    about_table(talk, table, NFT_MSG_NEWTABLE);
    for (size_t i = 0; i < table->sets->len; i++)
        nftnl_set_nlmsg_build_payload(conversation_add(talk, NFT_MSG_NEWSET, NLM_F_CREATE),
                                      table->sets->pdata[i]);
    for (size_t i = 0; i < table->chains->len; i++)
        if (!is_idle_hook(table, table->chains->pdata[i]))
            nftnl_chain_nlmsg_build_payload(conversation_add(talk, NFT_MSG_NEWCHAIN, NLM_F_CREATE),
                                            table->chains->pdata[i]);
    for (size_t i = 0; i < table->rules->len; i++)
        nftnl_rule_nlmsg_build_payload(
            conversation_add(talk, NFT_MSG_NEWRULE, NLM_F_CREATE | NLM_F_APPEND),
            table->rules->pdata[i]);
}

bool own_table_commit(struct own_table *table, GError **error)
{
    struct conversation talk = {0};
    size_t rules = table->rules->len;
    if (find_table(table, &(uint32_t){0}))
        about_table(&talk, table, NFT_MSG_DELTABLE);
    if (rules != 0)
        add_draft(&talk, table);
    discard_draft(table);

    int failure = talk.requests ? conversation_commit(&talk) : 0;
    if (failure != 0)
        return fail(error,
                    "nftables refused the table inet %s: %s. Check that the kernel has the "
                    "modules that this defence needs.",
                    table->name, g_strerror(failure));
    table->installed_rules = rules;
    return true;
}
