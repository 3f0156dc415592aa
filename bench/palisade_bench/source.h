/* What the programs that send packets have in common. */
#pragma once

#include <err.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <time.h>

/* Packets leave only by an interface of this name, which the benchmark gives to a lab host's. */
static const char INTERFACE[] = "palisade-bench";
static const char NOT_THE_LAB[] = "this is not a lab host";

static const double SECOND = 1e9; /* in nanoseconds */

static inline int must(int result, const char *what)
{
    if (result < 0)
        err(EXIT_FAILURE, "%s", what);
    return result;
}

static inline int lab_socket(int type, int protocol)
{
    int fd = must(socket(AF_INET, type, protocol), "cannot open a socket");
    must(setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, INTERFACE, sizeof INTERFACE), NOT_THE_LAB);
    return fd;
}

/* In seconds. */
static inline double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / SECOND;
}

static inline int by_time(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static inline double median(double *times, size_t count)
{
    qsort(times, count, sizeof *times, by_time);
    return times[count / 2];
}
