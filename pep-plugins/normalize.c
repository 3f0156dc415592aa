/* palisadeNormalizeTable: the normalizer, after Handley, Paxson and Kreibich (USENIX Security
 * 2001).
 *
 * It refuses packets before the rules see them, and rewrites them only afterwards, so it cannot
 * change which rule decides. It leaves the gateway's own traffic alone. */
#include "header_edits.h"
#include "kernel/program.h"
#include "kernel/steps.h"
#include "kernel/tracking.h"
#include "mib.h"
#include "plugin.h"
#include "retransmissions.h"

#include <netinet/ip.h>
#include <netinet/tcp.h>

extern const struct bytecode malformed_bytecode, retransmissions_bytecode;

#define CHECK(name) palisadeNormalizeCheck_##name

#define IPV4_HEADER_WORDS IPV4_FIELD(0, 0x0f00)
#define IPV4_DSCP IPV4_FIELD(0, 0x00fc)
#define IPV4_TTL IPV4_FIELD(8, 0xff00)
#define IPV6_DSCP IPV6_FIELD(0, 0x0fc0)
#define IPV6_HOP_LIMIT IPV6_FIELD(6, 0x00ff)

enum {
    USUAL_VALUE = 16,
    HIGH_OCTET = 8,
    PLAIN_WORDS = 5,
    MAP_ENTRY_OVERHEAD = 96, /* the kernel's header, bucket and padding */
};

struct normalizer {
    struct own_table *table;
    struct header_edits edits;
};

struct draft {
    struct own_table *table;
    struct store *store;
    struct bpf_object *malformed, *retransmissions;
};

static const struct row *row_of(const struct draft *draft, uint32_t check)
{
    return store_first(draft->store, &palisadeNormalizeTable, &(struct key){1, {check}});
}

static unsigned value_of(const struct row *row)
{
    unsigned value = (unsigned)row_number(row, &palisadeNormalizeValue);
    return value ? value : USUAL_VALUE;
}

static struct name counter_of(uint32_t check)
{
    struct name name;
    g_snprintf(name.text, sizeof name.text, "check %u", check);
    return name;
}

/* Starts a rule, if the check is on. */
static bool begin(const struct draft *draft, uint32_t check)
{
    bool on = row_of(draft, check) != NULL;
    if (on)
        own_rule(draft->table);
    return on;
}

static void drop(struct own_table *table, uint32_t check)
{
    own_counter(table, counter_of(check).text);
    do_verdict(table, NF_DROP);
}

static void count_fragments(const struct draft *draft)
{
    struct own_table *table = draft->table;
    own_hook(table, "fragments", NF_INET_PRE_ROUTING, BEFORE_REASSEMBLY);
    if (!begin(draft, CHECK(fragments)))
        return;
    when_family(table, FAMILY_IPV4);
    when_field(table, IPV4_FIELD(6, IP_MF | IP_OFFMASK), NFT_CMP_NEQ, 0);
    own_counter(table, counter_of(CHECK(fragments)).text);
    own_rule(table);
    when_family(table, FAMILY_IPV6);
    when_ipv6_header(table, IPPROTO_FRAGMENT);
    own_counter(table, counter_of(CHECK(fragments)).text);
}

/* The kernel does the work, for as long as any rule asks about flows. Only a whole datagram has the
 * length that its header gives. */
static void reassemble(const struct draft *draft)
{
    if (!row_of(draft, CHECK(fragments)) && !row_of(draft, CHECK(lengths)))
        return;
    own_chain(draft->table, "keep-reassembly-on");
    own_rule(draft->table);
    when_reply(draft->table);
}

static void refuse_options(const struct draft *draft)
{
    static const uint8_t headers[] = {IPPROTO_HOPOPTS, IPPROTO_ROUTING, IPPROTO_DSTOPTS};
    struct own_table *table = draft->table;
    if (!begin(draft, CHECK(refuseOptions)))
        return;
    when_family(table, FAMILY_IPV4);
    when_field(table, IPV4_HEADER_WORDS, NFT_CMP_GT, PLAIN_WORDS << HIGH_OCTET);
    drop(table, CHECK(refuseOptions));
    for (size_t i = 0; i < G_N_ELEMENTS(headers); i++) {
        own_rule(table);
        when_family(table, FAMILY_IPV6);
        when_ipv6_header(table, headers[i]);
        drop(table, CHECK(refuseOptions));
    }
}

static void refuse_packets(const struct draft *draft)
{
    static const struct {
        uint8_t among, set;
    } impossible[] = {
        {TH_SYN | TH_FIN, TH_SYN | TH_FIN},
        {TH_SYN | TH_RST, TH_SYN | TH_RST},
        {TH_FIN | TH_RST, TH_FIN | TH_RST},
        {TH_SYN | TH_RST | TH_ACK, 0},
    };
    struct own_table *table = draft->table;
    own_hook(table, "refuse", NF_INET_FORWARD, BEFORE_RULES);
    refuse_options(draft);
    if (begin(draft, CHECK(lengths))) {
        when_program(table, program_fd(draft->malformed, "wrong_length"));
        drop(table, CHECK(lengths));
    }
    if (begin(draft, CHECK(checksums))) {
        when_flow(table, NFT_CT_STATE, NF_CT_STATE_INVALID_BIT);
        when_program(table, program_fd(draft->malformed, "wrong_checksum"));
        drop(table, CHECK(checksums));
    }
    if (begin(draft, CHECK(tcpFlags)) || begin(draft, CHECK(tcpWindow))) {
        when_protocol(table, NFT_CMP_NEQ, IPPROTO_TCP);
        do_verdict(table, NF_ACCEPT);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(impossible) && begin(draft, CHECK(tcpFlags)); i++) {
        when_tcp_flags(table, impossible[i].among, impossible[i].set);
        drop(table, CHECK(tcpFlags));
    }
    if (begin(draft, CHECK(tcpWindow))) {
        when_flow(table, NFT_CT_STATE, NF_CT_STATE_INVALID_BIT);
        drop(table, CHECK(tcpWindow));
    }
}

static void clear(const struct draft *draft, uint32_t check, enum family family, struct field field)
{
    struct own_table *table = draft->table;
    if (!begin(draft, check))
        return;
    when_family(table, family);
    when_field(table, field, NFT_CMP_NEQ, 0);
    own_counter(table, counter_of(check).text);
    do_write(table, field, 0);
}

static void raise_ttl(const struct draft *draft, enum family family, struct field field,
                      unsigned shift)
{
    struct own_table *table = draft->table;
    if (!begin(draft, CHECK(minimumTtl)))
        return;
    uint16_t least = (uint16_t)(value_of(row_of(draft, CHECK(minimumTtl))) << shift);
    when_family(table, family);
    when_field(table, field, NFT_CMP_LT, least);
    when_other_host(table, NFTA_FIB_F_DADDR); /* a multicast's TTL is its scope */
    own_counter(table, counter_of(CHECK(minimumTtl)).text);
    do_write(table, field, least);
}

static void rewrite_packets(const struct draft *draft)
{
    struct own_table *table = draft->table;
    own_hook(table, "rewrite", NF_INET_FORWARD, AFTER_RULES);
    if (begin(draft, CHECK(retransmissions))) {
        when_protocol(table, NFT_CMP_EQ, IPPROTO_TCP);
        /* A copy that was damaged on its way must not be the one remembered. */
        unless_flow(table, NFT_CT_STATE, NF_CT_STATE_INVALID_BIT);
        when_program(table, program_fd(draft->retransmissions, "contradicts"));
        drop(table, CHECK(retransmissions));
    }
    raise_ttl(draft, FAMILY_IPV4, IPV4_TTL, HIGH_OCTET);
    raise_ttl(draft, FAMILY_IPV6, IPV6_HOP_LIMIT, 0);
    clear(draft, CHECK(clearDscp), FAMILY_IPV4, IPV4_DSCP);
    clear(draft, CHECK(clearDscp), FAMILY_IPV6, IPV6_DSCP);
}

/* There are as many receivers as blocks, since each stream that has data has a block. */
static void size_maps(struct bpf_object *object, unsigned mebibytes)
{
    size_t each = sizeof(struct block_key) + sizeof(struct block) + sizeof(struct stream) +
                  sizeof(struct receiver) + (size_t)2 * MAP_ENTRY_OVERHEAD;
    uint32_t entries = (uint32_t)(((size_t)mebibytes << 20) / each);
    bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "blocks"), entries);
    bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "receivers"), entries);
}

static bool load_programs(struct draft *draft, GError **error)
{
    if (row_of(draft, CHECK(lengths)) || row_of(draft, CHECK(checksums))) {
        draft->malformed = program_open(&malformed_bytecode, error);
        if (draft->malformed == NULL || !program_load(draft->malformed, error))
            return false;
    }
    const struct row *row = row_of(draft, CHECK(retransmissions));
    if (row == NULL)
        return true;
    draft->retransmissions = program_open(&retransmissions_bytecode, error);
    if (draft->retransmissions == NULL)
        return false;
    size_maps(draft->retransmissions, value_of(row));
    return program_load(draft->retransmissions, error);
}

static const uint32_t edit_checks[EDIT_COUNT] = {
    [EDIT_DF] = CHECK(clearDf),
    [EDIT_RESERVED] = CHECK(clearReserved),
    [EDIT_OPTIONS] = CHECK(removeOptions),
};

static bool enforce(void *data, struct store *store, GError **error)
{
    struct normalizer *self = data;
    struct draft draft = {self->table, store};
    uint32_t edits = 0;
    for (enum header_edit edit = 0; edit < EDIT_COUNT; edit++)
        edits |= row_of(&draft, edit_checks[edit]) ? 1U << edit : 0;

    bool done = load_programs(&draft, error);
    if (done) {
        own_table_begin(self->table);
        count_fragments(&draft);
        reassemble(&draft);
        refuse_packets(&draft);
        rewrite_packets(&draft);
        done = own_table_commit(self->table, error) &&
               header_edits_enforce(&self->edits, edits, error);
    }
    bpf_object__close(draft.malformed);
    bpf_object__close(draft.retransmissions);
    return done;
}

static uint64_t measure(void *data, const struct row *row,
                        const struct column *column G_GNUC_UNUSED)
{
    struct normalizer *self = data;
    uint32_t check = row_index_number(row, &palisadeNormalizeCheck);
    uint64_t packets = own_table_packets(self->table, counter_of(check).text);
    for (enum header_edit edit = 0; edit < EDIT_COUNT; edit++)
        packets += edit_checks[edit] == check ? header_edits_packets(&self->edits, edit) : 0;
    return packets;
}

static void *open_normalizer(const char *name)
{
    struct normalizer *self = g_new0(struct normalizer, 1);
    self->table = own_table_open(name);
    return self;
}

static void close_normalizer(void *data)
{
    struct normalizer *self = data;
    own_table_close(self->table);
    header_edits_clear(&self->edits);
    g_free(self);
}

static bool disturbed(void *data)
{
    struct normalizer *self = data;
    return own_table_disturbed(self->table) || header_edits_disturbed(&self->edits);
}

static bool check_row(struct store *store G_GNUC_UNUSED, const struct row *row, struct fault *fault)
{
    const struct column *value = &palisadeNormalizeValue;
    const struct column *status = &palisadeNormalizeRowStatus;
    uint32_t check = row_index_number(row, &palisadeNormalizeCheck);
    if (check == CHECK(minimumTtl))
        return row_number(row, value) <= UINT8_MAX ||
               refuse(fault, row, value, "is more than a TTL can be. Give at most 255.");
    if (check != CHECK(retransmissions) && row_number(row, value) != 0)
        return refuse(fault, row, value, "means nothing to this check. Leave it at 0.");
    if (check == CHECK(checksums) || check == CHECK(retransmissions))
        return check_tracking("checksum", true, row, status, fault);
    return check != CHECK(tcpWindow) || check_tracking("tcp_be_liberal", false, row, status, fault);
}

static const struct table_rules normalize_rules = {&palisadeNormalizeTable, .check = check_row};

const struct plugin normalize_plugin = {
    .rules = (const struct table_rules *const[]){&normalize_rules, NULL},
    .defence = &(const struct defence){"normalize", open_normalizer, close_normalizer, enforce,
                                       disturbed, measure},
};
