/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Makes short calls on a stack of its own, as a user-level thread does, and prints the most of it
 * that one call wrote to. The calls include a new communicator's first, and go on until it has long
 * set up its shared memory.
 */
#include <ucontext.h>

#include "call.h"

enum {
    PAINT = 0xa5,
    CALLS = 12 * COLLECTIVES
};

static unsigned char stack[256 * 1024];
static struct call call;

static void start_and_wait(void)
{
    call_start(&call);
    MPI_Wait(&call.request, MPI_STATUS_IGNORE);
}

static size_t stack_used_by(struct arguments arguments, MPI_Comm comm)
{
    ucontext_t caller, thread;
    size_t untouched = 0;

    memset(stack, PAINT, sizeof stack);
    call = call_prepare(arguments, 1, comm);
    getcontext(&thread);
    thread.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    thread.uc_link = &caller;
    makecontext(&thread, start_and_wait, 0);
    swapcontext(&caller, &thread);
    call_finish(&call);
    while (stack[untouched] == PAINT) {
        untouched++;
    }
    return sizeof stack - untouched;
}

int main(int argc, char **argv)
{
    size_t most = 0;
    int deepest = 0;

    MPI_Init(&argc, &argv);
    MPI_Comm comms[] = {duplicate(MPI_COMM_WORLD), MPI_COMM_WORLD};
    for (int i = 0; i < 2 * CALLS; i++) {
        const struct arguments arguments = {.collective = i % COLLECTIVES,
                                            .count = i % 3 ? SHORT : 200,
                                            .mode = i / COLLECTIVES % 2};
        const size_t used = stack_used_by(arguments, comms[i / CALLS]);

        if (used > most) {
            most = used;
            deepest = i;
        }
    }
    printf("stack: bytes=%zu call=%d\n", most, deepest);
    MPI_Comm_free(&comms[0]);
    return MPI_Finalize();
}
