/* Whom the rate monitor's tree blames. */
#include "prefix_tree.h"
#include "unit.h"

enum { NODES = 16, THRESHOLD = 100, OCTET = 8 };

/* As the kernel counts. Gives the record. */
static struct record *send_from(struct record *records, uint32_t address, uint32_t packets)
{
    struct record *record = NULL;
    uint32_t node = IPV4_ROOT;
    do {
        record = &records[node * NODE_RECORDS + (address >> 3 * OCTET)];
        address <<= OCTET;
        node = record->child;
    } while (node != 0);
    record->sample = address;
    record->sent += packets;
    return record;
}

static void assert_only_busy(struct prefix_tree *tree, const char *prefix, bool settled)
{
    g_autoptr(GArray) busy = prefix_tree_survey(tree, G_USEC_PER_SEC);
    assert_int_equal(busy->len, 1);
    const struct busy_prefix *only = &g_array_index(busy, struct busy_prefix, 0);
    assert_string_equal(prefix_format(&only->prefix).text, prefix);
    assert_int_equal(only->settled, settled);
}

TEST(a_prefix_is_not_blamed_for_what_came_while_it_was_being_divided)
{
    g_autofree struct record *records = g_malloc0_n(NODES, NODE_BYTES);
    struct prefix_tree *tree = prefix_tree_new(records, NODES, THRESHOLD);
    send_from(records, 0x0a010001, THRESHOLD);
    assert_only_busy(tree, "10.0.0.0/8", false);

    struct record *parent = send_from(records, 0x0a020042, THRESHOLD);
    assert_only_busy(tree, "10.2.0.0/16", false);
    parent->sent = THRESHOLD;
    send_from(records, 0x0a020042, THRESHOLD);
    assert_only_busy(tree, "10.2.0.66/32", true);

    for (uint32_t host = 0; host < THRESHOLD; host++)
        send_from(records, 0x0a020000 + host, 1);
    assert_only_busy(tree, "10.2.0.0/24", true);
    prefix_tree_free(tree);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_prefix_is_not_blamed_for_what_came_while_it_was_being_divided),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
