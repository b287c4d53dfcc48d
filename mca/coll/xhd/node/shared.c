/* SPDX-License-Identifier: BSD-3-Clause */
/* The first member makes the file, and the others open it through that process's /proc entry. */
#include "ompi_config.h"

#include "mca/coll/xhd/node/shared.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ompi/communicator/communicator.h"
#include "ompi/mca/coll/base/coll_tags.h"
#include "ompi/mca/pml/pml.h"

typedef struct {
    int error, process, file;
    uint64_t device, inode;
} invitation_t;

static invitation_t create_file(const char *folder, size_t bytes)
{
    invitation_t invitation = {.process = getpid()};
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

static int accept_invitation(const invitation_t *invitation, int *file)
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

static int share_file(ompi_communicator_t *comm, xhd_party_t group, const char *folder,
                      size_t bytes, int *file)
{
    invitation_t invitation;

    if (group.rank > 0) {
        if (MCA_PML_CALL(recv(&invitation, sizeof invitation, MPI_BYTE, group.names[0],
                              MCA_COLL_BASE_TAG_ALLREDUCE, comm, MPI_STATUS_IGNORE)) != 0) {
            return ECOMM;
        }
        return invitation.error != 0 ? invitation.error : accept_invitation(&invitation, file);
    }
    invitation = create_file(folder, bytes);
    *file = invitation.file;
    for (int member = 1; member < group.size; member++) {
        if (MCA_PML_CALL(send(&invitation, sizeof invitation, MPI_BYTE, group.names[member],
                              MCA_COLL_BASE_TAG_ALLREDUCE, MCA_PML_BASE_SEND_STANDARD, comm)) !=
            0) {
            invitation.error = ECOMM;
        }
    }
    return invitation.error;
}

int xhd_shared_open(xhd_shared_t *shared, ompi_communicator_t *comm, xhd_party_t group,
                    const char *folder, size_t part)
{
    *shared = (xhd_shared_t){.bytes = group.size * part, .file = -1};
    int error = share_file(comm, group, folder, shared->bytes, &shared->file);

    /* Claiming the pages now turns a full file system into an error instead of a later SIGBUS,
     * and puts each member's part on its own NUMA node. */
    if (error == 0) {
        do {
            error = posix_fallocate(shared->file, (off_t)(group.rank * part), (off_t)part);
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
