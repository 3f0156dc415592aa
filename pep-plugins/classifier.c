/* diffServMultiFieldClfrTable: addresses, protocol, ports, DSCP and flow label. */
#include "mib.h"
#include "plan/planner.h"

enum { PROTOCOL_WILDCARD = 255, DSCP_WILDCARD = -1, FLOW_LABEL_MASK = 0xfffff };

static const uint32_t dscp_masks[FAMILY_COUNT] = {0x00fc0000, 0x0fc00000};

static const int16_t protocols_with_ports[] = {IPPROTO_TCP, IPPROTO_UDP, IPPROTO_SCTP, IPPROTO_DCCP,
                                               IPPROTO_UDPLITE};

static const struct {
    const struct column *address, *length, *min, *max;
} ends[END_COUNT] = {
    {&diffServMultiFieldClfrSrcAddr, &diffServMultiFieldClfrSrcPrefixLength,
     &diffServMultiFieldClfrSrcL4PortMin, &diffServMultiFieldClfrSrcL4PortMax},
    {&diffServMultiFieldClfrDstAddr, &diffServMultiFieldClfrDstPrefixLength,
     &diffServMultiFieldClfrDstL4PortMin, &diffServMultiFieldClfrDstL4PortMax},
};

static enum family family_of(const struct row *row)
{
    return row_number(row, &diffServMultiFieldClfrAddrType) == INET_IPV6 ? FAMILY_IPV6
                                                                         : FAMILY_IPV4;
}

static struct ports ports_of(const struct row *row, enum end end)
{
    return (struct ports){(uint16_t)row_number(row, ends[end].min),
                          (uint16_t)row_number(row, ends[end].max)};
}

static bool check_end(const struct row *row, enum end end, struct fault *fault)
{
    int64_t length = row_number(row, ends[end].length);
    int most = family_of(row) == FAMILY_IPV4 ? 32 : 128;
    if (length > most)
        return refuse(fault, row, ends[end].length, "is longer than the address. Use at most %d.",
                      most);
    if (ports_of(row, end).min > ports_of(row, end).max)
        return refuse(fault, row, ends[end].max, "is below %s. Swap the two.", ends[end].min->name);
    return check_address(row, &diffServMultiFieldClfrAddrType, ends[end].address, length == 0,
                         fault);
}

static bool check(struct store *store G_GNUC_UNUSED, const struct row *row, struct fault *fault)
{
    int64_t type = row_number(row, &diffServMultiFieldClfrAddrType);
    if (type != INET_IPV4 && type != INET_IPV6)
        return refuse(fault, row, &diffServMultiFieldClfrAddrType,
                      "a classifier is for one family. Use ipv4 or ipv6.");
    if (type == INET_IPV4 && row_number(row, &diffServMultiFieldClfrFlowId) != 0)
        return refuse(fault, row, &diffServMultiFieldClfrFlowId,
                      "IPv4 has no flow label. Use 0, or an ipv6 classifier.");
    return check_end(row, SOURCE, fault) && check_end(row, DESTINATION, fault);
}

/* True if the bits under `mask`, in the 32 at `offset` in the IP header, hold this value. */
static const struct expr *header_field(struct arena *arena, enum family family, uint32_t offset,
                                       uint32_t mask, int64_t value)
{
    value <<= __builtin_ctz(mask);
    return expr_test(arena, family,
                     &(struct test){TEST_BYTES, offset, mask, value, value, .size = 4});
}

/* iptables takes protocol 0 for "any", and the kernel looks past IPv6's extension headers, though
 * nftables stops at AH. These numbers therefore need a test of their own; for the rest this gives
 * NULL. */
static const struct expr *special_protocol(struct arena *arena, enum family family, int protocol)
{
    if (family == FAMILY_IPV4)
        return protocol == 0 ? header_field(arena, family, 6, UINT8_MAX, 0) : NULL;
    bool is_header = protocol == IPPROTO_HOPOPTS || protocol == IPPROTO_ROUTING ||
                     protocol == IPPROTO_FRAGMENT || protocol == IPPROTO_AH ||
                     protocol == IPPROTO_DSTOPTS;
    return is_header ? expr_test(arena, family, &(struct test){TEST_IPV6_HEADER, .min = protocol})
                     : NULL;
}

static const struct expr *with_protocol(struct arena *arena, enum family family, struct box box,
                                        int protocol)
{
    if (ports_are_any(box.ports[SOURCE]) && ports_are_any(box.ports[DESTINATION])) {
        const struct expr *special = special_protocol(arena, family, protocol);
        if (special)
            return expr_and(arena, expr_box(arena, family, &box), special);
        box.protocol = (int16_t)(protocol == PROTOCOL_WILDCARD ? ANY_PROTOCOL : protocol);
        return expr_box(arena, family, &box);
    }

    const struct expr *boxes[G_N_ELEMENTS(protocols_with_ports)];
    size_t count = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(boxes); i++) {
        box.protocol = protocols_with_ports[i];
        if (protocol == PROTOCOL_WILDCARD || protocol == box.protocol)
            boxes[count++] = expr_box(arena, family, &box);
    }
    return expr_join(arena, EXPR_OR, boxes, count);
}

static const struct expr *lower(struct planner *planner, const struct row *row)
{
    struct arena *arena = planner->arena;
    enum family family = family_of(row);
    struct box box = BOX_ANY;
    for (enum end end = SOURCE; end < END_COUNT; end++) {
        struct address address = row_address(row, ends[end].address);
        struct prefix prefix = prefix_make(&address, (unsigned)row_number(row, ends[end].length));
        box_set_prefix(&box, end, &prefix);
        box.ports[end] = ports_of(row, end);
    }
    const struct expr *expr =
        with_protocol(arena, family, box, (int)row_number(row, &diffServMultiFieldClfrProtocol));

    int64_t dscp = row_number(row, &diffServMultiFieldClfrDscp);
    if (dscp != DSCP_WILDCARD)
        expr = expr_and(arena, expr, header_field(arena, family, 0, dscp_masks[family], dscp));
    int64_t label = row_number(row, &diffServMultiFieldClfrFlowId);
    if (label != 0)
        expr = expr_and(arena, expr, header_field(arena, family, 0, FLOW_LABEL_MASK, label));
    return expr;
}

static const struct table_rules classifier_rules = {
    .table = &diffServMultiFieldClfrTable,
    .optional = (const struct column *const[]){&diffServMultiFieldClfrSrcAddr,
                                               &diffServMultiFieldClfrDstAddr,
                                               &diffServMultiFieldClfrFlowId, NULL},
    .check = check,
};

const struct plugin classifier_plugin = {
    .table = &diffServMultiFieldClfrTable,
    .rules = (const struct table_rules *const[]){&classifier_rules, NULL},
    .filter = lower,
};
