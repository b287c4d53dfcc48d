/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/btl/xgdr/net/verbs.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <sys/resource.h>

xgdr_verbs_t xgdr_ibv;

/* The library stays loaded, since its providers cannot be unloaded. */
bool xgdr_verbs_load(xhd_reason_t *why_not)
{
#define ROW(name) {"ibv_" #name, (void **)&xgdr_ibv.name},
    const struct {
        const char *name;
        void **function;
    } wanted[] = {XGDR_VERBS(ROW){"_ibv_query_gid_ex", (void **)&xgdr_ibv.query_gid_ex}};

    void *library = dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_LOCAL);
    if (library == NULL) {
        xhd_explain(why_not, "libibverbs.so.1 cannot be loaded: install rdma-core");
        return false;
    }
    for (size_t i = 0; i < sizeof wanted / sizeof *wanted; i++) {
        *wanted[i].function = dlsym(library, wanted[i].name);
        if (*wanted[i].function == NULL) {
            xhd_explain(why_not, "libibverbs.so.1 lacks %s: install rdma-core 35 or newer",
                        wanted[i].name);
            return false;
        }
    }

    /* On an older kernel, a fork would leave the NIC with the child's copy of registered pages. */
    if (xgdr_ibv.is_fork_initialized() == IBV_FORK_DISABLED && xgdr_ibv.fork_init() != 0) {
        xhd_note("fork is not safe, since another library registered memory first; set "
                 "RDMAV_FORK_SAFE=1");
    }
    return true;
}

bool xgdr_verb_succeeded(int result, const char *function, xhd_reason_t *why_not)
{
    const int error = result < 0 ? errno : result;
    struct rlimit limit;

    if (result == 0) {
        return true;
    }
    /* A limit of zero gives EPERM. */
    if ((error == ENOMEM || error == EPERM) && getrlimit(RLIMIT_MEMLOCK, &limit) == 0 &&
        limit.rlim_cur != RLIM_INFINITY) {
        xhd_explain(why_not, "%s: %s; the locked-memory limit (ulimit -l) is %llu KiB", function,
                    strerror(error), (unsigned long long)limit.rlim_cur / 1024);
    } else {
        xhd_explain(why_not, "%s: %s", function, strerror(error));
    }
    errno = error;
    return false;
}

bool xgdr_verb_created(const void *object, const char *function, xhd_reason_t *why_not)
{
    return xgdr_verb_succeeded(object != NULL ? 0 : -1, function, why_not);
}
