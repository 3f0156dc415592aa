#include "mock_charon.h"

#include "certificates.h"
#include "ipsec/vici_message.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { CMD_REQUEST, CMD_RESPONSE, EVENT_CONFIRM = 5, EVENT = 7 };
enum { LENGTH_SIZE = 4, OWNER_MAX = 255 };

static const GPtrArray *script;
static GHashTable *own_ends; /* by the agent's end */
static int latest_end = -1;  /* the agent opens its socket for events last */
static GByteArray *request;
static char *connection, *child;

static void hang_up(void *own_end)
{
    close(GPOINTER_TO_INT(own_end));
}

void charon_reset(const GPtrArray *new_script)
{
    g_clear_pointer(&own_ends, g_hash_table_unref);
    own_ends = g_hash_table_new_full(NULL, NULL, NULL, hang_up);
    latest_end = -1;
    g_clear_pointer(&request, g_byte_array_unref);
    request = g_byte_array_new();
    script = new_script;
    g_clear_pointer(&connection, g_free);
    g_clear_pointer(&child, g_free);
}

static void put_string(GByteArray *packet, size_t width, const char *text)
{
    const char *loaded = g_str_equal(text, "@connection") ? connection
                         : g_str_equal(text, "@child")    ? child
                                                          : NULL;
    const void *bytes = loaded != NULL ? loaded : text;
    size_t size = strlen(bytes);
    if (certificates_named(text) != NULL)
        bytes = g_bytes_get_data(certificates_named(text), &size);
    uint16_t length = g_htons((uint16_t)size);
    g_byte_array_append(packet, (uint8_t *)&length + sizeof length - width, (unsigned)width);
    g_byte_array_append(packet, bytes, (unsigned)size);
}

static void put_byte(GByteArray *packet, uint8_t byte)
{
    g_byte_array_append(packet, &byte, 1);
}

static void put_line(GByteArray *packet, const char *line)
{
    static const char elements[] = " {}=[-]"; /* in the order of their numbers */
    g_auto(GStrv) sides = g_strsplit(line, "=", 2);
    if (g_str_has_prefix(line, "raw ") && !g_str_has_suffix(line, "\\")) {
        g_autofree char *bytes = g_strcompress(line + strlen("raw "));
        g_byte_array_append(packet, (uint8_t *)bytes, (unsigned)strlen(bytes));
    } else if (*line != '\0' && strchr("{}[-]", *line) != NULL) {
        put_byte(packet, (uint8_t)(strchr(elements, *line) - elements));
        if (line[1] != '\0')
            put_string(packet, *line == '-' ? 2 : 1, line + 2);
    } else if (g_strv_length(sides) == 2) {
        put_byte(packet, (uint8_t)(strchr(elements, '=') - elements));
        put_string(packet, 1, sides[0]);
        put_string(packet, 2, sides[1]);
    }
}

static void flush(int own_end, GByteArray *packet, const char *false_length)
{
    if (packet->len == 0)
        return;
    uint32_t length =
        g_htonl(false_length ? (uint32_t)g_ascii_strtoull(false_length, NULL, 10) : packet->len);
    g_byte_array_prepend(packet, (uint8_t *)&length, sizeof length);
    sendto(own_end, packet->data, packet->len, MSG_NOSIGNAL, NULL, 0);
    g_byte_array_set_size(packet, 0);
}

/* False if the script has nothing to say. */
static bool recite(int own_end, const char *command)
{
    g_autofree char *cue = g_strconcat("to ", command, NULL);
    g_autoptr(GByteArray) packet = g_byte_array_new();
    unsigned at = 0;
    if (script == NULL ||
        !g_ptr_array_find_with_equal_func((GPtrArray *)script, cue, g_str_equal, &at))
        return false;
    while (++at < script->len && !g_str_has_prefix(script->pdata[at], "to ")) {
        const char *line = script->pdata[at];
        bool is_event = g_str_has_prefix(line, "event ");
        if (is_event || g_str_equal(line, "reply")) {
            flush(own_end, packet, NULL);
            put_byte(packet, is_event ? EVENT : CMD_RESPONSE);
            if (is_event)
                put_string(packet, 1, line + strlen("event "));
        } else if (g_str_has_prefix(line, "length ")) {
            flush(own_end, packet, line + strlen("length "));
        } else {
            put_line(packet, line);
        }
    }
    flush(own_end, packet, NULL);
    return true;
}

void charon_announce(void)
{
    if (latest_end >= 0)
        recite(latest_end, "nobody");
}

static void obey(const char *command, const struct vici_node *message)
{
    vici_each (owner, vici_find(message, "owners"))
        g_assert_cmpuint(owner->size, <=, OWNER_MAX); /* charon would cut it short */
    if (!g_str_equal(command, "load-conn"))
        return;
    g_free(connection);
    g_free(child);
    connection = g_strdup(vici_first(message)->name);
    child = g_strdup(vici_first(vici_find(vici_first(message), "children"))->name);
}

static void answer(int own_end, const uint8_t *bytes, size_t size)
{
    g_autofree char *command = g_strndup((const char *)bytes + 2, bytes[1]);
    struct vici_node *message = vici_parse(bytes + 2 + bytes[1], size - 2 - bytes[1]);
    g_assert_nonnull(message);
    obey(command, message);
    vici_node_free(message);
    if (bytes[0] != CMD_REQUEST || !recite(own_end, command)) {
        g_autoptr(GByteArray) packet = g_byte_array_new();
        put_byte(packet, bytes[0] == CMD_REQUEST ? CMD_RESPONSE : EVENT_CONFIRM);
        flush(own_end, packet, NULL);
    }
}

int __wrap_socket(int domain, int type, int protocol)
{
    int ends[2] = {-1, -1};
    errno = EACCES;
    if (domain != AF_UNIX)
        return -1;
    socketpair(domain, type, protocol, ends);
    latest_end = ends[1];
    g_hash_table_insert(own_ends, GINT_TO_POINTER(ends[0]), GINT_TO_POINTER(ends[1]));
    return ends[0];
}

int __wrap_connect(int fd G_GNUC_UNUSED, const struct sockaddr *address G_GNUC_UNUSED,
                   socklen_t size G_GNUC_UNUSED)
{
    return 0;
}

ssize_t __wrap_send(int fd, const void *bytes, size_t size, int flags G_GNUC_UNUSED)
{
    g_byte_array_append(request, bytes, (unsigned)size);
    if (request->len == LENGTH_SIZE + g_ntohl(*(uint32_t *)request->data)) {
        int own_end = GPOINTER_TO_INT(g_hash_table_lookup(own_ends, GINT_TO_POINTER(fd)));
        answer(own_end, request->data + LENGTH_SIZE, request->len - LENGTH_SIZE);
        g_byte_array_set_size(request, 0);
    }
    return (ssize_t)size;
}

/* What has not been sent by now never will be. */
int __wrap_poll(struct pollfd *fds G_GNUC_UNUSED, nfds_t count G_GNUC_UNUSED,
                int timeout G_GNUC_UNUSED)
{
    return 0;
}
