#include "ipsec/question.h"

#include <string.h>

const struct expr *question_ask(struct arena *arena, enum topic topic, unsigned number,
                                const char *pattern)
{
    size_t size = sizeof(struct question) + strlen(pattern) + 1;
    g_autofree struct question *question = g_malloc(size);
    question->topic = topic;
    question->number = (uint8_t)number;
    memcpy(question->pattern, pattern, size - sizeof *question);
    return expr_test(arena, FAMILY_IPV4, &(struct test){TEST_IKE, .data = question, .size = size});
}

const struct question *question_in(const struct expr *expr)
{
    return expr->kind == EXPR_TEST && expr->test->kind == TEST_IKE ? expr->test->data : NULL;
}

static bool has_authority(const GPtrArray *chain, const char *fingerprint)
{
    for (unsigned i = 1; i < chain->len; i++) {
        if (strcmp(certificate_fingerprint(chain->pdata[i]).text, fingerprint) == 0)
            return true;
    }
    return false;
}

static bool has_serial(const X509 *certificate, const char *decimal)
{
    BIGNUM *serial = ASN1_INTEGER_to_BN(X509_get0_serialNumber(certificate), NULL);
    char *text = BN_bn2dec(serial);
    bool equal = g_strcmp0(text, decimal) == 0;
    OPENSSL_free(text);
    BN_free(serial);
    return equal;
}

static bool has_algorithm(const X509 *certificate, const char *oid)
{
    char text[128] = "";
    OBJ_obj2txt(text, sizeof text, OBJ_nid2obj(X509_get_signature_nid(certificate)), 1);
    return strcmp(text, oid) == 0;
}

static bool name_matches(const X509_NAME *name, const char *pattern)
{
    g_autofree char *text = dn_text(name);
    return identity_matches(&(struct identity){ID_DN, text}, ID_DN, pattern);
}

static bool has_alternative_name(const X509 *certificate, const char *pattern)
{
    g_autoptr(GArray) names = identities_of(certificate);
    for (unsigned i = 1; i < names->len; i++) {
        const struct identity *name = &g_array_index(names, struct identity, i);
        if (identity_matches(name, name->type, pattern))
            return true;
    }
    return false;
}

static bool answer(const struct question *question, const struct identity *identity,
                   const GPtrArray *chain)
{
    const X509 *certificate = chain->pdata[0];
    const char *pattern = question->pattern;
    switch (question->topic) {
    case TOPIC_IDENTITY:
        return identity_matches(identity, question->number, pattern);
    case TOPIC_CERTIFICATE:
        return strcmp(certificate_fingerprint(certificate).text, pattern) == 0;
    case TOPIC_AUTHORITY:
        return has_authority(chain, pattern);
    case TOPIC_SERIAL:
        return has_serial(certificate, pattern);
    case TOPIC_ALGORITHM:
        return has_algorithm(certificate, pattern);
    case TOPIC_ISSUER:
        return name_matches(X509_get_issuer_name(certificate), pattern);
    case TOPIC_SUBJECT:
        return name_matches(X509_get_subject_name(certificate), pattern);
    case TOPIC_ALTERNATIVE_NAME:
        return has_alternative_name(certificate, pattern);
    default:
        g_assert_not_reached(); /* the plan has answered the others */
    }
}

bool questions_hold(const struct expr *expr, const struct identity *identity,
                    const GPtrArray *chain)
{
    if (expr->kind == EXPR_TEST)
        return answer(question_in(expr), identity, chain);
    if (expr->kind == EXPR_NOT)
        return !questions_hold(expr->operands[0], identity, chain);

    bool needs_all = expr->kind == EXPR_AND || expr->kind == EXPR_TRUE;
    for (size_t i = 0; i < expr->operand_count; i++) {
        if (questions_hold(expr->operands[i], identity, chain) != needs_all)
            return !needs_all;
    }
    return needs_all;
}
