/* The least that a client of libnetsnmp must do. It prints its seconds and its varbinds.
 *
 *   snmp-client PORT set FILE        FILE holds SET PDUs in BER, one after another
 *   snmp-client PORT walk OID        by GETBULK
 *
 * It speaks SNMPv3 with SHA-256 and AES-128, to 127.0.0.1 only. SNMP_USER, SNMP_AUTH and SNMP_PRIV
 * hold the credentials. The PDUs are parsed and the passphrases hashed before the clock starts. */
#include <net-snmp/net-snmp-config.h>

#include <net-snmp/net-snmp-includes.h>

#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>

enum { MAX_PDUS = 1 << 16, FEW = 32, MANY = 300, PATIENCE_MICROSECONDS = 120 * 1000 * 1000 };

static netsnmp_pdu *pdus[MAX_PDUS];

static char *setting(const char *name)
{
    char *value = getenv(name);

    if (value == NULL)
        errx(2, "%s is not set", name);
    return value;
}

static void hash_passphrase(const netsnmp_session *session, const char *name, u_char *key,
                            size_t *size)
{
    const char *passphrase = setting(name);

    if (generate_Ku(session->securityAuthProto, session->securityAuthProtoLen,
                    (const u_char *)passphrase, strlen(passphrase), key, size) != SNMPERR_SUCCESS)
        errx(2, "%s is no passphrase", name);
}

static void describe(netsnmp_session *session, char *peer)
{
    snmp_sess_init(session);
    session->peername = peer;
    session->version = SNMP_VERSION_3;
    session->timeout = PATIENCE_MICROSECONDS;
    session->retries = 0;
    session->securityName = setting("SNMP_USER");
    session->securityNameLen = strlen(session->securityName);
    session->securityLevel = SNMP_SEC_LEVEL_AUTHPRIV;
    session->securityAuthProto = usmHMAC192SHA256AuthProtocol;
    session->securityAuthProtoLen = OID_LENGTH(usmHMAC192SHA256AuthProtocol);
    session->securityPrivProto = usmAESPrivProtocol;
    session->securityPrivProtoLen = OID_LENGTH(usmAESPrivProtocol);
    session->securityAuthKeyLen = USM_AUTH_KU_LEN;
    session->securityPrivKeyLen = USM_PRIV_KU_LEN;
    hash_passphrase(session, "SNMP_AUTH", session->securityAuthKey, &session->securityAuthKeyLen);
    hash_passphrase(session, "SNMP_PRIV", session->securityPrivKey, &session->securityPrivKeyLen);
}

static size_t read_pdus(const char *path)
{
    struct stat file;
    int fd = open(path, O_RDONLY);

    if (fd < 0 || fstat(fd, &file) < 0)
        err(EXIT_FAILURE, "%s", path);
    u_char *next = mmap(NULL, file.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (next == MAP_FAILED)
        err(EXIT_FAILURE, "%s", path);

    size_t count = 0;
    for (u_char *end = next + file.st_size; next < end; count++) {
        size_t left = end - next, size = left;
        u_char tag, *content = asn_parse_header(next, &size, &tag);

        if (content == NULL || count == MAX_PDUS)
            errx(EXIT_FAILURE, "%s: cannot take PDU %zu", path, count + 1);
        pdus[count] = snmp_pdu_create(SNMP_MSG_SET);
        if (snmp_pdu_parse(pdus[count], next, &left) != 0)
            errx(EXIT_FAILURE, "%s: PDU %zu is malformed", path, count + 1);
        next = content + size;
    }
    return count;
}

static netsnmp_pdu *exchange(netsnmp_session *session, netsnmp_pdu *request)
{
    netsnmp_pdu *response = NULL;

    if (snmp_synch_response(session, request, &response) != STAT_SUCCESS)
        errx(EXIT_FAILURE, "%s", snmp_api_errstring(session->s_snmp_errno));
    if (response->errstat != SNMP_ERR_NOERROR)
        errx(EXIT_FAILURE, "%s at %ld", snmp_errstring((int)response->errstat), response->errindex);
    return response;
}

static long set(netsnmp_session *session, size_t count)
{
    long varbinds = 0;

    for (size_t i = 0; i < count; i++) {
        netsnmp_pdu *response = exchange(session, pdus[i]);

        varbinds += count_varbinds(response->variables);
        snmp_free_pdu(response);
    }
    return varbinds;
}

static long walk(netsnmp_session *session, const oid *root, size_t root_length)
{
    oid last[MAX_OID_LEN];
    size_t length = root_length;
    long varbinds = 0;

    memcpy(last, root, length * sizeof *last);
    /* What runs past the end of a small table is wasted, so the requests grow. */
    for (long repetitions = FEW;; repetitions = repetitions < MANY / 4 ? 4 * repetitions : MANY) {
        netsnmp_pdu *request = snmp_pdu_create(SNMP_MSG_GETBULK);

        request->non_repeaters = 0;
        request->max_repetitions = repetitions;
        snmp_add_null_var(request, last, length);

        netsnmp_pdu *response = exchange(session, request);
        const netsnmp_variable_list *each = response->variables;
        if (each == NULL)
            errx(EXIT_FAILURE, "an empty response");
        for (; each != NULL; each = each->next_variable, varbinds++) {
            if (each->type == SNMP_ENDOFMIBVIEW ||
                netsnmp_oid_is_subtree(root, root_length, each->name, each->name_length) != 0)
                return varbinds;
            length = each->name_length;
            memcpy(last, each->name, length * sizeof *last);
        }
        snmp_free_pdu(response);
    }
}

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
    if (argc != 4 || (strcmp(argv[2], "set") != 0 && strcmp(argv[2], "walk") != 0))
        errx(2, "usage: snmp-client PORT set FILE, or PORT walk OID");

    char peer[32];
    netsnmp_session settings;
    snprintf(peer, sizeof peer, "udp:127.0.0.1:%hu", (unsigned short)strtoul(argv[1], NULL, 10));
    netsnmp_ds_set_boolean(NETSNMP_DS_LIBRARY_ID, NETSNMP_DS_LIB_DONT_PERSIST_STATE, 1);
    init_snmp("snmp-client");
    describe(&settings, peer);

    oid root[MAX_OID_LEN];
    size_t root_length = MAX_OID_LEN;
    int setting_rows = strcmp(argv[2], "set") == 0;
    size_t count = setting_rows ? read_pdus(argv[3]) : 0;
    if (!setting_rows && !read_objid(argv[3], root, &root_length))
        errx(2, "%s is no OID", argv[3]);

    double start = now();
    netsnmp_session *session = snmp_open(&settings);
    if (session == NULL)
        errx(EXIT_FAILURE, "%s: %s", peer, snmp_api_errstring(settings.s_snmp_errno));
    long varbinds = setting_rows ? set(session, count) : walk(session, root, root_length);
    printf("%.6f %ld\n", now() - start, varbinds);
    return EXIT_SUCCESS;
}
