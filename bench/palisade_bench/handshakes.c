/* Opens and resets a bounded number of TCP connections, while it sends SYNs at a steady rate.
 * Prints what a connection costs, in nanoseconds.
 *
 *   handshakes SERVER-NAMESPACE SERVER-ADDRESS SYNS-PER-SECOND < SYNS     a line is one, in hex
 *
 * One thread plays the client, the server and the flood, so all of them and the gateway between
 * them share one CPU. The cost is the median of many short batches, as in packet_source.c. */
#define _GNU_SOURCE

#include "source.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

enum { BATCH = 4, BATCHES = 512, SYN_BYTES = 40, MAX_SYNS = 1 << 14, MAX_RATE = 100000 };
enum { MAX_BURST = 64, PORT = 80 };

static uint8_t syns[MAX_SYNS][SYN_BYTES];

static size_t read_syns(void)
{
    size_t octets = 0;
    while (octets < sizeof syns && scanf("%2hhx", (uint8_t *)syns + octets) == 1)
        octets++;
    if (octets == 0 || octets % SYN_BYTES != 0)
        errx(EXIT_FAILURE, "expected SYNs of %d octets", SYN_BYTES);
    return octets / SYN_BYTES;
}

static int listen_in(const char *namespace, const struct sockaddr_in *server)
{
    int home = must(open("/proc/self/ns/net", O_RDONLY), "cannot open this namespace");
    must(setns(must(open(namespace, O_RDONLY), namespace), CLONE_NEWNET), namespace);
    int fd = must(socket(AF_INET, SOCK_STREAM, 0), "cannot open a socket");
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){2, 0}, sizeof(struct timeval));
    must(bind(fd, (const struct sockaddr *)server, sizeof *server), "cannot bind");
    must(listen(fd, SOMAXCONN), "cannot listen");
    must(setns(home, CLONE_NEWNET), "cannot return to this namespace");
    return fd;
}

static void shake_hands(int listener, const struct sockaddr_in *server)
{
    int client = lab_socket(SOCK_STREAM, 0);
    setsockopt(client, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    setsockopt(client, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){2, 0}, sizeof(struct timeval));
    must(connect(client, (const struct sockaddr *)server, sizeof *server), "cannot connect");
    int accepted = must(accept(listener, NULL, NULL), "cannot accept");
    close(client);
    close(accepted);
}

int main(int argc, char **argv)
{
    struct sockaddr_in server = {.sin_family = AF_INET, .sin_port = htons(PORT)};
    double rate = argc == 4 ? strtod(argv[3], NULL) : -1;
    if (!(rate >= 0 && rate <= MAX_RATE) || !inet_pton(AF_INET, argv[2], &server.sin_addr))
        errx(2, "give a namespace, an address, and up to %d SYNs a second", MAX_RATE);

    size_t syn_count = read_syns(), sent = 0;
    int flood = lab_socket(SOCK_RAW, IPPROTO_RAW), listener = listen_in(argv[1], &server);
    double times[BATCHES], due = 0, before = now();
    for (size_t batch = 0; batch < BATCHES; batch++) {
        double start = now();
        for (size_t i = 0; i < BATCH; i++) {
            shake_hands(listener, &server);
            double time = now();
            due += (time - before) * rate;
            before = time;
            for (due = due < MAX_BURST ? due : MAX_BURST; due >= 1; due--)
                must((int)sendto(flood, syns[sent++ % syn_count], SYN_BYTES, 0,
                                 (const struct sockaddr *)&server, sizeof server),
                     "cannot send");
        }
        times[batch] = now() - start;
    }
    printf("%.1f\n", median(times, BATCHES) * SECOND / BATCH);
    return EXIT_SUCCESS;
}
