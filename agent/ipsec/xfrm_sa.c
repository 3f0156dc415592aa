#include "ipsec/xfrm_private.h"

#include "base/error.h"
#include "base/marks.h"

#include <errno.h>
#include <string.h>

enum { REPLAY_WORD_BITS = 32 };

static void read_algorithms(const struct nlmsghdr *message, size_t offset, struct kernel_sa *sa)
{
    const struct xfrm_algo_aead *aead =
        netlink_attribute(message, offset, XFRMA_ALG_AEAD, sizeof *aead);
    const struct xfrm_algo *crypt =
        netlink_attribute(message, offset, XFRMA_ALG_CRYPT, sizeof *crypt);
    const struct xfrm_algo_auth *auth =
        netlink_attribute(message, offset, XFRMA_ALG_AUTH_TRUNC, sizeof *auth);

    if (aead != NULL) {
        sa->cipher = cipher_for_kernel(aead->alg_name, aead->alg_icv_len);
        sa->key_bits = aead->alg_key_len;
    } else if (crypt != NULL) {
        sa->cipher = cipher_for_kernel(crypt->alg_name, 0);
        sa->key_bits = crypt->alg_key_len;
    }
    if (sa->cipher != NULL)
        sa->key_bits -= 8 * sa->cipher->salt_bytes;
    if (auth != NULL)
        sa->integrity = hash_for_kernel(auth->alg_name);
    sa->larval = aead == NULL && crypt == NULL && auth == NULL &&
                 netlink_attribute(message, offset, XFRMA_ALG_COMP, 0) == NULL;
}

static uint32_t read_sequence(const struct nlmsghdr *message, size_t offset, bool inbound)
{
    const struct xfrm_replay_state_esn *wide =
        netlink_attribute(message, offset, XFRMA_REPLAY_ESN_VAL, sizeof *wide);
    if (wide != NULL)
        return inbound ? wide->seq : wide->oseq;
    const struct xfrm_replay_state *narrow =
        netlink_attribute(message, offset, XFRMA_REPLAY_VAL, sizeof *narrow);
    if (narrow != NULL)
        return inbound ? narrow->seq : narrow->oseq;
    return 0;
}

bool xfrm_read_sa(const struct nlmsghdr *message, size_t header_size, struct kernel_sa *sa)
{
    struct xfrm_usersa_info info;
    const void *attached = netlink_attribute(message, header_size, XFRMA_SA, sizeof info);
    if (attached != NULL)
        memcpy(&info, attached, sizeof info);
    else if (header_size < sizeof info || !netlink_header(message, &info, sizeof info))
        return false;
    if (reqid_tunnel(info.reqid) == 0)
        return false;

    const struct xfrm_mark *mark =
        netlink_attribute(message, header_size, XFRMA_MARK, sizeof *mark);
    *sa = (struct kernel_sa){
        .tunnel = reqid_tunnel(info.reqid),
        .inbound = mark == NULL,
        .transport = info.mode == XFRM_MODE_TRANSPORT,
        .protocol = info.id.proto,
        .spi = g_ntohl(info.id.spi),
        .source = xfrm_read_address(&info.saddr, info.family),
        .destination = xfrm_read_address(&info.id.daddr, info.family),
        .mark = mark != NULL ? *mark : (struct xfrm_mark){0},
        .stamp = info.seq,
        .sequence = read_sequence(message, header_size, mark == NULL),
        .packets = info.curlft.packets,
        .octets = info.curlft.bytes,
        .added = info.curlft.add_time,
    };
    read_algorithms(message, header_size, sa);
    return true;
}

static int collect(const struct nlmsghdr *message, void *sas)
{
    struct kernel_sa sa;
    if (xfrm_read_sa(message, sizeof(struct xfrm_usersa_info), &sa))
        g_array_append_val((GArray *)sas, sa);
    return MNL_CB_OK;
}

GArray *xfrm_dump_sas(struct xfrm *xfrm, GError **error)
{
    g_autoptr(GArray) sas = g_array_new(FALSE, FALSE, sizeof(struct kernel_sa));
    int failure = xfrm_dump(xfrm, XFRM_MSG_GETSA, collect, sas);
    if (failure == 0)
        return g_steal_pointer(&sas);
    fail(error, "cannot read the kernel's SAs: %s", g_strerror(failure));
    return NULL;
}

/* The kernel's three structures differ only in whether the ICV's length precedes the key. */
void xfrm_put_algorithm(struct nlmsghdr *request, uint16_t type, const char *name, GBytes *key,
                        unsigned icv_bits)
{
    size_t size = key != NULL ? g_bytes_get_size(key) : 0;
    g_assert(size <= KEY_BYTES_MAX);
    struct xfrm_algo_aead head = {.alg_key_len = 8 * (unsigned)size, .alg_icv_len = icv_bits};
    g_strlcpy(head.alg_name, name, sizeof head.alg_name);
    bool has_icv = type == XFRMA_ALG_AEAD || type == XFRMA_ALG_AUTH_TRUNC;
    size_t head_size = has_icv ? sizeof head : sizeof(struct xfrm_algo);

    uint8_t payload[sizeof head + KEY_BYTES_MAX];
    memcpy(payload, &head, head_size);
    if (size > 0)
        memcpy(payload + head_size, g_bytes_get_data(key, NULL), size);
    mnl_attr_put(request, type, head_size + size, payload);
    explicit_bzero(payload, sizeof payload);
}

static void put_replay_state(struct nlmsghdr *request, const struct new_sa *sa)
{
    if (!sa->inbound) {
        struct xfrm_replay_state state = {.oseq = sa->sequence};
        mnl_attr_put(request, XFRMA_REPLAY_VAL, sizeof state, &state);
        return;
    }
    unsigned window = sa->settings->replay_window;
    if (window == 0)
        return;

    unsigned words = (window + REPLAY_WORD_BITS - 1) / REPLAY_WORD_BITS;
    size_t size = sizeof(struct xfrm_replay_state_esn) + words * sizeof(uint32_t);
    g_autofree struct xfrm_replay_state_esn *state = g_malloc0(size);
    state->bmp_len = words;
    state->replay_window = window;
    state->seq = sa->sequence;
    if (sa->sequence != 0)
        memset(state->bmp, 0xff, words * sizeof(uint32_t));
    mnl_attr_put(request, XFRMA_REPLAY_ESN_VAL, size, state);
}

static void put_algorithms(struct nlmsghdr *request, const struct static_sa *settings)
{
    const struct cipher *cipher = settings->cipher;
    if (cipher != NULL)
        xfrm_put_algorithm(request, cipher->icv_bits != 0 ? XFRMA_ALG_AEAD : XFRMA_ALG_CRYPT,
                           cipher->kernel_name, settings->cipher_key, cipher->icv_bits);
    if (settings->integrity != NULL)
        xfrm_put_algorithm(request, XFRMA_ALG_AUTH_TRUNC, settings->integrity->kernel_name,
                           settings->integrity_key, settings->integrity->icv_bits);
    if (settings->protocol == IPPROTO_COMP)
        xfrm_put_algorithm(request, XFRMA_ALG_COMP, COMPRESSION, NULL, 0);
}

static const char *module_for(const struct new_sa *sa)
{
    bool ipv4 = sa->destination.size == 4;
    if (sa->settings->protocol == IPPROTO_COMP)
        return ipv4 ? "ipcomp" : "ipcomp6";
    if (sa->settings->protocol == IPPROTO_AH)
        return ipv4 ? "ah4" : "ah6";
    return ipv4 ? "esp4" : "esp6";
}

static bool explain(int failure, const struct new_sa *sa, GError **error)
{
    const struct static_sa *settings = sa->settings;
    const char *protocol = protocol_name(settings->protocol);
    size_t key_size = settings->cipher_key != NULL ? g_bytes_get_size(settings->cipher_key) : 0;
    unsigned bits = key_size != 0 ? 8 * ((unsigned)key_size - settings->cipher->salt_bytes) : 0;
    g_autofree char *keywords = algorithms_keywords(settings->cipher, bits, settings->integrity);
    switch (failure) {
    case EPROTONOSUPPORT:
        return fail(error, "the kernel has no %s; load its module %s, or use a kernel that has it",
                    protocol, module_for(sa));
    case ENOSYS:
    case ENOENT:
        return fail(error,
                    "the kernel lacks %s or an algorithm of the SA (%s); load its module, or "
                    "choose another transform",
                    protocol, settings->protocol == IPPROTO_COMP ? COMPRESSION : keywords);
    case EEXIST:
        return fail(error, "another program's SA to %s has the SPI %u; choose another SPI",
                    address_format(&sa->destination).text, sa->settings->spi);
    default:
        return fail(error, "the kernel refuses the SA with SPI %u: %s", sa->settings->spi,
                    g_strerror(failure));
    }
}

bool xfrm_add_sa(struct xfrm *xfrm, const struct new_sa *sa, GError **error)
{
    const struct static_sa *settings = sa->settings;
    struct xfrm_usersa_info info = {
        .id = {xfrm_address(&sa->destination), g_htonl(settings->spi), settings->protocol},
        .saddr = xfrm_address(&sa->source),
        .lft = xfrm_forever,
        .seq = sa->stamp,
        .reqid = tunnel_reqid(sa->tunnel),
        .family = (uint16_t)address_af(&sa->destination),
        .mode = sa->transport ? XFRM_MODE_TRANSPORT : XFRM_MODE_TUNNEL,
    };
    if (sa->any_family)
        info.flags |= XFRM_STATE_AF_UNSPEC;
    if (settings->protocol == IPPROTO_AH && info.family == AF_INET)
        info.flags |= XFRM_STATE_ALIGN4; /* as RFC 4302 says; Linux pads to 8 octets otherwise */
    if (sa->clear_df)
        info.flags |= XFRM_STATE_NOPMTUDISC;
    info.lft.hard_add_expires_seconds = sa->lifetime.seconds;
    if (sa->lifetime.octets != 0)
        info.lft.hard_byte_limit = sa->lifetime.octets;

    struct nlmsghdr *request = xfrm_request(xfrm, XFRM_MSG_NEWSA, &info, sizeof info);
    put_algorithms(request, settings);
    put_replay_state(request, sa);
    if (sa->mark.m != 0)
        mnl_attr_put(request, XFRMA_MARK, sizeof sa->mark, &sa->mark);
    mnl_attr_put_u32(request, XFRMA_SET_MARK, sa->set_mark.v);
    mnl_attr_put_u32(request, XFRMA_SET_MARK_MASK, sa->set_mark.m);

    int failure = xfrm_send(xfrm, NULL, NULL);
    return failure == 0 || explain(failure, sa, error);
}

static int note_spi(const struct nlmsghdr *message, void *spi)
{
    struct xfrm_usersa_info info;
    if (netlink_header(message, &info, sizeof info))
        *(uint32_t *)spi = g_ntohl(info.id.spi);
    return MNL_CB_OK;
}

/* The kernel finds an SA to delete by its SPI, which a larval SA lacks until it is given one. */
static uint32_t give_spi(struct xfrm *xfrm, const struct kernel_sa *sa)
{
    struct xfrm_userspi_info wish = {
        .info.id = {.daddr = xfrm_address(&sa->destination), .proto = sa->protocol},
        .info.saddr = xfrm_address(&sa->source),
        .info.seq = sa->stamp,
        .info.reqid = tunnel_reqid(sa->tunnel),
        .info.family = (uint16_t)address_af(&sa->destination),
        .info.mode = sa->transport ? XFRM_MODE_TRANSPORT : XFRM_MODE_TUNNEL,
        .min = 0x100,
        .max = sa->protocol == IPPROTO_COMP ? UINT16_MAX : INT32_MAX,
    };
    uint32_t spi = 0;
    struct nlmsghdr *request = xfrm_request(xfrm, XFRM_MSG_ALLOCSPI, &wish, sizeof wish);
    mnl_attr_put(request, XFRMA_MARK, sizeof sa->mark, &sa->mark);
    xfrm_send(xfrm, note_spi, &spi);
    return spi;
}

void xfrm_delete_sa(struct xfrm *xfrm, const struct kernel_sa *sa)
{
    struct xfrm_usersa_id id = {
        .daddr = xfrm_address(&sa->destination),
        .spi = g_htonl(sa->spi != 0 ? sa->spi : give_spi(xfrm, sa)),
        .family = (uint16_t)address_af(&sa->destination),
        .proto = sa->protocol,
    };
    struct nlmsghdr *request = xfrm_request(xfrm, XFRM_MSG_DELSA, &id, sizeof id);
    mnl_attr_put(request, XFRMA_MARK, sizeof sa->mark, &sa->mark);
    int failure = xfrm_send(xfrm, NULL, NULL);
    if (failure != 0 && failure != ESRCH)
        g_warning("cannot delete the SA with SPI %u: %s", sa->spi, g_strerror(failure));
}
