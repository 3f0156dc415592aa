#include "daemon/countdown.h"

#include "mib.h"

#include <glib.h>
#include <string.h>
#include <time.h>

static int64_t since_boot(void)
{
    enum { NANOSECONDS_PER_MICROSECOND = 1000 };
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return now.tv_sec * G_USEC_PER_SEC + now.tv_nsec / NANOSECONDS_PER_MICROSECOND;
}

static const char *boot_id(void)
{
    static char id[BOOT_ID_SIZE];
    g_autofree char *text = NULL;
    if (id[0] == '\0' && g_file_get_contents("/proc/sys/kernel/random/boot_id", &text, NULL, NULL))
        g_strlcpy(id, text, sizeof id);
    return id;
}

struct countdown countdown_start(uint32_t seconds)
{
    struct countdown countdown = {.state = palisadeConfirmState_pending,
                                  .seconds = seconds,
                                  .deadline = since_boot() + seconds * G_TIME_SPAN_SECOND};
    memcpy(countdown.boot_id, boot_id(), BOOT_ID_SIZE);
    return countdown;
}

bool countdown_is_running(const struct countdown *countdown)
{
    return countdown->state == palisadeConfirmState_pending;
}

bool countdown_is_over(const struct countdown *countdown)
{
    return countdown_is_running(countdown) && countdown_remaining(countdown) == 0;
}

uint32_t countdown_remaining(const struct countdown *countdown)
{
    if (!countdown_is_running(countdown) ||
        memcmp(countdown->boot_id, boot_id(), BOOT_ID_SIZE) != 0)
        return 0;
    int64_t left = (countdown->deadline - since_boot() + G_USEC_PER_SEC - 1) / G_USEC_PER_SEC;
    /* More than it started with means a reboot too, where the boot ID cannot be read. */
    return left > 0 && left <= countdown->seconds ? (uint32_t)left : 0;
}
