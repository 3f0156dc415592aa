#include "ipsec/identity.h"

#include "base/address.h"

#include <openssl/x509v3.h>
#include <string.h>

static bool wildcard_matches(const char *pattern, const char *text)
{
    const char *after_star = NULL;
    const char *swallowed = NULL;
    while (*text != '\0') {
        if (*pattern == '*') {
            after_star = ++pattern;
            swallowed = text;
        } else if (*pattern == *text) {
            pattern++;
            text++;
        } else if (after_star != NULL) {
            pattern = after_star;
            text = ++swallowed;
        } else {
            return false;
        }
    }
    return pattern[strspn(pattern, "*")] == '\0';
}

/* A NUL must not end the text, or a name could pass for its own beginning. */
static char *text_of(const void *bytes, size_t size)
{
    GString *text = g_string_new(NULL);
    for (const char *each = bytes; each < (const char *)bytes + size; each++) {
        if (*each == '\0')
            g_string_append(text, "\\00");
        else
            g_string_append_c(text, *each);
    }
    return g_string_free(text, FALSE);
}

/* An escaped comma goes into hex, so that every comma left is one between two parts. */
static GStrv dn_split(const char *text)
{
    g_autoptr(GString) plain = g_string_new(text);
    g_string_replace(plain, "\\\\", "\\5c", 0);
    g_string_replace(plain, "\\,", "\\2c", 0);
    return g_strsplit(plain->str, ",", 0);
}

static char *dn_normalize(const char *text)
{
    g_auto(GStrv) parts = dn_split(text);
    g_autoptr(GString) normal = g_string_new(NULL);
    for (char **part = parts; *part != NULL; part++) {
        g_auto(GStrv) sides = g_strsplit(*part, "=", 2);
        if (part != parts)
            g_string_append_c(normal, ',');
        for (char **side = sides; *side != NULL; side++)
            g_string_append_printf(normal, "%s%s", side != sides ? "=" : "", g_strstrip(*side));
    }
    return g_ascii_strdown(normal->str, -1);
}

char *dn_text(const X509_NAME *name)
{
    BIO *output = BIO_new(BIO_s_mem());
    X509_NAME_print_ex(output, name, 0, XN_FLAG_RFC2253 & ~ASN1_STRFLGS_ESC_MSB);
    char *bytes = NULL;
    long size = BIO_get_mem_data(output, &bytes);
    g_autofree char *text = text_of(size > 0 ? bytes : "", (size_t)size);
    BIO_free(output);
    return dn_normalize(text);
}

static X509_NAME *dn_from_der(const void *bytes, size_t size)
{
    const uint8_t *der = bytes;
    return d2i_X509_NAME(NULL, &der, (long)size);
}

static void unescape(char *text)
{
    char *to = text;
    for (const char *from = text; *from != '\0'; from++) {
        if (from[0] == '\\' && g_ascii_isxdigit(from[1]) && g_ascii_isxdigit(from[2])) {
            *to++ = (char)(g_ascii_xdigit_value(from[1]) << 4 | g_ascii_xdigit_value(from[2]));
            from += 2;
        } else {
            from += from[0] == '\\' && from[1] != '\0';
            *to++ = *from;
        }
    }
    *to = '\0';
}

/* The text has the last part first. */
static bool dn_prepend(X509_NAME *name, const char *part)
{
    g_auto(GStrv) sides = g_strsplit(part, "=", 2);
    if (g_strv_length(sides) != 2)
        return false;
    g_autofree char *capitals = g_ascii_strup(g_strstrip(sides[0]), -1);
    int attribute = OBJ_txt2nid(capitals);
    if (attribute == NID_undef)
        attribute = OBJ_txt2nid(sides[0]);
    unescape(g_strstrip(sides[1]));

    /* A star fits no attribute's own kind of string. */
    int kind = strcmp(sides[1], "*") == 0 ? V_ASN1_UTF8STRING : MBSTRING_UTF8;
    return attribute != NID_undef &&
           X509_NAME_add_entry_by_NID(name, attribute, kind, (uint8_t *)sides[1], -1, 0, 0) == 1;
}

X509_NAME *dn_parse(const void *bytes, size_t size)
{
    g_autoptr(X509_NAME) name = dn_from_der(bytes, size);
    if (name != NULL)
        return g_steal_pointer(&name);

    name = X509_NAME_new();
    g_autofree char *text = text_of(bytes, size);
    g_auto(GStrv) parts = dn_split(text);
    for (char **part = parts; *part != NULL; part++) {
        if (!dn_prepend(name, *part))
            return NULL;
    }
    return parts[0] != NULL ? g_steal_pointer(&name) : NULL;
}

static bool is_address(enum identity_type type)
{
    return type == ID_IPV4 || type == ID_IPV6;
}

char *identity_text(enum identity_type type, const void *bytes, size_t size)
{
    g_autofree char *text = text_of(bytes, size);
    if (type == ID_DN) {
        g_autoptr(X509_NAME) name = dn_from_der(bytes, size);
        return name != NULL ? dn_text(name) : dn_normalize(text);
    }
    struct prefix prefix;
    if (is_address(type) && strchr(text, '/') == NULL && prefix_parse(text, &prefix))
        return g_strdup(address_format(&prefix.address).text);
    return type == ID_KEY ? g_steal_pointer(&text) : g_ascii_strdown(text, -1);
}

bool identity_is_pattern(const struct identity *identity)
{
    return identity->type != ID_KEY &&
           strpbrk(identity->text, is_address(identity->type) ? "*/" : "*") != NULL;
}

static char *dn_reversed(const char *text)
{
    g_auto(GStrv) parts = g_strsplit(text, ",", 0);
    GString *reversed = g_string_new(NULL);
    for (unsigned i = g_strv_length(parts); i-- > 0;)
        g_string_append_printf(reversed, "%s%s", parts[i], i != 0 ? "," : "");
    return g_string_free(reversed, FALSE);
}

bool identity_matches(const struct identity *identity, enum identity_type type, const char *pattern)
{
    if (identity->type != type)
        return false;
    if (wildcard_matches(pattern, identity->text))
        return true;

    /* Tools differ in which end of a name they write first. */
    if (type == ID_DN && strlen(identity->text) >= strcspn(pattern, "*")) {
        g_autofree char *reversed = dn_reversed(identity->text);
        return wildcard_matches(pattern, reversed);
    }
    struct prefix wanted;
    struct prefix own;
    if (!is_address(type) || !prefix_parse(pattern, &wanted) ||
        !prefix_parse(identity->text, &own) || own.address.size != wanted.address.size)
        return false;
    own = prefix_make(&own.address, wanted.length);
    return address_equal(&own.address, &wanted.address);
}

static struct identity identity_of(const GENERAL_NAME *name)
{
    int kind = 0;
    const void *value = GENERAL_NAME_get0_value(name, &kind);
    if (kind == GEN_DIRNAME)
        return (struct identity){ID_DN, dn_text(value)};
    if (kind != GEN_DNS && kind != GEN_EMAIL && kind != GEN_IPADD)
        return (struct identity){ID_NONE};

    const uint8_t *bytes = ASN1_STRING_get0_data(value);
    size_t size = (size_t)ASN1_STRING_length(value);
    if (kind != GEN_IPADD) {
        enum identity_type type = kind == GEN_DNS ? ID_FQDN : ID_USER_FQDN;
        return (struct identity){type, identity_text(type, bytes, size)};
    }
    struct address address = address_from_bytes(bytes, size);
    if (address.size == 0)
        return (struct identity){ID_NONE};
    return (struct identity){address_family(&address) == FAMILY_IPV4 ? ID_IPV4 : ID_IPV6,
                             g_strdup(address_format(&address).text)};
}

static void identity_clear(void *identity)
{
    g_free(((struct identity *)identity)->text);
}

GArray *identities_of(const X509 *certificate)
{
    GArray *identities = g_array_new(FALSE, FALSE, sizeof(struct identity));
    g_array_set_clear_func(identities, identity_clear);
    struct identity subject = {ID_DN, dn_text(X509_get_subject_name(certificate))};
    g_array_append_val(identities, subject);

    GENERAL_NAMES *names = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
    for (int i = 0; i < sk_GENERAL_NAME_num(names); i++) {
        struct identity identity = identity_of(sk_GENERAL_NAME_value(names, i));
        if (identity.type != ID_NONE)
            g_array_append_val(identities, identity);
    }
    GENERAL_NAMES_free(names);
    return identities;
}
