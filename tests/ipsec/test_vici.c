/* The VICI codec, charon's log, and the client against a socket that the test itself answers. */
#include "ipsec/failures.h"
#include "ipsec/vici.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cmocka.h>

/* a = 1, s { list = [x, yz] }, as the protocol's definition lays it out. */
static const uint8_t sample[] = {3,   1,   'a', 0, 1, '1', 1, 1, 's', 4,   4,   'l', 'i',
                                 's', 't', 5,   0, 1, 'x', 5, 0, 2,   'y', 'z', 6,   2};
enum { SAMPLE_FIRST_END = 6 };

static bool parses(const uint8_t *bytes, size_t size)
{
    /* An exact copy lets the sanitizer see a read past the end. */
    g_autofree uint8_t *copy = g_memdup2(bytes, size);
    struct vici_node *root = vici_parse(copy, size);
    bool parsed = root != NULL;
    vici_node_free(root);
    return parsed;
}

static void writes_the_wire_format(void **state G_GNUC_UNUSED)
{
    g_autoptr(GByteArray) message = g_byte_array_new();
    vici_put(message, "a", "%d", 1);
    vici_open_section(message, "s");
    vici_open_list(message, "list");
    vici_put_item(message, "x");
    vici_put_item(message, "yz");
    vici_close_list(message);
    vici_close_section(message);
    assert_int_equal(message->len, sizeof sample);
    assert_memory_equal(message->data, sample, sizeof sample);
}

static void reads_the_wire_format(void **state G_GNUC_UNUSED)
{
    struct vici_node *root = vici_parse(sample, sizeof sample);
    assert_int_equal(vici_number(root, "a", 10), 1);
    const struct vici_node *item = vici_first(vici_find(vici_find(root, "s"), "list"));
    assert_string_equal(item->text, "x");
    assert_string_equal(item->next->text, "yz");
    assert_null(item->next->next);
    assert_string_equal(vici_text(root, "s"), "");
    assert_string_equal(vici_text(vici_find(root, "absent"), "a"), "");
    vici_node_free(root);
}

static void refuses_a_message_that_is_cut_short(void **state G_GNUC_UNUSED)
{
    for (size_t size = 1; size < sizeof sample; size++)
        assert_int_equal(parses(sample, size), size == SAMPLE_FIRST_END);
}

static void refuses_elements_out_of_place(void **state G_GNUC_UNUSED)
{
    assert_false(parses((uint8_t[]){2}, 1));                   /* an end with no start */
    assert_false(parses((uint8_t[]){5, 0, 0}, 3));             /* an item outside a list */
    assert_false(parses((uint8_t[]){4, 0, 3, 0, 0, 0, 6}, 7)); /* a value inside one */
    assert_false(parses((uint8_t[]){1, 0, 6}, 3));             /* a section ended as a list */
    assert_false(parses((uint8_t[]){7}, 1));                   /* no element at all */
}

static bool parses_nested(unsigned depth)
{
    g_autoptr(GByteArray) message = g_byte_array_new();
    for (unsigned i = 0; i < depth; i++)
        vici_open_section(message, "s");
    for (unsigned i = 0; i < depth; i++)
        vici_close_section(message);
    return parses(message->data, message->len);
}

static void bounds_the_depth(void **state G_GNUC_UNUSED)
{
    assert_true(parses_nested(15));
    assert_false(parses_nested(16));
}

static void survives_damaged_messages(void **state G_GNUC_UNUSED)
{
    enum { ROUNDS = 20000 };
    g_autoptr(GRand) random = g_rand_new_with_seed(4807);
    unsigned accepted = 0;
    for (unsigned round = 0; round < ROUNDS; round++) {
        uint8_t bytes[sizeof sample];
        memcpy(bytes, sample, sizeof bytes);
        for (unsigned i = 0; i < 2; i++)
            bytes[g_rand_int_range(random, 0, sizeof bytes)] = g_rand_int_range(random, 0, 9);
        accepted += parses(bytes, sizeof bytes);
    }
    assert_in_range(accepted, 1, ROUNDS / 2);
}

static void the_log_gives_the_cause_of_a_failure_of_ikev1(void **state G_GNUC_UNUSED)
{
    static const char *const causes[][2] = {
        {"invalid HASH_V1 payload length, decryption failed?", "*pre-shared key differs*"},
        {"received INVALID_ID_INFORMATION error notify", "*rejects the traffic selectors*"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(causes); i++)
        assert_true(g_pattern_match_simple(causes[i][1], failure_in_log(causes[i][0])));
    assert_null(failure_in_log("received DPD vendor ID"));
}

#define ANSWER(socket, text)                                                                       \
    assert_int_equal(write(socket, text, sizeof(text) - 1), sizeof(text) - 1)
#define CONFIRMATION "\0\0\0\1\5"
#define EMPTY_REPLY "\0\0\0\1\1"
#define EVENT(name) "\0\0\0\11\7\1" name "\3\1a\0\0011"

struct bench {
    char *directory;
    struct sockaddr_un address;
    int listener;
    int calls, news; /* the daemon's ends, by whether "s" or "e" was subscribed to there */
    struct vici *vici;
    unsigned events, losses;
};

static void on_event(void *bench, const char *event, const struct vici_node *message)
{
    assert_string_equal(event, "e");
    assert_string_equal(vici_text(message, "a"), "1");
    ((struct bench *)bench)->events++;
}

static void on_loss(void *bench)
{
    ((struct bench *)bench)->losses++;
}

static void *confirm_subscriptions(void *data)
{
    struct bench *bench = data;
    for (unsigned i = 0; i < 2; i++) {
        int end = accept(bench->listener, NULL, NULL);
        char request[7] = "";
        recv(end, request, sizeof request, MSG_WAITALL);
        *(request[sizeof request - 1] == 's' ? &bench->calls : &bench->news) = end;
        send(end, CONFIRMATION, sizeof CONFIRMATION - 1, 0);
    }
    return NULL;
}

static void assert_connects(struct bench *bench)
{
    GThread *daemon = g_thread_new("daemon", confirm_subscriptions, bench);
    assert_true(vici_connect(bench->vici));
    g_thread_join(daemon);
}

static int connect_client(void **state)
{
    static const char *const streams[] = {"s", NULL};
    static const char *const events[] = {"e", NULL};
    struct bench *bench = *state = g_new0(struct bench, 1);
    bench->directory = g_dir_make_tmp("vici-XXXXXX", NULL);
    bench->address.sun_family = AF_UNIX;
    g_snprintf(bench->address.sun_path, sizeof bench->address.sun_path, "%s/s", bench->directory);
    bench->vici = vici_new(bench->address.sun_path, 1000,
                           &(struct vici_listener){streams, events, on_event, on_loss, bench});
    assert_false(vici_connect(bench->vici));

    bench->listener = socket(AF_UNIX, SOCK_STREAM, 0);
    assert_int_equal(bind(bench->listener, (void *)&bench->address, sizeof bench->address), 0);
    assert_int_equal(listen(bench->listener, 1), 0);
    assert_connects(bench);
    return 0;
}

static int clean_up(void **state)
{
    struct bench *bench = *state;
    vici_free(bench->vici);
    close(bench->calls);
    close(bench->news);
    close(bench->listener);
    unlink(bench->address.sun_path);
    rmdir(bench->directory);
    g_free(bench->directory);
    g_free(bench);
    return 0;
}

static void only_the_socket_without_events_carries_commands(void **state)
{
    struct bench *bench = *state;
    ANSWER(bench->calls, EMPTY_REPLY);
    assert_true(vici_command(bench->vici, "c", NULL, NULL));
    char request[16];
    assert_int_equal(recv(bench->calls, request, sizeof request, MSG_DONTWAIT), 7);
    assert_int_equal(recv(bench->news, request, sizeof request, MSG_DONTWAIT), -1);
}

static void passes_on_events_that_precede_a_reply(void **state)
{
    struct bench *bench = *state;
    ANSWER(bench->news, EVENT("e") EVENT("e") EVENT("e"));
    ANSWER(bench->calls, EVENT("s") EVENT("s") EMPTY_REPLY);
    g_autoptr(GPtrArray) stream = vici_list(bench->vici, "c", NULL, "s");
    assert_int_equal(stream->len, 2);
    assert_int_equal(bench->events, 3);
}

static void the_loss_of_either_socket_ends_both(void **state)
{
    struct bench *bench = *state;
    shutdown(bench->news, SHUT_RDWR);
    g_main_context_iteration(NULL, TRUE);
    assert_int_equal(bench->losses, 1);
    assert_int_equal(recv(bench->calls, &(char){0}, 1, MSG_DONTWAIT), 0);
}

static void a_refusal_gives_its_reason_and_keeps_the_connection(void **state)
{
    struct bench *bench = *state;
    ANSWER(bench->calls, "\0\0\0\33\1\3\7success\0\2no\3\6errmsg\0\3why");
    g_autoptr(GError) error = NULL;
    assert_false(vici_command(bench->vici, "c", NULL, &error));
    assert_string_equal(error->message, "charon refuses it: why");
    assert_true(vici_is_connected(bench->vici));
}

static void a_silent_daemon_is_absent_until_it_stirs(void **state)
{
    struct bench *bench = *state;
    assert_false(vici_command(bench->vici, "c", NULL, NULL));
    assert_false(vici_connect(bench->vici));

    ANSWER(bench->calls, EMPTY_REPLY);
    g_main_context_iteration(NULL, TRUE);
    assert_int_equal(bench->losses, 1);
    close(bench->calls);
    close(bench->news);
    assert_connects(bench);
}

static void an_oversized_packet_ends_the_connection(void **state)
{
    struct bench *bench = *state;
    ANSWER(bench->calls, "\377\377\377\377\1");
    assert_false(vici_command(bench->vici, "c", NULL, NULL));
    assert_false(vici_is_connected(bench->vici));
}

#define client_test(test) cmocka_unit_test_setup_teardown(test, connect_client, clean_up)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(writes_the_wire_format),
        cmocka_unit_test(reads_the_wire_format),
        cmocka_unit_test(refuses_a_message_that_is_cut_short),
        cmocka_unit_test(refuses_elements_out_of_place),
        cmocka_unit_test(bounds_the_depth),
        cmocka_unit_test(survives_damaged_messages),
        cmocka_unit_test(the_log_gives_the_cause_of_a_failure_of_ikev1),
        client_test(only_the_socket_without_events_carries_commands),
        client_test(passes_on_events_that_precede_a_reply),
        client_test(the_loss_of_either_socket_ends_both),
        client_test(a_refusal_gives_its_reason_and_keeps_the_connection),
        client_test(a_silent_daemon_is_absent_until_it_stirs),
        client_test(an_oversized_packet_ends_the_connection),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
