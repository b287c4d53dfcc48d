/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Preloaded by test/with-fake-cuda: gives the shim to whoever opens libibverbs.so.1 at run time.
 * The shim depends on the real library, so its handle also finds every verb that it leaves alone.
 * It cannot simply take that library's name, because the providers link against the name.
 */
#include <dlfcn.h>
#include <string.h>

/* The loader searches by its caller's run path, so the last line must compile to a jump. */
void *dlopen(const char *file, int mode)
{
    void *(*next)(const char *, int);
    *(void **)&next = dlsym(RTLD_NEXT, "dlopen");
    return next(file && strcmp(file, "libibverbs.so.1") == 0 ? "libverbs-shim.so" : file, mode);
}

/* AddressSanitizer would refuse to start behind this library, which replaces nothing it needs. */
const char *sanitizer_options(void) __asm__("__asan_default_options");
const char *sanitizer_options(void)
{
    return "verify_asan_link_order=0";
}
