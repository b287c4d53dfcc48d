/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Preloaded, makes the node look as if all its System V segments were taken.
 */
#include <errno.h>
#include <sys/shm.h>

int shmget(key_t key, size_t size, int shmflg)
{
    (void)key, (void)size, (void)shmflg;
    errno = ENOSPC;
    return -1;
}
