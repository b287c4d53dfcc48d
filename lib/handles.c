/* SPDX-License-Identifier: BSD-3-Clause */
/* The datatypes and ops: made at first use, declared to the plugin, and freed by MPI_Finalize. */
#include "lib/internal.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

static xhd_handles_t handles;
static atomic_bool alive;
static pthread_once_t once = PTHREAD_ONCE_INIT;

/* Neither an op nor a function that returns a handle can report an error. */
static _Noreturn void end_job(void)
{
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    abort();
}

static void require(int status, const char *action)
{
    char text[MPI_MAX_ERROR_STRING] = "";
    int length;

    if (status != MPI_SUCCESS) {
        MPI_Error_string(status, text, &length);
        dprintf(STDERR_FILENO, "libxhd: cannot %s: %s\n", action, text);
        end_job();
    }
}

static void reduce(int op, const char *op_name, const void *left, void *right, int count,
                   MPI_Datatype type)
{
    char name[MPI_MAX_OBJECT_NAME] = "";
    int length = 0;

    for (int i = 0; i < XHD_HANDLE_TYPES; i++) {
        if (type == handles.types[i]) {
            xhd_lib_reduce(op, i, left, right, count);
            return;
        }
    }
    MPI_Type_get_name(type, name, &length);
    dprintf(STDERR_FILENO,
            "libxhd: xhd_op_%s() takes xhd_type_float16() or xhd_type_bfloat16(), not %s\n",
            op_name, length > 0 ? name : "a derived datatype");
    end_job();
}

static void sum(void *left, void *right, int *count, MPI_Datatype *type)
{
    reduce(XHD_HANDLE_SUM, "sum", left, right, *count, *type);
}

static void min(void *left, void *right, int *count, MPI_Datatype *type)
{
    reduce(XHD_HANDLE_MIN, "min", left, right, *count, *type);
}

static void max(void *left, void *right, int *count, MPI_Datatype *type)
{
    reduce(XHD_HANDLE_MAX, "max", left, right, *count, *type);
}

/* MPI's own type for float16, if it has one. */
static MPI_Datatype native_float16(void)
{
#ifdef MPIX_SHORT_FLOAT
    return MPIX_SHORT_FLOAT;
#else
    return MPI_DATATYPE_NULL;
#endif
}

/* Being derived, it is refused by MPI_SUM, which would add the bits as integers. */
static MPI_Datatype make_type(const char *name)
{
    MPI_Datatype type;

    require(MPI_Type_contiguous(1, MPI_UINT16_T, &type), "make a datatype");
    require(MPI_Type_commit(&type), "commit a datatype");
    require(MPI_Type_set_name(type, name), "name a datatype");
    return type;
}

static int free_handles(__attribute__((unused)) MPI_Comm comm, __attribute__((unused)) int key,
                        void *value, __attribute__((unused)) void *state)
{
    const xhd_extension_t *plugin = value;

    atomic_store_explicit(&alive, false, memory_order_relaxed);
    if (plugin != NULL) {
        plugin->withdraw(&handles);
    }
    for (int i = 0; i < XHD_HANDLE_OPS; i++) {
        MPI_Op_free(&handles.ops[i]);
    }
    for (int i = 0; i < XHD_HANDLE_TYPES; i++) {
        if (handles.types[i] != native_float16()) {
            MPI_Type_free(&handles.types[i]);
        }
    }
    return MPI_SUCCESS;
}

static void make_handles(void)
{
    static MPI_User_function *const functions[XHD_HANDLE_OPS] = {
        [XHD_HANDLE_SUM] = sum, [XHD_HANDLE_MIN] = min, [XHD_HANDLE_MAX] = max};
    const xhd_extension_t *plugin = xhd_lib_extension();
    int key;

    handles.types[XHD_HANDLE_FLOAT16] =
        native_float16() != MPI_DATATYPE_NULL ? native_float16() : make_type("xhd_float16");
    handles.types[XHD_HANDLE_BFLOAT16] = make_type("xhd_bfloat16");
    for (int i = 0; i < XHD_HANDLE_OPS; i++) {
        require(MPI_Op_create(functions[i], true, &handles.ops[i]), "make an op");
    }
    if (plugin != NULL && !plugin->declare(&handles)) {
        fputs("libxhd: this process holds too many copies of libxhd: link the shared one\n",
              stderr);
        end_job();
    }
    /* MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF. */
    require(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, free_handles, &key, NULL), "make a key");
    require(MPI_Comm_set_attr(MPI_COMM_SELF, key, (void *)plugin), "set an attribute");
    require(MPI_Comm_free_keyval(&key), "free a key");
    atomic_store_explicit(&alive, true, memory_order_release);
}

static bool have_handles(void)
{
    if (!atomic_load_explicit(&alive, memory_order_acquire) && xhd_lib_mpi_runs()) {
        pthread_once(&once, make_handles);
    }
    return atomic_load_explicit(&alive, memory_order_acquire);
}

/* Outside MPI's life a handle cannot be converted, and -1 is none under any MPI. */
#define DEFINE_GETTERS(name, Kind, handle_type, handle, null)          \
    handle_type xhd_##name(void)                                       \
    {                                                                  \
        return have_handles() ? handles.handle : null;                 \
    }                                                                  \
    MPI_Fint xhd_##name##_f(void)                                      \
    {                                                                  \
        return have_handles() ? MPI_##Kind##_c2f(handles.handle) : -1; \
    }

DEFINE_GETTERS(type_float16, Type, MPI_Datatype, types[XHD_HANDLE_FLOAT16], MPI_DATATYPE_NULL)
DEFINE_GETTERS(type_bfloat16, Type, MPI_Datatype, types[XHD_HANDLE_BFLOAT16], MPI_DATATYPE_NULL)
DEFINE_GETTERS(op_sum, Op, MPI_Op, ops[XHD_HANDLE_SUM], MPI_OP_NULL)
DEFINE_GETTERS(op_min, Op, MPI_Op, ops[XHD_HANDLE_MIN], MPI_OP_NULL)
DEFINE_GETTERS(op_max, Op, MPI_Op, ops[XHD_HANDLE_MAX], MPI_OP_NULL)
