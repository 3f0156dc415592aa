/* Sends packets round and round at a steady rate, each at least once, for a bounded time. Prints
 * how many it sent, and in how many seconds.
 *
 *   load-source PER-SECOND SECONDS < PACKETS          a line is one IP packet, in hex
 *
 * They go on the link below IP, so that the sender is quicker than the gateway. */
#define _GNU_SOURCE

#include "source.h"

#include <arpa/inet.h>
#include <errno.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <netpacket/packet.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { MAX_PACKETS = 1 << 16, MAX_RATE = 10000000, MAX_SECONDS = 60, BURST = 16 };

/* As the lab numbers the two ends of a link. */
static const uint8_t LAB_MACS[2][ETH_ALEN] = {{2, 0, 0, 0, 0, 1}, {2, 0, 0, 0, 0, 2}};

static struct frame {
    struct ether_header header;
    uint8_t packet[ETH_DATA_LEN];
    size_t size;
} frames[MAX_PACKETS];

/* Fills in the addresses of the link's two ends. */
static int open_link(struct ether_header *header)
{
    struct sockaddr_ll link = {.sll_family = AF_PACKET,
                               .sll_ifindex = (int)if_nametoindex(INTERFACE)};
    if (link.sll_ifindex == 0)
        errx(EXIT_FAILURE, NOT_THE_LAB);

    int fd = must(socket(AF_PACKET, SOCK_RAW, 0), "cannot open a socket");
    must(bind(fd, (struct sockaddr *)&link, sizeof link), "cannot bind");
    must(getsockname(fd, (struct sockaddr *)&link, &(socklen_t){sizeof link}), "cannot ask");
    /* The gateway's queue is to fill before the socket's does. */
    setsockopt(fd, SOL_SOCKET, SO_SNDBUFFORCE, &(int){64 << 20}, sizeof(int));

    for (size_t end = 0; end < 2; end++) {
        if (memcmp(link.sll_addr, LAB_MACS[end], ETH_ALEN) == 0) {
            memcpy(header->ether_shost, LAB_MACS[end], ETH_ALEN);
            memcpy(header->ether_dhost, LAB_MACS[1 - end], ETH_ALEN);
            return fd;
        }
    }
    errx(EXIT_FAILURE, NOT_THE_LAB);
}

static int nibble(char digit)
{
    return digit <= '9' ? digit - '0' : digit - 'a' + 10;
}

static size_t read_frames(const struct ether_header *header)
{
    char line[2 * ETH_DATA_LEN + sizeof "\n"];
    size_t count = 0;

    while (fgets(line, sizeof line, stdin)) {
        size_t digits = strspn(line, "0123456789abcdef");
        if (count == MAX_PACKETS)
            errx(EXIT_FAILURE, "more than %d packets", MAX_PACKETS);
        if (digits == 0 || digits % 2 != 0 || line[digits] != '\n')
            errx(EXIT_FAILURE, "packet %zu: expected up to %d octets", count + 1, ETH_DATA_LEN);

        struct frame *frame = &frames[count++];
        frame->header = *header;
        frame->header.ether_type = htons(line[0] == '6' ? ETHERTYPE_IPV6 : ETHERTYPE_IP);
        frame->size = sizeof *header + digits / 2;
        for (size_t i = 0; i < digits / 2; i++)
            frame->packet[i] = (uint8_t)(nibble(line[2 * i]) << 4 | nibble(line[2 * i + 1]));
    }
    if (count == 0)
        errx(EXIT_FAILURE, "no packets");
    return count;
}

int main(int argc, char **argv)
{
    double rate = argc == 3 ? strtod(argv[1], NULL) : 0;
    double seconds = argc == 3 ? strtod(argv[2], NULL) : 0;
    if (!(rate > 0 && rate <= MAX_RATE && seconds > 0 && seconds <= MAX_SECONDS))
        errx(2, "give up to %d packets a second, and up to %d seconds", MAX_RATE, MAX_SECONDS);

    struct ether_header header = {0};
    int fd = open_link(&header);
    size_t count = read_frames(&header), sent = 0;
    double start = now(), elapsed;

    while ((elapsed = now() - start) < (sent < count ? MAX_SECONDS : seconds)) {
        for (size_t i = 0; i < BURST && (double)sent < rate * elapsed; i++) {
            const struct frame *frame = &frames[sent++ % count];
            /* A full queue at the gateway gives ENOBUFS: that packet was offered, and dropped. */
            if (send(fd, frame, frame->size, 0) < 0 && errno != ENOBUFS)
                err(EXIT_FAILURE, "cannot send");
        }
    }
    printf("%zu %f\n", sent, elapsed);
    return EXIT_SUCCESS;
}
