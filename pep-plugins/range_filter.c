/* palisadeRangeFilterTable: a range of addresses, lowered to the prefixes that make it up. */
#include "mib.h"
#include "plan/planner.h"

static bits128 bits_of(const struct row *row, const struct column *column)
{
    struct address address = row_address(row, column);
    return bits_from_address(&address);
}

static bool check(struct store *store G_GNUC_UNUSED, const struct row *row, struct fault *fault)
{
    const struct column *type = &palisadeRangeFiltAddressType;
    if (!check_address(row, type, &palisadeRangeFiltFirst, false, fault) ||
        !check_address(row, type, &palisadeRangeFiltLast, false, fault))
        return false;
    return bits_of(row, &palisadeRangeFiltFirst) <= bits_of(row, &palisadeRangeFiltLast) ||
           refuse(fault, row, &palisadeRangeFiltLast, "is below the first address. Swap the two.");
}

/* The shortest prefix that starts at `first` and ends no later than `last`. */
static unsigned widest_block(bits128 first, bits128 last)
{
    unsigned length = 0;
    while ((first & ~bits_mask(length)) != 0 || (first | ~bits_mask(length)) > last)
        length++;
    return length;
}

static const struct expr *lower(struct planner *planner, const struct row *row)
{
    struct address address = row_address(row, &palisadeRangeFiltFirst);
    bool source = row_number(row, &palisadeRangeFiltField) == palisadeRangeFiltField_source;
    bits128 first = bits_from_address(&address);
    bits128 last = bits_of(row, &palisadeRangeFiltLast) | ~bits_mask(address.size * 8U);

    g_autoptr(GPtrArray) blocks = g_ptr_array_new();
    for (bool more = first <= last; more;) {
        unsigned length = widest_block(first, last);
        struct prefix block = {bits_to_address(first, address_family(&address)), (uint8_t)length};
        g_ptr_array_add(blocks,
                        (void *)expr_prefix(planner->arena, source ? SOURCE : DESTINATION, &block));
        bits128 end = first | ~bits_mask(length);
        more = end != last;
        first = end + 1;
    }
    return expr_join(planner->arena, EXPR_OR, (const struct expr *const *)blocks->pdata,
                     blocks->len);
}

static const struct table_rules range_rules = {&palisadeRangeFilterTable, .check = check};

const struct plugin range_filter_plugin = {
    .table = &palisadeRangeFilterTable,
    .rules = (const struct table_rules *const[]){&range_rules, NULL},
    .filter = lower,
};
