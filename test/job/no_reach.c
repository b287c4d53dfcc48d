/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Preloaded, spoils the system calls that reach into another process. After $ALLOWED good ones they
 * are refused; with $STRANGER they reach the caller, as a number from another PID namespace may.
 */
#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/types.h>
#include <unistd.h>

struct iovec;

static ssize_t reach(long call, pid_t process, const struct iovec *local,
                     const struct iovec *remote)
{
    static long made;
    const char *allowed = getenv("ALLOWED");

    if (allowed != NULL && made++ >= strtol(allowed, NULL, 10)) {
        errno = EPERM;
        return -1;
    }
    return syscall(call, getenv("STRANGER") != NULL ? getpid() : process, local, 1UL, remote, 1UL,
                   0UL);
}

#define REPLACE(name)                                                                          \
    ssize_t name(pid_t process, const struct iovec *local, unsigned long local_count,          \
                 const struct iovec *remote, unsigned long remote_count, unsigned long flags); \
    ssize_t name(pid_t process, const struct iovec *local, unsigned long local_count,          \
                 const struct iovec *remote, unsigned long remote_count, unsigned long flags)  \
    {                                                                                          \
        if (local_count != 1 || remote_count != 1 || flags != 0) {                             \
            abort();                                                                           \
        }                                                                                      \
        return reach(SYS_##name, process, local, remote);                                      \
    }

REPLACE(process_vm_readv)
REPLACE(process_vm_writev)
