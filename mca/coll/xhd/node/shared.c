/* SPDX-License-Identifier: BSD-3-Clause */
/* The first member makes the file, and the others open it through that process's /proc entry. */
#include "mca/coll/xhd/node/shared.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

xhd_invitation_t xhd_shared_create(const char *folder, size_t bytes)
{
    xhd_invitation_t invitation = {.process = getpid()};
    struct stat status;

    invitation.file = open(folder, O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (invitation.file < 0 || ftruncate(invitation.file, (off_t)bytes) != 0 ||
        fstat(invitation.file, &status) != 0) {
        invitation.error = errno;
    } else {
        invitation.device = status.st_dev;
        invitation.inode = status.st_ino;
    }
    return invitation;
}

static int accept_invitation(const xhd_invitation_t *invitation, int *file)
{
    char path[64];
    struct stat status;

    snprintf(path, sizeof path, "/proc/%d/fd/%d", invitation->process, invitation->file);
    if (stat(path, &status) != 0) {
        return errno;
    }
    /* In another PID namespace, the same path is some other process's file. */
    if (status.st_dev != invitation->device || status.st_ino != invitation->inode) {
        return ESRCH;
    }
    *file = open(path, O_RDWR | O_CLOEXEC);
    return *file < 0 ? errno : 0;
}

int xhd_shared_join(xhd_shared_t *shared, const xhd_invitation_t *invitation, int member,
                    int members, size_t part)
{
    int error = invitation->error;

    *shared = (xhd_shared_t){.bytes = members * part, .file = member == 0 ? invitation->file : -1};
    if (error == 0 && member > 0) {
        error = accept_invitation(invitation, &shared->file);
    }

    /* Claiming the pages now turns a full file system into an error instead of a later SIGBUS,
     * and puts each member's part on its own NUMA node. */
    if (error == 0) {
        do {
            error = posix_fallocate(shared->file, (off_t)(member * part), (off_t)part);
        } while (error == EINTR);
    }
    if (error != 0) {
        return error;
    }
    void *base = mmap(NULL, shared->bytes, PROT_READ | PROT_WRITE, MAP_SHARED, shared->file, 0);
    if (base == MAP_FAILED) {
        return errno;
    }
    shared->base = base;
    return 0;
}

void xhd_shared_settle(xhd_shared_t *shared, bool keep)
{
    if (shared->file >= 0) {
        close(shared->file);
    }
    if (!keep) {
        xhd_shared_close(shared);
    }
}

void xhd_shared_close(xhd_shared_t *shared)
{
    if (shared->base != NULL) {
        munmap(shared->base, shared->bytes);
    }
    shared->base = NULL;
}
