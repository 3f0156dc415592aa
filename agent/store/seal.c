#include "store/seal.h"

#include "base/hash.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

struct seal {
    uint64_t edition, check;
};

uint64_t seal_read(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno != ENOENT;
    struct seal seal;
    bool sound =
        read(fd, &seal, sizeof seal) == sizeof seal && seal.check == hash_number(0, seal.edition);
    close(fd);
    return sound ? seal.edition : 1;
}

bool seal_write(const char *path, uint64_t edition)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return false;
    struct seal seal = {edition, hash_number(0, edition)};
    bool written = write(fd, &seal, sizeof seal) == sizeof seal;
    close(fd);
    return written;
}
