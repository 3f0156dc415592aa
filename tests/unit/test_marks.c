/* The division of the mark, and the numbers that tunnels get within it. */
#include "base/marks.h"
#include "plan/numbering.h"
#include "unit.h"

TEST(the_fields_are_disjoint_and_within_the_mask)
{
    static const uint32_t masks[] = {MARKS_DEFAULT_MASK, 0x7f, 0xffff0000, 0x00ffff00, UINT32_MAX};
    for (size_t i = 0; i < G_N_ELEMENTS(masks); i++) {
        struct marks marks;
        assert_true(marks_divide(masks[i], &marks));
        uint32_t parts[] = {marks.arrival, marks.departure, marks.ask_ingress, marks.ask_egress,
                            marks.truth};
        uint32_t taken = ~masks[i];
        for (size_t j = 0; j < G_N_ELEMENTS(parts); j++) {
            assert_int_not_equal(parts[j], 0);
            assert_int_equal(parts[j] & taken, 0);
            taken |= parts[j];
        }
        assert_in_range(marks_departure(&marks, marks.max_tunnel), 1, marks.departure - 1);
    }
}

TEST(a_mask_with_a_gap_or_too_few_bits_is_refused)
{
    struct marks marks;
    assert_false(marks_divide(0, &marks));
    assert_false(marks_divide(0x3f00, &marks));
    assert_false(marks_divide(0xff00ff00, &marks));
}

static unsigned assign(struct numbering *numbering, const struct numbering *former, char *name)
{
    return numbering_assign(numbering, former, &(struct tunnel){TUNNEL_STATIC, name}, 3);
}

TEST(a_number_is_kept_and_never_taken_while_it_is_live)
{
    struct numbering *none = numbering_load(NULL);
    struct numbering *first = numbering_follow(none);
    assert_int_equal(assign(first, none, "a"), 1);
    assert_int_equal(assign(first, none, "b"), 2);

    g_autoptr(GBytes) saved = numbering_save(first);
    struct numbering *restarted = numbering_load(saved);
    struct numbering *second = numbering_follow(restarted);
    assert_int_equal(assign(second, restarted, "c"), 3);
    assert_int_equal(assign(second, restarted, "b"), 2);
    assert_int_equal(assign(second, restarted, "d"), 0); /* "a" is in the kernel until the switch */

    struct numbering *third = numbering_follow(second);
    assert_int_equal(assign(third, second, "d"), 1);

    struct numbering *all[] = {none, first, restarted, second, third};
    for (size_t i = 0; i < G_N_ELEMENTS(all); i++)
        numbering_free(all[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_fields_are_disjoint_and_within_the_mask),
        cmocka_unit_test(a_mask_with_a_gap_or_too_few_bits_is_refused),
        cmocka_unit_test(a_number_is_kept_and_never_taken_while_it_is_live),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
