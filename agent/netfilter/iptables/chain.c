#include "netfilter/iptables/chain.h"

#include "base/hash.h"

#include <net/if.h>

#include <inttypes.h>
#include <linux/netfilter_ipv4/ip_tables.h>
#include <linux/netfilter_ipv6/ip6_tables.h>

union header {
    struct ipt_entry v4;
    struct ip6t_entry v6;
};

struct draft {
    struct ruleset *ruleset;
    const char *role;
    GByteArray *entries;
    GArray *rules; /* struct placed */
    const struct chain *only_goto;

    /* The rule being built: its header is written last, into room left at `start`. */
    size_t start;
    bool conditional;
    const char *counter;
    union header header;
};

struct placed {
    size_t entry, target;
    const char *counter;
};

struct ruleset *ruleset_new(enum family family)
{
    struct ruleset *ruleset = g_new0(struct ruleset, 1);
    ruleset->family = family;
    ruleset->chains = g_hash_table_new(g_str_hash, g_str_equal);
    ruleset->arena = arena_new();
    return ruleset;
}

void ruleset_free(struct ruleset *ruleset)
{
    g_hash_table_unref(ruleset->chains);
    arena_free(ruleset->arena);
    g_free(ruleset);
}

enum family draft_family(const struct draft *draft)
{
    return draft->ruleset->family;
}

static bool is_v6(const struct draft *draft)
{
    return draft_family(draft) == FAMILY_IPV6;
}

static size_t header_size(const struct draft *draft)
{
    return is_v6(draft) ? sizeof draft->header.v6 : sizeof draft->header.v4;
}

static void start_rule(struct draft *draft, size_t start)
{
    memset(&draft->header, 0, sizeof draft->header);
    draft->start = start;
    draft->conditional = false;
    draft->counter = NULL;
    g_byte_array_set_size(draft->entries, (guint)(start + header_size(draft)));
}

struct draft *chain_begin(struct ruleset *ruleset, const char *role)
{
    struct draft *draft = g_new0(struct draft, 1);
    draft->ruleset = ruleset;
    draft->role = role;
    draft->entries = g_byte_array_sized_new(4096);
    draft->rules = g_array_sized_new(FALSE, FALSE, sizeof(struct placed), 16);
    start_rule(draft, 0);
    return draft;
}

static const struct rule *keep_rules(const struct draft *draft)
{
    struct arena *arena = draft->ruleset->arena;
    const char *entries = arena_copy(arena, draft->entries->data, draft->start);
    struct rule *rules = arena_alloc(arena, draft->rules->len * sizeof *rules);
    for (size_t i = 0; i < draft->rules->len; i++) {
        const struct placed *placed = &g_array_index(draft->rules, struct placed, i);
        const struct xt_entry_target *target = (const void *)(entries + placed->target);
        rules[i] = (struct rule){entries + placed->entry, target->u.user.name, placed->counter};
    }
    return rules;
}

static const struct chain *intern(const struct draft *draft)
{
    uint64_t hash = hash_bytes(0, draft->entries->data, draft->start);
    for (size_t i = 0; i < draft->rules->len; i++) {
        const char *counter = g_array_index(draft->rules, struct placed, i).counter;
        hash = hash_text(hash, counter ? counter : "");
    }
    char name[CHAIN_NAME_SIZE];
    g_snprintf(name, sizeof name, CHAIN_PREFIX "%.7s-%016" PRIx64, draft->role, hash);

    struct chain *chain = g_hash_table_lookup(draft->ruleset->chains, name);
    if (chain == NULL) {
        chain = arena_make(draft->ruleset->arena, struct chain, .rules = keep_rules(draft),
                           .rule_count = draft->rules->len);
        g_strlcpy(chain->name, name, sizeof chain->name);
        g_hash_table_insert(draft->ruleset->chains, chain->name, chain);
    }
    return chain;
}

static void draft_free(struct draft *draft)
{
    g_byte_array_unref(draft->entries);
    g_array_unref(draft->rules);
    g_free(draft);
}

const struct chain *chain_end(struct draft *draft)
{
    const struct chain *chain = draft->only_goto;
    if (chain == NULL && draft->rules->len != 0)
        chain = intern(draft);
    draft_free(draft);
    return chain;
}

void if_prefix(struct draft *draft, enum end end, const struct prefix *prefix)
{
    struct address mask = bits_to_address(bits_mask(prefix->length), draft_family(draft));
    struct ipt_ip *v4 = &draft->header.v4.ip;
    struct ip6t_ip6 *v6 = &draft->header.v6.ipv6;
    if (is_v6(draft)) {
        memcpy(end == SOURCE ? &v6->src : &v6->dst, prefix->address.bytes, mask.size);
        memcpy(end == SOURCE ? &v6->smsk : &v6->dmsk, mask.bytes, mask.size);
    } else {
        memcpy(end == SOURCE ? &v4->src : &v4->dst, prefix->address.bytes, mask.size);
        memcpy(end == SOURCE ? &v4->smsk : &v4->dmsk, mask.bytes, mask.size);
    }
    draft->conditional = true;
}

void if_protocol(struct draft *draft, int protocol)
{
    if (is_v6(draft)) {
        draft->header.v6.ipv6.proto = (uint16_t)protocol;
        draft->header.v6.ipv6.flags |= IP6T_F_PROTO;
    } else {
        draft->header.v4.ip.proto = (uint16_t)protocol;
    }
    draft->conditional = true;
}

static void set_interface(struct draft *draft, char *name, unsigned char *mask,
                          const char *interface)
{
    g_strlcpy(name, interface, IFNAMSIZ);
    memset(mask, 0xff, strlen(name) + 1);
    draft->conditional = true;
}

void if_arrives_on(struct draft *draft, const char *interface)
{
    union header *header = &draft->header;
    if (is_v6(draft))
        set_interface(draft, header->v6.ipv6.iniface, header->v6.ipv6.iniface_mask, interface);
    else
        set_interface(draft, header->v4.ip.iniface, header->v4.ip.iniface_mask, interface);
}

void if_leaves_by(struct draft *draft, const char *interface)
{
    union header *header = &draft->header;
    if (is_v6(draft))
        set_interface(draft, header->v6.ipv6.outiface, header->v6.ipv6.outiface_mask, interface);
    else
        set_interface(draft, header->v4.ip.outiface, header->v4.ip.outiface_mask, interface);
}

/* A match and a target have the same layout. */
static void append_extension(struct draft *draft, const char *name, uint8_t revision,
                             const void *data, size_t size)
{
    size_t start = draft->entries->len;
    size_t total = sizeof(struct xt_entry_match) + XT_ALIGN(size);
    g_byte_array_set_size(draft->entries, (guint)(start + total));
    struct xt_entry_match *extension = memset(draft->entries->data + start, 0, total);
    extension->u.user.match_size = (uint16_t)total;
    extension->u.user.revision = revision;
    g_strlcpy(extension->u.user.name, name, sizeof extension->u.user.name);
    memcpy(extension->data, data, size);
}

void if_test(struct draft *draft, const struct test *test)
{
    append_extension(draft, test->match, test->revision, test->data, test->size);
    draft->conditional = true;
}

void count_as(struct draft *draft, const char *counter)
{
    draft->counter = counter;
}

void then_target(struct draft *draft, const char *name, uint8_t revision, const void *data,
                 size_t size)
{
    struct placed placed = {draft->start, draft->entries->len, draft->counter};
    append_extension(draft, name, revision, data, size);
    uint16_t target_offset = (uint16_t)(placed.target - placed.entry);
    uint16_t next_offset = (uint16_t)(draft->entries->len - placed.entry);
    if (is_v6(draft)) {
        draft->header.v6.target_offset = target_offset;
        draft->header.v6.next_offset = next_offset;
    } else {
        draft->header.v4.target_offset = target_offset;
        draft->header.v4.next_offset = next_offset;
    }
    memcpy(draft->entries->data + placed.entry, &draft->header, header_size(draft));
    g_array_append_val(draft->rules, placed);
    start_rule(draft, draft->entries->len);
}

/* libiptc finds the verdict or the chain by this name. */
static void then_named(struct draft *draft, const char *name)
{
    int verdict = 0;
    then_target(draft, name, 0, &verdict, sizeof verdict);
}

void then_call(struct draft *draft, const struct chain *chain)
{
    if (chain)
        then_named(draft, chain->name);
    else
        start_rule(draft, draft->start);
}

void then_goto(struct draft *draft, const struct chain *chain)
{
    bool plain = !draft->conditional && draft->counter == NULL;
    if (chain == NULL) {
        if (!plain)
            then_return(draft);
        return;
    }
    if (plain && draft->rules->len == 0)
        draft->only_goto = chain;
    if (is_v6(draft))
        draft->header.v6.ipv6.flags |= IP6T_F_GOTO;
    else
        draft->header.v4.ip.flags |= IPT_F_GOTO;
    then_named(draft, chain->name);
}

void then_return(struct draft *draft)
{
    then_named(draft, "RETURN");
}

void then_drop(struct draft *draft)
{
    then_named(draft, "DROP");
}

void then_continue(struct draft *draft)
{
    then_named(draft, "");
}

const struct rule *ruleset_call(struct ruleset *ruleset, const struct chain *chain)
{
    struct draft *draft = chain_begin(ruleset, "");
    then_call(draft, chain);
    const struct rule *rule = keep_rules(draft);
    draft_free(draft);
    return rule;
}
