/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/node/single_copy.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>

/* Valgrind does not see what another process writes, and would report it as uninitialised. */
static bool is_under_valgrind;

static __attribute__((constructor)) void look_for_valgrind(void)
{
    const char *preloaded = getenv("LD_PRELOAD");

    is_under_valgrind = preloaded != NULL && strstr(preloaded, "vgpreload_memcheck") != NULL;
}

bool xhd_may_be_written_to(void)
{
    return !is_under_valgrind;
}

static bool transfer(const xhd_identity_t *peer, bool writing, void *here, void *there,
                     size_t bytes, xhd_reason_t *why_not)
{
    const struct iovec local = {here, bytes}, remote = {there, bytes};
    const ssize_t done = (writing ? process_vm_writev : process_vm_readv)((pid_t)peer->process,
                                                                          &local, 1, &remote, 1, 0);

    if (done != (ssize_t)bytes) {
        xhd_explain(why_not, "process_vm_%sv: %s", writing ? "write" : "read",
                    strerror(done < 0 ? errno : EFAULT));
    }
    return done == (ssize_t)bytes;
}

/* The self-test: in another PID namespace, the peer's number would name a stranger. */
static bool recognise(const xhd_identity_t *peer, xhd_reason_t *why_not)
{
    xhd_identity_t seen;

    xhd_explain(why_not, "they are in different PID namespaces");
    return transfer(peer, false, &seen, peer->original, sizeof seen, why_not) &&
           memcmp(&seen, peer, sizeof seen) == 0;
}

bool xhd_single_copy(xhd_node_t *node, int peer, bool writing, char *here, char *there,
                     size_t bytes)
{
    const xhd_identity_t *identity = &node->regions[peer].identity;
    xhd_peer_t *known = &node->peers[peer];
    xhd_reason_t why_not;

    if (known->is_unreachable) {
        return false;
    }
    if (xhd_node_begin_access(node)) {
        known->is_reachable = (known->is_reachable || recognise(identity, &why_not)) &&
                              transfer(identity, writing, here, there, bytes, &why_not);
        known->is_unreachable = !known->is_reachable;
    }
    xhd_node_end_access(node);
    if (known->is_unreachable) {
        xhd_note("two ranks copy through shared memory, not from buffer to buffer: %s",
                 why_not.text);
    }
    return known->is_reachable && node->sequence->status == 0;
}
