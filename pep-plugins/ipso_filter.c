/* spdIpsoHeaderFilterTable: the basic security option of RFC 1108.
 *
 * Its octets are the type, the length, the classification and then any authority flags. It can be
 * anywhere among a packet's options, so a classic BPF program steps through them. */
#include "mib.h"
#include "plan/planner.h"

#include <linux/netfilter/xt_bpf.h>
#include <netinet/ip.h>
#include <string.h>

enum { CLASSIFICATION = 2, AUTHORITY = 3, FIRST_AUTHORITY_FLAG = 0x80 };
enum { WITHOUT_OPTIONS = 0x45 }; /* the first octet of nearly every packet */

/* BPF has no loops, and xt_bpf takes 64 instructions, which is enough for this many options. */
enum { OPTIONS_SEARCHED = 9, STEP_LENGTH = 6 };

/* The places in the program that jumps lead to. */
enum { FOUND = 3 + (OPTIONS_SEARCHED - 1) * STEP_LENGTH + 2, NO_MATCH = FOUND + 9 };
G_STATIC_ASSERT(NO_MATCH < XT_BPF_MAX_NUM_INSTR);

static void put(struct xt_bpf_info *program, uint16_t code, uint32_t operand)
{
    program->bpf_program[program->bpf_program_num_elem++] =
        (struct sock_filter)BPF_STMT(code, operand);
}

/* A destination of 0 is the next instruction. */
static void jump(struct xt_bpf_info *program, uint16_t condition, uint32_t operand,
                 unsigned if_true, unsigned if_false)
{
    unsigned next = program->bpf_program_num_elem + 1U;
    program->bpf_program[program->bpf_program_num_elem++] = (struct sock_filter)BPF_JUMP(
        BPF_JMP | condition, operand, if_true ? if_true - next : 0, if_false ? if_false - next : 0);
}

/* Leaves the option's offset in X. The type of a no-operation is also its length, and the end of
 * the list has the type 0, on which the search then stays. */
static void find_option(struct xt_bpf_info *program)
{
    put(program, BPF_LD | BPF_B | BPF_ABS, 0);
    jump(program, BPF_JEQ, WITHOUT_OPTIONS, NO_MATCH, 0);
    put(program, BPF_LDX | BPF_IMM, sizeof(struct iphdr));
    for (unsigned option = 1; option < OPTIONS_SEARCHED; option++) {
        put(program, BPF_LD | BPF_B | BPF_IND, IPOPT_OPTVAL);
        jump(program, BPF_JEQ, IPOPT_SECURITY, FOUND, 0);
        jump(program, BPF_JGT, IPOPT_NOP, 0, program->bpf_program_num_elem + 2U);
        put(program, BPF_LD | BPF_B | BPF_IND, IPOPT_OLEN);
        put(program, BPF_ALU | BPF_ADD | BPF_X, 0);
        put(program, BPF_MISC | BPF_TAX, 0);
    }
    put(program, BPF_LD | BPF_B | BPF_IND, IPOPT_OPTVAL);
    jump(program, BPF_JEQ, IPOPT_SECURITY, FOUND, NO_MATCH);
}

/* `mask` and `wanted` are for the classification and the first octet of flags together. */
static void check_option(struct xt_bpf_info *program, uint32_t mask, uint32_t wanted)
{
    put(program, BPF_LD | BPF_B | BPF_IND, IPOPT_OLEN);
    jump(program, BPF_JGT, mask & UINT8_MAX ? AUTHORITY : CLASSIFICATION, 0, NO_MATCH);
    put(program, BPF_LD | BPF_H | BPF_IND, CLASSIFICATION);
    put(program, BPF_ALU | BPF_AND, mask);
    jump(program, BPF_JEQ, wanted, 0, NO_MATCH);

    /* The search may have run on into the payload. */
    put(program, BPF_MISC | BPF_TXA, 0);
    put(program, BPF_LDX | BPF_B | BPF_MSH, 0);
    jump(program, BPF_JGE | BPF_X, 0, NO_MATCH, 0);
    put(program, BPF_RET, 1);
    put(program, BPF_RET, 0);
}

static const struct expr *lower(struct planner *planner, const struct row *row)
{
    struct value fields = row_value(row, &spdIpsoHeadFiltType);
    uint32_t mask = 0;
    if (value_has_bit(fields, spdIpsoHeadFiltType_protectionAuthority))
        mask = FIRST_AUTHORITY_FLAG >> row_number(row, &spdIpsoHeadFiltProtectionAuth);
    uint32_t wanted = mask;
    if (value_has_bit(fields, spdIpsoHeadFiltType_classificationLevel)) {
        mask |= UINT8_MAX << 8;
        wanted |= (uint32_t)row_number(row, &spdIpsoHeadFiltClassification) << 8;
    }

    struct xt_bpf_info program;
    memset(&program, 0, sizeof program); /* its padding is hashed too */
    find_option(&program);
    check_option(&program, mask, wanted);
    return expr_test(
        planner->arena, FAMILY_IPV4,
        &(struct test){TEST_XTABLES, .match = "bpf", .data = &program, .size = sizeof program});
}

static bool can_lack(const struct column *column, const struct value *values)
{
    struct value fields = values[spdIpsoHeadFiltType.slot];
    if (column == &spdIpsoHeadFiltClassification)
        return !value_has_bit(fields, spdIpsoHeadFiltType_classificationLevel);
    return column == &spdIpsoHeadFiltProtectionAuth &&
           !value_has_bit(fields, spdIpsoHeadFiltType_protectionAuthority);
}

static const struct table_rules ipso_rules = {&spdIpsoHeaderFilterTable, .can_lack = can_lack};

const struct plugin ipso_filter_plugin = {
    .table = &spdIpsoHeaderFilterTable,
    .rules = (const struct table_rules *const[]){&ipso_rules, NULL},
    .filter = lower,
};
