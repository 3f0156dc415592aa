/* Sends a bounded number of small packets, and prints what one costs, in nanoseconds.
 *
 *   packet-source COUNT < FLOWS        a line is: SOURCE DESTINATION PROTOCOL SOURCE-PORT PORT
 *
 * Over veth, a packet crosses the gateway and reaches the far end within the sender's system call,
 * so the time that sending takes is the time of the whole path. The result is the median of many
 * short batches, which leaves out those during which another process had the CPU. */
#define _GNU_SOURCE

#include "source.h"

#include <arpa/inet.h>
#include <netinet/ip.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { BATCH = 16, MAX_FLOWS = 1 << 16, MAX_PACKETS = 1 << 20, PAYLOAD = 26, TTL = 8 };

struct packet {
    struct iphdr ip;
    union {
        struct udphdr udp;
        struct tcphdr tcp;
        struct icmphdr icmp;
        uint16_t words[PAYLOAD / 2];
    };
};

static struct packet packets[MAX_FLOWS];
static double batch_times[MAX_PACKETS / BATCH];

static uint16_t checksum(const struct packet *packet, uint64_t sum)
{
    for (size_t i = 0; i < PAYLOAD / 2; i++)
        sum += packet->words[i];
    while (sum > UINT16_MAX)
        sum = (sum & UINT16_MAX) + (sum >> 16);
    return (uint16_t)~sum;
}

/* Makes it the first packet of a flow, as connection tracking expects one. */
static void fill_payload(struct packet *packet, uint16_t source_port, uint16_t port)
{
    const struct iphdr *ip = &packet->ip;

    memset(packet->words, 0, PAYLOAD);
    if (ip->protocol == IPPROTO_UDP) {
        packet->udp = (struct udphdr){
            .source = htons(source_port), .dest = htons(port), .len = htons(PAYLOAD)};
    } else if (ip->protocol == IPPROTO_TCP) {
        packet->tcp = (struct tcphdr){.source = htons(source_port),
                                      .dest = htons(port),
                                      .doff = sizeof(struct tcphdr) / 4,
                                      .syn = 1};
        packet->tcp.check =
            checksum(packet, (uint64_t)ip->saddr + ip->daddr + htons(IPPROTO_TCP) + htons(PAYLOAD));
    } else if (ip->protocol == IPPROTO_ICMP) {
        packet->icmp = (struct icmphdr){.type = ICMP_ECHO, .un.echo.id = htons(source_port)};
        packet->icmp.checksum = checksum(packet, 0);
    }
}

/* The kernel fills in the IP header's length and checksum. */
static size_t read_flows(void)
{
    char source[INET_ADDRSTRLEN], destination[INET_ADDRSTRLEN];
    uint8_t protocol;
    uint16_t source_port, port;
    size_t count = 0;

    while (scanf("%15s %15s %hhu %hu %hu", source, destination, &protocol, &source_port, &port) ==
           5) {
        struct in_addr from, to;

        if (count == MAX_FLOWS)
            errx(EXIT_FAILURE, "more than %d flows", MAX_FLOWS);
        if (!inet_pton(AF_INET, source, &from) || !inet_pton(AF_INET, destination, &to))
            errx(EXIT_FAILURE, "flow %zu: not an IPv4 address", count + 1);
        packets[count] = (struct packet){
            .ip = {.version = 4,
                   .ihl = sizeof(struct iphdr) / 4,
                   .ttl = TTL,
                   .protocol = protocol,
                   .saddr = from.s_addr,
                   .daddr = to.s_addr},
        };
        fill_payload(&packets[count++], source_port, port);
    }
    if (count == 0 || !feof(stdin))
        errx(EXIT_FAILURE, "flow %zu: expected two addresses, a protocol and two ports", count + 1);
    return count;
}

static void send_packet(int fd, const struct packet *packet)
{
    struct sockaddr_in to = {.sin_family = AF_INET, .sin_addr.s_addr = packet->ip.daddr};

    if (sendto(fd, packet, sizeof packet->ip + PAYLOAD, 0, (const struct sockaddr *)&to,
               sizeof to) < 0)
        err(EXIT_FAILURE, "cannot send");
}

int main(int argc, char **argv)
{
    long count = argc == 2 ? strtol(argv[1], NULL, 10) : 0;

    if (count < BATCH || count > MAX_PACKETS || count % BATCH != 0)
        errx(2, "give a count of packets: a multiple of %d, up to %d", BATCH, MAX_PACKETS);

    size_t flow_count = read_flows(), batch_count = (size_t)count / BATCH;
    int fd = lab_socket(SOCK_RAW, IPPROTO_RAW);

    for (size_t batch = 0; batch < batch_count; batch++) {
        double start = now();

        for (size_t i = batch * BATCH; i < (batch + 1) * BATCH; i++)
            send_packet(fd, &packets[i % flow_count]);
        batch_times[batch] = now() - start;
    }
    printf("%.1f\n", median(batch_times, batch_count) * SECOND / BATCH);
    return EXIT_SUCCESS;
}
