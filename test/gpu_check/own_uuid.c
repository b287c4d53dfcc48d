/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Named in LD_AUDIT, makes the real CUDA driver give each process another UUID for its GPU. Ranks
 * that share a GPU then take xhd's paths for a GPU each, so a node with one GPU can run those.
 */
#include <cudaTypedefs.h>
#include <link.h>
#include <string.h>
#include <unistd.h>

static PFN_cuGetProcAddress_v11030 drivers_get_address;
static PFN_cuDeviceGetUuid_v11040 drivers_get_uuid;

static CUresult get_uuid(CUuuid *uuid, CUdevice device)
{
    const CUresult result = drivers_get_uuid(uuid, device);
    const pid_t process = getpid();

    memcpy(uuid->bytes, &process, sizeof process);
    return result;
}

static CUresult get_address(const char *name, void **function, int version, cuuint64_t flags)
{
    const CUresult result = drivers_get_address(name, function, version, flags);

    if (result == CUDA_SUCCESS && strcmp(name, "cuDeviceGetUuid") == 0) {
        drivers_get_uuid = (PFN_cuDeviceGetUuid_v11040)*function;
        *function = (void *)get_uuid;
    }
    return result;
}

/* NOLINTBEGIN(readability-non-const-parameter, readability-inconsistent-declaration-*): link.h */
unsigned la_version(unsigned version)
{
    return version;
}

unsigned la_objopen(struct link_map *map, Lmid_t namespace, uintptr_t *cookie)
{
    (void)namespace, (void)cookie;
    return strstr(map->l_name, "/libcuda.so") != NULL ? LA_FLG_BINDTO : 0;
}

uintptr_t la_symbind64(Elf64_Sym *symbol, unsigned index, uintptr_t *user, uintptr_t *owner,
                       unsigned *flags, const char *name)
{
    (void)index, (void)user, (void)owner, (void)flags;
    if (strcmp(name, "cuGetProcAddress") != 0) {
        return symbol->st_value;
    }
    drivers_get_address = (PFN_cuGetProcAddress_v11030)symbol->st_value;
    return (uintptr_t)get_address;
}
/* NOLINTEND(readability-non-const-parameter, readability-inconsistent-declaration-*) */
