/* The expressions that the back end and the defences both add to a rule. Each loads a value into
 * the one register, or changes, compares or stores what is there. */
#pragma once

#include <stdio.h> /* which libnftnl needs */

#include <glib.h>
#include <libnftnl/expr.h>
#include <libnftnl/rule.h>
#include <linux/netfilter/nf_tables.h>

enum { REGISTER = NFT_REG_1 };

struct setting {
    uint16_t attribute;
    uint32_t value;
};

/* The settings end with attribute 0. */
static inline struct nftnl_expr *add_expression(struct nftnl_rule *rule, const char *name,
                                                const struct setting *settings)
{
    struct nftnl_expr *expr = nftnl_expr_alloc(name);
    if (expr == NULL)
        g_error("libnftnl cannot make a \"%s\" expression", name);
    for (; settings->attribute != 0; settings++)
        nftnl_expr_set_u32(expr, settings->attribute, settings->value);
    nftnl_rule_add_expr(rule, expr);
    return expr;
}

#define ADD(rule, name, ...) add_expression(rule, name, (const struct setting[]){__VA_ARGS__, {0}})

static inline void load_payload(struct nftnl_rule *rule, uint32_t base, uint32_t offset,
                                uint32_t size)
{
    ADD(rule, "payload", {NFTNL_EXPR_PAYLOAD_DREG, REGISTER}, {NFTNL_EXPR_PAYLOAD_BASE, base},
        {NFTNL_EXPR_PAYLOAD_OFFSET, offset}, {NFTNL_EXPR_PAYLOAD_LEN, size});
}

static inline void load_meta(struct nftnl_rule *rule, uint32_t key)
{
    ADD(rule, "meta", {NFTNL_EXPR_META_DREG, REGISTER}, {NFTNL_EXPR_META_KEY, key});
}

static inline struct nftnl_expr *load_flow(struct nftnl_rule *rule, uint32_t key)
{
    return ADD(rule, "ct", {NFTNL_EXPR_CT_DREG, REGISTER}, {NFTNL_EXPR_CT_KEY, key});
}

static inline void mask_and_flip(struct nftnl_rule *rule, const void *mask, const void *flip,
                                 uint32_t size)
{
    struct nftnl_expr *expr =
        ADD(rule, "bitwise", {NFTNL_EXPR_BITWISE_SREG, REGISTER},
            {NFTNL_EXPR_BITWISE_DREG, REGISTER}, {NFTNL_EXPR_BITWISE_LEN, size});
    nftnl_expr_set(expr, NFTNL_EXPR_BITWISE_MASK, mask, size);
    nftnl_expr_set(expr, NFTNL_EXPR_BITWISE_XOR, flip, size);
}

static inline void apply_mask(struct nftnl_rule *rule, const void *mask, uint32_t size)
{
    static const uint8_t zeros[16];
    mask_and_flip(rule, mask, zeros, size);
}

static inline void compare(struct nftnl_rule *rule, uint32_t operation, const void *data,
                           uint32_t size)
{
    nftnl_expr_set(
        ADD(rule, "cmp", {NFTNL_EXPR_CMP_SREG, REGISTER}, {NFTNL_EXPR_CMP_OP, operation}),
        NFTNL_EXPR_CMP_DATA, data, size);
}

static inline void equals_byte(struct nftnl_rule *rule, uint32_t value)
{
    compare(rule, NFT_CMP_EQ, &(uint8_t){(uint8_t)value}, 1);
}

static inline void compare_word(struct nftnl_rule *rule, uint32_t operation, uint32_t value,
                                uint32_t mask)
{
    if (mask != UINT32_MAX)
        apply_mask(rule, &mask, sizeof mask);
    compare(rule, operation, &value, sizeof value);
}

static inline void match_ipv6_header(struct nftnl_rule *rule, uint8_t type)
{
    nftnl_expr_set_u8(ADD(rule, "exthdr", {NFTNL_EXPR_EXTHDR_DREG, REGISTER},
                          {NFTNL_EXPR_EXTHDR_OFFSET, 0}, {NFTNL_EXPR_EXTHDR_LEN, 1},
                          {NFTNL_EXPR_EXTHDR_FLAGS, NFT_EXTHDR_F_PRESENT}),
                      NFTNL_EXPR_EXTHDR_TYPE, type);
    equals_byte(rule, 1);
}

/* libnftnl frees the data. */
static inline void match_xtables(struct nftnl_rule *rule, const char *name, uint32_t revision,
                                 void *data, size_t size)
{
    struct nftnl_expr *expr = ADD(rule, "match", {NFTNL_EXPR_MT_REV, revision});
    nftnl_expr_set_str(expr, NFTNL_EXPR_MT_NAME, name);
    nftnl_expr_set(expr, NFTNL_EXPR_MT_INFO, data, (uint32_t)size);
}

static inline void set_priority(struct nftnl_rule *rule, uint32_t priority)
{
    ADD(rule, "immediate", {NFTNL_EXPR_IMM_DREG, REGISTER}, {NFTNL_EXPR_IMM_DATA, priority});
    ADD(rule, "meta", {NFTNL_EXPR_META_SREG, REGISTER}, {NFTNL_EXPR_META_KEY, NFT_META_PRIORITY});
}

static inline struct nftnl_expr *add_verdict(struct nftnl_rule *rule, int verdict)
{
    return ADD(rule, "immediate", {NFTNL_EXPR_IMM_DREG, NFT_REG_VERDICT},
               {NFTNL_EXPR_IMM_VERDICT, (uint32_t)verdict});
}
