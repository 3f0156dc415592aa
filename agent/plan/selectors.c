#include "plan/selectors.h"

#include "mib.h"

#include <string.h>

/* A side that would need more prefixes gets wider ones. XFRM holds a policy for each pair. */
enum { MAX_DERIVED = 16 };

static bool check_selector(struct store *store G_GNUC_UNUSED, const struct row *row,
                           struct fault *fault)
{
    if (!check_address(row, &palisadeSelectorAddressType, &palisadeSelectorAddress, false, fault))
        return false;
    int64_t bits = (int64_t)row_value(row, &palisadeSelectorAddress).size * 8;
    return row_number(row, &palisadeSelectorPrefixLength) <= bits ||
           refuse(fault, row, &palisadeSelectorPrefixLength,
                  "is longer than the address. Use at most %d.", (int)bits);
}

const struct table_rules selector_rules = {&palisadeSelectorTable, .check = check_selector};

static GArray *prefixes_new(void)
{
    return g_array_new(FALSE, FALSE, sizeof(struct prefix));
}

static struct prefix *prefix_at(const GArray *prefixes, size_t i)
{
    return &g_array_index(prefixes, struct prefix, i);
}

static bool contains(const struct prefix *outer, const struct prefix *inner)
{
    struct prefix shortened = prefix_make(&inner->address, outer->length);
    return outer->length <= inner->length && address_equal(&shortened.address, &outer->address);
}

static int compare(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct prefix)); /* family, address, length */
}

/* Sorts, and removes each prefix that another contains. */
static void tidy(GArray *prefixes)
{
    g_array_sort(prefixes, compare);
    size_t kept = 0;
    for (size_t i = 0; i < prefixes->len; i++)
        if (kept == 0 || !contains(prefix_at(prefixes, kept - 1), prefix_at(prefixes, i)))
            *prefix_at(prefixes, kept++) = *prefix_at(prefixes, i);
    g_array_set_size(prefixes, (guint)kept);
}

/* Joins the two closest prefixes until there are few enough. */
static void shrink(GArray *prefixes)
{
    for (tidy(prefixes); prefixes->len > MAX_DERIVED; tidy(prefixes)) {
        struct prefix joined = {0};
        for (size_t i = 1; i < prefixes->len; i++) {
            const struct address *a = &prefix_at(prefixes, i - 1)->address;
            const struct address *b = &prefix_at(prefixes, i)->address;
            unsigned length = bits_common_length(bits_from_address(a), bits_from_address(b));
            if (a->size == b->size && length >= joined.length)
                joined = prefix_make(a, length);
        }
        g_array_append_val(prefixes, joined);
    }
}

static void add_all(GArray *prefixes, const GArray *more)
{
    g_array_append_vals(prefixes, more->data, more->len);
    shrink(prefixes);
}

static GArray *intersect(const GArray *a, const GArray *b)
{
    GArray *both = prefixes_new();
    for (size_t i = 0; i < a->len; i++) {
        for (size_t j = 0; j < b->len; j++) {
            if (contains(prefix_at(a, i), prefix_at(b, j)))
                g_array_append_vals(both, prefix_at(b, j), 1);
            else if (contains(prefix_at(b, j), prefix_at(a, i)))
                g_array_append_vals(both, prefix_at(a, i), 1);
        }
    }
    shrink(both);
    return both;
}

/* Prefixes that hold this end of every packet of the family that the expression is true for. */
static GArray *cover(const struct expr *expr, enum family family, enum end end)
{
    GArray *prefixes = prefixes_new();
    bool simple = expr->kind == EXPR_BOX || expr->kind == EXPR_TEST;
    if (expr->kind != EXPR_FALSE && expr->kind != EXPR_OR && (!simple || expr->family == family)) {
        struct prefix prefix =
            box_prefix(expr->kind == EXPR_BOX ? expr->box : &BOX_ANY, end, family);
        g_array_append_val(prefixes, prefix);
    }

    for (size_t i = 0; i < expr->operand_count && expr->kind != EXPR_NOT; i++) {
        g_autoptr(GArray) part = cover(expr->operands[i], family, end);
        if (expr->kind == EXPR_OR) {
            add_all(prefixes, part);
        } else {
            g_autoptr(GArray) so_far = prefixes;
            prefixes = intersect(so_far, part);
        }
    }
    return prefixes;
}

static void cover_with(struct tunnel *tunnel, const struct expr *filter, enum direction direction)
{
    for (enum family family = 0; family < FAMILY_COUNT; family++) {
        g_autoptr(GArray) from = cover(filter, family, SOURCE);
        g_autoptr(GArray) to = cover(filter, family, DESTINATION);
        if (from->len == 0 || to->len == 0)
            continue;
        add_all(tunnel->local_selectors, direction == EGRESS ? from : to);
        add_all(tunnel->remote_selectors, direction == EGRESS ? to : from);
    }
}

void selectors_cover(const struct entry *entry, enum direction direction)
{
    for (size_t i = 0; action_tunnel(entry->action, i); i++)
        cover_with(action_tunnel(entry->action, i), entry->filter, direction);
}

static void take_rows(struct store *store, const char *action, uint32_t side, GArray *prefixes)
{
    struct key key = {0};
    key_add_name(&key, action);
    key_add_number(&key, side);
    if (store_first(store, &palisadeSelectorTable, &key))
        g_array_set_size(prefixes, 0);
    store_each (row, store, &palisadeSelectorTable, &key) {
        struct address address = row_address(row, &palisadeSelectorAddress);
        struct prefix prefix =
            prefix_make(&address, (unsigned)row_number(row, &palisadeSelectorPrefixLength));
        g_array_append_val(prefixes, prefix);
    }
    tidy(prefixes);
}

void selectors_finish(struct store *store, struct tunnel *tunnel)
{
    take_rows(store, tunnel->name, palisadeSelectorSide_local, tunnel->local_selectors);
    take_rows(store, tunnel->name, palisadeSelectorSide_remote, tunnel->remote_selectors);
}
