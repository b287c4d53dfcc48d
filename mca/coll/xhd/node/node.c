/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The group's shared memory is a file that never has a name, so nothing is left behind however the
 * job ends. The first member makes it, and the others open it through that process's /proc entry.
 */
#include "ompi_config.h"

#include "mca/coll/xhd/node/node.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ompi/communicator/communicator.h"
#include "ompi/mca/coll/base/coll_tags.h"
#include "ompi/mca/pml/pml.h"

#include "mca/coll/xhd/node/domains.h"
#include "mca/coll/xhd/schedule/placement.h"

_Static_assert(sizeof(xhd_region_t) <= 1 << 20, "at most 1 MiB for each rank and communicator");

typedef struct {
    int error, process, file;
    uint64_t device, inode;
} invitation_t;

static size_t total_bytes(const xhd_node_t *node)
{
    return node->group.size * sizeof(xhd_region_t);
}

static invitation_t create_file(const xhd_node_t *node, const char *folder)
{
    invitation_t invitation = {.process = getpid()};
    struct stat status;

    invitation.file = open(folder, O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (invitation.file < 0 || ftruncate(invitation.file, (off_t)total_bytes(node)) != 0 ||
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

static int share_file(const xhd_node_t *node, ompi_communicator_t *comm, const char *folder,
                      int *file)
{
    const xhd_party_t group = node->group;
    invitation_t invitation;

    if (group.rank > 0) {
        if (MCA_PML_CALL(recv(&invitation, sizeof invitation, MPI_BYTE, group.names[0],
                              MCA_COLL_BASE_TAG_ALLREDUCE, comm, MPI_STATUS_IGNORE)) != 0) {
            return ECOMM;
        }
        return invitation.error != 0 ? invitation.error : accept_invitation(&invitation, file);
    }
    invitation = create_file(node, folder);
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

int xhd_node_open(xhd_node_t *node, ompi_communicator_t *comm, xhd_party_t group,
                  const char *folder, int *file)
{
    *node = (xhd_node_t){.group = group};
    int error = share_file(node, comm, folder, file);

    /* Claiming the pages now turns a full file system into an error instead of a later SIGBUS,
     * and puts each member's region on its own NUMA node. */
    if (error == 0) {
        do {
            error = posix_fallocate(*file, (off_t)(group.rank * sizeof(xhd_region_t)),
                                    sizeof(xhd_region_t));
        } while (error == EINTR);
    }
    if (error != 0) {
        return error;
    }
    void *regions = mmap(NULL, total_bytes(node), PROT_READ | PROT_WRITE, MAP_SHARED, *file, 0);
    if (regions == MAP_FAILED) {
        return errno;
    }
    node->regions = regions;
    node->sources = calloc(3 * (size_t)group.size, sizeof *node->sources);
    if (node->sources == NULL) {
        return ENOMEM;
    }
    node->host_slots = node->sources + group.size;
    node->device_slots = node->host_slots + group.size;
    if (group.size > XHD_LEVEL_WIDTH) {
        xhd_find_domains(node->regions[group.rank].domains);
    }
    return 0;
}

void xhd_node_ready(xhd_node_t *node)
{
    const int members = node->group.size;
    int domains[XHD_DOMAIN_COUNT * XHD_MAX_GROUP];

    for (int member = 0; member < members; member++) {
        node->host_slots[member] = node->regions[member].slots;
        for (int kind = 0; kind < XHD_DOMAIN_COUNT; kind++) {
            domains[kind * members + member] = node->regions[member].domains[kind];
        }
    }
    node->levels = xhd_levels_plan(domains, members);
}

void xhd_node_close(xhd_node_t *node)
{
    if (node->regions != NULL) {
        munmap(node->regions, total_bytes(node));
    }
    free(node->sources);
    *node = (xhd_node_t){0};
}
