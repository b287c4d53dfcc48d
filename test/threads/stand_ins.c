/* SPDX-License-Identifier: BSD-3-Clause */
#include "test/threads/stand_ins.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include "mca/coll/xhd/reduce/device.h"
#include "mca/coll/xhd/reduce/user_op.h"
#include "mca/common/xhd/binding.h"
#include "mca/common/xhd/hosts.h"
#include "mca/common/xhd/shim.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

void require(bool condition, const char *text)
{
    if (!condition) {
        fprintf(stderr, "executor: %s\n", text);
        _Exit(EXIT_FAILURE);
    }
}

/* ---- Open MPI ---- */

static _Atomic opal_progress_callback_t rare_callback;
static _Thread_local bool is_progress_thread;

void require_thread_level(void)
{
    require(opal_using_threads() || !is_progress_thread, "the progress thread enters Open MPI");
}

/* It is void in Open MPI 4, and returns an int in Open MPI 5. */
__typeof__(opal_progress()) opal_progress(void)
{
    const opal_progress_callback_t callback =
        atomic_load_explicit(&rare_callback, memory_order_relaxed);

    require_thread_level();
    if (xhd_executors_progress() + (callback != NULL ? callback() : 0) == 0) {
        sched_yield();
    }
    return (__typeof__(opal_progress()))0;
}

int opal_progress_register_lp(opal_progress_callback_t callback)
{
    atomic_store_explicit(&rare_callback, callback, memory_order_relaxed);
    return OPAL_SUCCESS;
}

void start_stand_ins(void)
{
    opal_uses_threads = opal_progress_yield_when_idle = true;
    MPI_SUM->o_flags = MPI_MAX->o_flags = OMPI_OP_FLAGS_INTRINSIC | OMPI_OP_FLAGS_COMMUTE;
    start_stand_in_pml();
}

bool xhd_hosts_of(ompi_communicator_t *comm, int *per_host, int **hosts)
{
    *per_host = ((communicator_t *)comm)->per_host;
    *hosts = NULL;
    return true;
}

void xhd_domains_of(ompi_communicator_t *comm, const int *ranks, int count, int *domains)
{
    memset(domains, 0, (size_t)count * XHD_DOMAIN_COUNT * sizeof *domains);
}

xhd_binding_t xhd_own_binding(void)
{
    return (xhd_binding_t){{0}};
}

void xhd_bind_thread(const xhd_binding_t *binding)
{
    is_progress_thread = true;
}

int xhd_world_rank(void)
{
    return 0;
}

int xhd_world_rank_of(ompi_communicator_t *comm, int rank)
{
    return rank;
}

bool xhd_pml_is_ob1(void)
{
    return true;
}

/* Low enough for the long transfers of these tests to have several pieces. */
size_t xhd_tcp_eager_limit(ompi_communicator_t *comm, int rank)
{
    return 4500;
}

int xhd_ranks_on_host(void)
{
    return 1;
}

const char *xhd_name_of(const ompi_communicator_t *comm)
{
    return "threads";
}

bool xhd_errors_are_fatal(const ompi_communicator_t *comm)
{
    (void)comm;
    return false;
}

void xhd_abort_job(void)
{
    abort();
}

/* ---- Messages ---- */

void xhd_explain(xhd_reason_t *reason, const char *format, ...)
{
    snprintf(reason->text, sizeof reason->text, "%s", format);
}

int xhd_error(int status, const char *format, ...)
{
    return status;
}

void xhd_note(const char *format, ...)
{
}

/* ---- Memory, which ThreadSanitizer follows only if all ranks have it at one address ---- */

/* A rank that has failed may leave before the others attach, so the memory is never freed. */
bool xhd_shared_create(xhd_shared_t *shared, xhd_shared_key_t *key, xhd_reason_t *why_not)
{
    shared->base = mmap(NULL, shared->ranks * shared->part_bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(shared->base != MAP_FAILED, "out of memory");
    *key = (xhd_shared_key_t){(intptr_t)shared->base, 1};
    return true;
}

bool xhd_shared_attach(xhd_shared_t *shared, const xhd_shared_key_t *key, xhd_reason_t *why_not)
{
    shared->base = (char *)(intptr_t)key->id; /* NOLINT(performance-no-int-to-ptr) */
    return true;
}

void xhd_shared_touch(const xhd_shared_t *shared)
{
}

void xhd_shared_close(xhd_shared_t *shared)
{
    shared->base = NULL;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
ssize_t process_vm_readv(pid_t process, const struct iovec *local, unsigned long local_count,
                         const struct iovec *remote, unsigned long remote_count,
                         unsigned long flags)
{
    memcpy(local->iov_base, remote->iov_base, local->iov_len);
    return (ssize_t)local->iov_len;
}

ssize_t process_vm_writev(pid_t process, const struct iovec *local, unsigned long local_count,
                          const struct iovec *remote, unsigned long remote_count,
                          unsigned long flags)
{
    memcpy(remote->iov_base, local->iov_base, local->iov_len);
    return (ssize_t)local->iov_len;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

/* ---- Faults, in functions that the linker wraps ---- */

bool without_release;
atomic_int allocations_left;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
void __real___tsan_atomic64_store(volatile void *place, uint64_t value, int order);
__typeof__(__real___tsan_atomic64_store) __wrap___tsan_atomic64_store;
__typeof__(malloc) __real_malloc, __wrap_malloc;
__typeof__(calloc) __real_calloc, __wrap_calloc;

void __wrap___tsan_atomic64_store(volatile void *place, uint64_t value, int order)
{
    __real___tsan_atomic64_store(place, value, without_release ? __ATOMIC_RELAXED : order);
}

static bool is_refused(void)
{
    return atomic_fetch_sub_explicit(&allocations_left, 1, memory_order_relaxed) == 1;
}

void *__wrap_malloc(size_t bytes)
{
    return is_refused() ? NULL : __real_malloc(bytes);
}

void *__wrap_calloc(size_t count, size_t bytes)
{
    return is_refused() ? NULL : __real_calloc(count, bytes);
}

void *allocate(size_t count, size_t bytes)
{
    void *memory = __real_calloc(count, bytes);

    require(memory != NULL, "out of memory");
    return memory;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* ---- Plain loops in place of the kernels: MPI_SUM and MPI_MAX of MPI_INT64_T ---- */

static void copy(char *to, const char *from, size_t bytes, bool streaming)
{
    memmove(to, from, bytes);
}

const xhd_host_kernels_t plain_kernels = {.copy = copy, .take = copy};

static void never_called(const char *left, const char *right, char *target, char *echo,
                         size_t bytes, bool streaming)
{
    abort();
}

void xhd_reducer_init(xhd_reducer_t *reducer, const xhd_host_kernels_t *host, ompi_op_t *op,
                      ompi_datatype_t *type)
{
    *reducer = (xhd_reducer_t){op, type, host, never_called, .signature = 1 + (op == MPI_MAX)};
}

void xhd_reduce_on_host(const xhd_reducer_t *reducer, const xhd_reduction_t *job, bool streaming)
{
    for (size_t i = 0; i < job->bytes / sizeof(int64_t); i++) {
        int64_t result = ((const int64_t *)job->sources[0])[i];

        for (int source = 1; source < job->count; source++) {
            const int64_t value = ((const int64_t *)job->sources[source])[i];

            result = reducer->op == MPI_SUM ? result + value : value > result ? value : result;
        }
        ((int64_t *)job->target)[i] = result;
        if (job->echo != NULL) {
            ((int64_t *)job->echo)[i] = result;
        }
    }
}

#define UNREACHABLE(declaration) \
    declaration                  \
    {                            \
        abort();                 \
    }

const xhd_kernel_t xhd_copy_kernel, xhd_pack_kernel;

UNREACHABLE(void xhd_device_load_kernels(xhd_gpu_t *gpu))
UNREACHABLE(int xhd_user_op_prepare(xhd_reducer_t *reducer, size_t count, int sources))
UNREACHABLE(void xhd_reduce_on_device(const xhd_kernel_t *kernel, const xhd_reduction_t *job,
                                      xhd_queue_t *queue))
UNREACHABLE(void xhd_reduce_for_all(const xhd_kernel_t *kernel, char *const *sources,
                                    char *const *targets, int count, size_t bytes,
                                    xhd_queue_t *queue))
UNREACHABLE(bool xhd_device_kernels_work(xhd_gpu_t *gpu, xhd_queue_t *queue, char *room,
                                         xhd_reason_t *why_not))
/* NOLINTEND(misc-unused-parameters) */
