/* The seal: a few bytes beside the state file, with the number of its latest edition.
 *
 * A file that is cut short may still be a sound database: an empty one, or with part of its log an
 * earlier one. Only something outside it can tell. The seal is written after the edition is on
 * disk, so it may lag but is never ahead. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The least edition that the file must have: 0 if there is no seal, and 1 if that is damaged. */
uint64_t seal_read(const char *path);

/* In place, so that it needs no room on the disk. Sets errno. */
bool seal_write(const char *path, uint64_t edition);
