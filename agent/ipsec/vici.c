#include "ipsec/vici.h"

#include "base/error.h"

#include <errno.h>
#include <glib-unix.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum packet_type {
    CMD_REQUEST,
    CMD_RESPONSE,
    CMD_UNKNOWN,
    EVENT_REGISTER,
    EVENT_UNREGISTER,
    EVENT_CONFIRM,
    EVENT_UNKNOWN,
    EVENT,
};

enum { PACKET_MAX = 512 * 1024 }; /* charon's own limit */

struct packet {
    enum packet_type type;
    char name[VICI_NAME_MAX + 1];
    struct vici_node *message;
    size_t size; /* on the wire */
};

struct line {
    int fd;
    unsigned watch;
};

/* Before 5.9.11, charon can deadlock on a socket if it reads a request there while it queues two
 * events. So the events that nobody asked for have a socket of their own. */
struct vici {
    char *path;
    int timeout_ms;
    struct vici_listener listener;
    struct line calls, news;
    bool stalled; /* a call timed out, and the sockets are kept only to learn when charon stirs */

    const char *stream_event; /* during vici_list() */
    GPtrArray *stream;
};

static void hang_up(struct line *line)
{
    if (line->watch != 0)
        g_source_remove(line->watch);
    if (line->fd >= 0)
        close(line->fd);
    *line = (struct line){.fd = -1};
}

static void disconnect(struct vici *vici)
{
    hang_up(&vici->calls);
    hang_up(&vici->news);
    vici->stalled = false;
}

static bool wait_for(struct vici *vici, int fd, short events)
{
    struct pollfd socket = {.fd = fd, .events = events};
    int ready = 0;
    do
        ready = poll(&socket, 1, vici->timeout_ms);
    while (ready < 0 && errno == EINTR);
    vici->stalled = ready == 0;
    return ready > 0;
}

static bool send_all(struct vici *vici, int fd, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = send(fd, (const uint8_t *)bytes + done, size - done, MSG_NOSIGNAL);
        if (count > 0)
            done += (size_t)count;
        else if (errno != EAGAIN || !wait_for(vici, fd, POLLOUT))
            return false;
    }
    return true;
}

static bool receive_all(struct vici *vici, int fd, void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = recv(fd, (uint8_t *)bytes + done, size - done, 0);
        if (count > 0)
            done += (size_t)count;
        else if (count == 0 || errno != EAGAIN || !wait_for(vici, fd, POLLIN))
            return false;
    }
    return true;
}

static bool send_packet(struct vici *vici, int fd, enum packet_type type, const char *name,
                        const GByteArray *message)
{
    size_t name_size = strlen(name);
    size_t message_size = message != NULL ? message->len : 0;
    uint32_t size = g_htonl((uint32_t)(2 + name_size + message_size));
    uint8_t head[sizeof size + 2] = {[sizeof size] = type, (uint8_t)name_size};
    memcpy(head, &size, sizeof size);

    return send_all(vici, fd, head, sizeof head) && send_all(vici, fd, name, name_size) &&
           (message == NULL || send_all(vici, fd, message->data, message_size));
}

static bool receive_packet(struct vici *vici, int fd, struct packet *packet)
{
    uint32_t size = 0;
    if (!receive_all(vici, fd, &size, sizeof size))
        return false;
    size = g_ntohl(size);
    if (size == 0 || size > PACKET_MAX)
        return false;
    g_autofree uint8_t *bytes = g_malloc0(size);
    if (!receive_all(vici, fd, bytes, size))
        return false;

    *packet = (struct packet){.type = bytes[0], .size = sizeof size + size};
    size_t start = 1;
    if (packet->type == EVENT) {
        if (size < 2 || size - 2 < bytes[1])
            return false;
        memcpy(packet->name, bytes + 2, bytes[1]);
        start = 2U + bytes[1];
    }
    packet->message = vici_parse(bytes + start, size - start);
    return packet->message != NULL;
}

static void take_event(struct vici *vici, struct packet *packet)
{
    struct vici_node *message = g_steal_pointer(&packet->message);
    if (g_strcmp0(packet->name, vici->stream_event) == 0) {
        g_ptr_array_add(vici->stream, message);
        return;
    }
    vici->listener.on_event(vici->listener.data, packet->name, message);
    vici_node_free(message);
}

/* Gives the size of the event, or 0 if anything else comes. */
static size_t receive_event(struct vici *vici, int fd)
{
    struct packet packet;
    if (!receive_packet(vici, fd, &packet))
        return 0;
    if (packet.type != EVENT) {
        vici_node_free(packet.message);
        return 0;
    }
    take_event(vici, &packet);
    return packet.size;
}

static bool give_up(struct vici *vici)
{
    if (vici->stalled)
        g_warning("charon has not answered for %d ms, and counts as absent", vici->timeout_ms);
    else
        disconnect(vici);
    return false;
}

static bool exchange(struct vici *vici, int fd, enum packet_type type, const char *name,
                     const GByteArray *message, struct packet *reply)
{
    if (send_packet(vici, fd, type, name, message)) {
        while (receive_packet(vici, fd, reply)) {
            if (reply->type != EVENT)
                return true;
            take_event(vici, reply);
        }
    }
    return give_up(vici);
}

/* Takes the events that have come by now, and no more, so that a flood cannot hold up a call. */
static bool catch_up(struct vici *vici)
{
    int waiting = 0;
    ioctl(vici->news.fd, FIONREAD, &waiting);
    while (waiting > 0) {
        size_t size = receive_event(vici, vici->news.fd);
        if (size == 0)
            return give_up(vici);
        waiting -= (int)size;
    }
    return true;
}

static gboolean on_readable(int fd, GIOCondition condition G_GNUC_UNUSED, void *data)
{
    struct vici *vici = data;
    /* A call from the SNMP thread may have read what woke the main loop. */
    uint8_t first = 0;
    if (recv(fd, &first, 1, MSG_PEEK) < 0 && errno == EAGAIN)
        return G_SOURCE_CONTINUE;
    if (!vici->stalled && receive_event(vici, fd) != 0)
        return G_SOURCE_CONTINUE;
    disconnect(vici);
    vici->listener.on_loss(vici->listener.data);
    return G_SOURCE_REMOVE;
}

struct vici *vici_new(const char *path, int timeout_ms, const struct vici_listener *listener)
{
    struct vici *vici = g_new0(struct vici, 1);
    vici->path = g_strdup(path);
    vici->timeout_ms = timeout_ms;
    vici->listener = *listener;
    vici->calls.fd = vici->news.fd = -1;
    return vici;
}

void vici_free(struct vici *vici)
{
    disconnect(vici);
    g_free(vici->path);
    g_free(vici);
}

bool vici_is_connected(const struct vici *vici)
{
    return vici->calls.fd >= 0 && !vici->stalled;
}

static bool dial(struct vici *vici, struct line *line, const char *const *events)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (g_strlcpy(address.sun_path, vici->path, sizeof address.sun_path) >= sizeof address.sun_path)
        return false;
    line->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (line->fd < 0 || connect(line->fd, (struct sockaddr *)&address, sizeof address) != 0)
        return give_up(vici);
    line->watch = g_unix_fd_add(line->fd, G_IO_IN | G_IO_HUP | G_IO_ERR, on_readable, vici);

    for (const char *const *event = events; *event != NULL; event++) {
        struct packet reply;
        if (!exchange(vici, line->fd, EVENT_REGISTER, *event, NULL, &reply))
            return false;
        vici_node_free(reply.message);
        if (reply.type != EVENT_CONFIRM)
            return give_up(vici);
    }
    return true;
}

bool vici_connect(struct vici *vici)
{
    if (vici->calls.fd >= 0)
        return !vici->stalled;
    return dial(vici, &vici->calls, vici->listener.streams) &&
           dial(vici, &vici->news, vici->listener.events);
}

struct vici_node *vici_call(struct vici *vici, const char *command, const GByteArray *request,
                            GError **error)
{
    if (request != NULL && request->len > PACKET_MAX - 2 - strlen(command)) {
        fail(error, "its configuration exceeds the %d KiB that charon takes", PACKET_MAX / 1024);
        return NULL;
    }
    struct packet reply = {0};
    if (!vici_is_connected(vici) ||
        !exchange(vici, vici->calls.fd, CMD_REQUEST, command, request, &reply) || !catch_up(vici)) {
        vici_node_free(reply.message);
        fail(error, "charon does not answer");
        return NULL;
    }
    if (reply.type != CMD_RESPONSE)
        fail(error, "charon does not know the command %s", command);
    else if (strcmp(vici_text(reply.message, "success"), "no") == 0)
        fail(error, "charon refuses it: %s", vici_text(reply.message, "errmsg"));
    else
        return reply.message;
    vici_node_free(reply.message);
    return NULL;
}

bool vici_command(struct vici *vici, const char *command, const GByteArray *request, GError **error)
{
    struct vici_node *reply = vici_call(vici, command, request, error);
    bool done = reply != NULL;
    vici_node_free(reply);
    return done;
}

GPtrArray *vici_list(struct vici *vici, const char *command, const GByteArray *request,
                     const char *event)
{
    vici->stream_event = event;
    vici->stream = g_ptr_array_new_with_free_func((GDestroyNotify)vici_node_free);
    if (!vici_command(vici, command, request, NULL))
        g_clear_pointer(&vici->stream, g_ptr_array_unref);
    vici->stream_event = NULL;
    return g_steal_pointer(&vici->stream);
}
