/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Modules and their functions. A module is the list of kernel names in the fatbin that nvcc built.
 * The code is the same source compiled for the CPU (see kernel_shim.h) and linked into this
 * library.
 */
#include "driver.h"
#include "function.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#define FATBIN_MAGIC 0xba55ed50U

typedef struct {
    uint32_t magic;
    uint16_t version, header_bytes;
    uint64_t body_bytes;
} fatbin_header_t;

typedef struct {
    CUcontext context;
    char *names; /* each ends with a NUL */
    size_t names_bytes;
} module_t;

/* Each kernel of an uncompressed cubin has a section called .text.NAME. */
static void collect_names(module_t *module, const char *next, const char *end)
{
    static const char prefix[] = "\0.text.";
    FILE *names = open_memstream(&module->names, &module->names_bytes);
    if (!names) {
        fake_abort("the host is out of memory");
    }
    while ((next = memmem(next, (size_t)(end - next), prefix, sizeof prefix - 1))) {
        next += sizeof prefix - 1;
        fwrite(next, 1, strnlen(next, (size_t)(end - next)), names);
        fputc('\0', names);
    }
    fclose(names);
}

static bool has_kernel(const module_t *module, const char *name)
{
    for (size_t at = 0; at < module->names_bytes; at += strlen(module->names + at) + 1) {
        if (strcmp(module->names + at, name) == 0) {
            return true;
        }
    }
    return false;
}

static void destroy_module(void *object)
{
    module_t *module = object;
    fake_queues_finish(module->context);
    fake_handles_close_owned(module);
    free(module->names);
    free(module);
}

CUresult fake_module_load(CUmodule *module, const void *image)
{
    if (!image || (uintptr_t)image % _Alignof(fatbin_header_t)) {
        fake_abort("the image at %p is not a fatbin aligned to 8 bytes", image);
    }
    const fatbin_header_t *header = image;
    if (header->magic != FATBIN_MAGIC) {
        return CUDA_ERROR_INVALID_IMAGE;
    }
    module_t *object = fake_new(sizeof *object);
    object->context = fake_current();
    const char *body = (const char *)image + header->header_bytes;
    collect_names(object, body, body + header->body_bytes);
    if (object->names_bytes == 0) {
        fake_abort("the fatbin holds no uncompressed cubin to take kernel names from");
    }
    fake_stats.loads++;
    *module = fake_handle_open(FAKE_MODULE, object, object->context, destroy_module);
    return CUDA_SUCCESS;
}

CUresult fake_module_unload(CUmodule module)
{
    const module_t *object = fake_handle_object(FAKE_MODULE, module);
    if (object->context != fake_current()) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    fake_handle_close(FAKE_MODULE, module);
    return CUDA_SUCCESS;
}

/* Even under lazy loading, cuModuleGetFunction has loaded the kernel. */
CUresult fake_function_load(CUfunction function)
{
    fake_handle_object(FAKE_FUNCTION, function);
    return CUDA_SUCCESS;
}

static void *find_own_symbol(const char *name, const char *suffix)
{
    char symbol[256];
    snprintf(symbol, sizeof symbol, "%s%s", name, suffix);
    void *self = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (!self) {
        fake_abort("the stand-in driver was not loaded as libcuda.so.1");
    }
    void *address = dlsym(self, symbol);
    dlclose(self);
    return address;
}

CUresult fake_module_function(CUfunction *function, CUmodule module, const char *name)
{
    const module_t *owner = fake_handle_object(FAKE_MODULE, module);
    if (owner->context != fake_current()) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    if (!has_kernel(owner, name)) {
        return CUDA_ERROR_NOT_FOUND;
    }
    void *code = find_own_symbol(name, "");
    if (!code) {
        fake_abort("kernel %s is in the image, but was not compiled for the CPU", name);
    }
    function_t *object = fake_new(sizeof *object);
    object->context = owner->context;
    object->signature = find_own_symbol(name, "_signature");
    object->copies = strcmp(name, "xhd_copy") == 0;
    object->packs = strcmp(name, "xhd_pack") == 0;
    memcpy(&object->code, &code, sizeof code);
    fake_stats.loads++;
    *function = fake_handle_open(FAKE_FUNCTION, object, owner, free);
    return CUDA_SUCCESS;
}
