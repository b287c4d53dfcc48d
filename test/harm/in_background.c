/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Usage: in_background SCENARIO [multiple]
 *
 * Programs that leave MPI with calls pending. They see a call's end in its receive buffer, which
 * MPI forbids them to read, since any MPI call would advance it. The scenarios are listed in
 * main().
 */
#include <dirent.h>
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "call.h"

enum {
    MILLISECOND = 1000,
    PATIENCE = 100 * 1000, /* in milliseconds */
    COUNT = 100003
};

static pthread_t main_thread;
static int input[COUNT], output[COUNT];

/* ---- Sums whose end shows ---- */

static void fill(void)
{
    for (int i = 0; i < COUNT; i++) {
        input[i] = i + 1;
        output[i] = 0;
    }
}

static MPI_Request start_sum(int count, MPI_Op op, MPI_Comm comm)
{
    MPI_Request request = MPI_REQUEST_NULL;

    fill();
    MPI_Iallreduce(input, output, count, MPI_INT, op, comm, &request);
    return request;
}

static bool has_sum(int count, int ranks)
{
    int i = 0;

    while (i < count && ((volatile int *)output)[i] == (i + 1) * ranks) {
        i++;
    }
    return i == count;
}

static void sleep_until_sum(int count, int ranks)
{
    for (int waited = 0; !has_sum(count, ranks); waited++) {
        REQUIRE(waited < PATIENCE, "the call does not end outside MPI");
        usleep(MILLISECOND);
    }
}

static void wait_for_sum(MPI_Request request, int count, int ranks)
{
    /* NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): start_sum() has made it */
    REQUIRE(MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS && has_sum(count, ranks),
            "the sum is wrong");
}

static void sum_outside_mpi(int count, MPI_Op op)
{
    const int ranks = size_of(MPI_COMM_WORLD);
    MPI_Request request = start_sum(count, op, MPI_COMM_WORLD);

    sleep_until_sum(count, ranks);
    wait_for_sum(request, count, ranks);
}

/* ---- The thread, as Linux shows it ---- */

static FILE *open_task(long id, const char *file)
{
    char path[64];

    snprintf(path, sizeof path, "/proc/self/task/%ld/%s", id, file);
    return fopen(path, "r");
}

/* 0 if there is none. */
static long find_thread(void)
{
    DIR *tasks = opendir("/proc/self/task");
    long found = 0;

    REQUIRE(tasks != NULL, "cannot list the threads");
    for (const struct dirent *task; (task = readdir(tasks)) != NULL;) {
        const long id = strtol(task->d_name, NULL, 10);
        FILE *file = open_task(id, "comm");
        char name[32];

        if (file != NULL) {
            found = fgets(name, sizeof name, file) && !strcmp(name, "xhd-progress\n") ? id : found;
            fclose(file);
        }
    }
    closedir(tasks);
    return found;
}

static uint64_t status_of(long id, const char *label, int base)
{
    FILE *file = open_task(id, "status");
    char line[256];

    REQUIRE(file != NULL, "there is no progress thread");
    while (fgets(line, sizeof line, file) != NULL && strncmp(line, label, strlen(label)) != 0) {
    }
    REQUIRE(!feof(file), "the kernel does not give %s", label);
    fclose(file);
    return strtoull(line + strlen(label), NULL, base);
}

static uint64_t switches_of(long id)
{
    return status_of(id, "voluntary_ctxt_switches:", 10) +
           status_of(id, "nonvoluntary_ctxt_switches:", 10);
}

/* ---- Scenarios ---- */

static void run_every_collective(enum mode mode, void (*leave_mpi)(int count, int ranks))
{
    const int ranks = size_of(MPI_COMM_WORLD);
    struct call calls[COLLECTIVES];
    MPI_Request last = MPI_REQUEST_NULL;

    for (int i = 0; i < COLLECTIVES; i++) {
        const struct arguments arguments = {i, LONG, i % ranks, SUM, mode};

        calls[i] = call_prepare(arguments, i, MPI_COMM_WORLD);
        call_start(&calls[i]);
    }
    if (mode == PERSISTENT) {
        fill();
        PERSISTENT_FORM(Allreduce)
        (input, output, COUNT, MPI_INT, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, &last);
        MPI_Start(&last);
    } else {
        last = start_sum(COUNT, MPI_SUM, MPI_COMM_WORLD);
    }
    leave_mpi(COUNT, ranks);
    wait_for_sum(last, COUNT, ranks);
    for (int i = 0; i < COLLECTIVES; i++) {
        int is_complete = 0;

        MPI_Request_get_status(calls[i].request, &is_complete, MPI_STATUS_IGNORE);
        REQUIRE(is_complete, "%s ends after a later call", describe(calls[i].arguments));
        REQUIRE(call_finish(&calls[i]) == MPI_SUCCESS, "%s fails", describe(calls[i].arguments));
    }
    if (mode == PERSISTENT) {
        MPI_Request_free(&last);
    }
}

static void stay(__attribute__((unused)) int count, __attribute__((unused)) int ranks)
{
}

static void sleep_briefly(__attribute__((unused)) int count, __attribute__((unused)) int ranks)
{
    usleep(100 * MILLISECOND);
}

/* The first round sets up, which may need the program's thread. */
static void every_collective(void)
{
    for (enum mode mode = NONBLOCKING; mode <= PERSISTENT; mode++) {
        run_every_collective(mode, stay);
        run_every_collective(mode, sleep_until_sum);
    }
}

static void brief_absence(void)
{
    run_every_collective(NONBLOCKING, stay);
    run_every_collective(NONBLOCKING, sleep_briefly);
}

static void first_call(void)
{
    sum_outside_mpi(COUNT, MPI_SUM);
}

/* Calls that are waited for at once teach xhd not to wake the thread, and a pause lets it sleep. */
static void changing_habits(void)
{
    warm_up(MPI_COMM_WORLD);
    for (int round = 0; round < 4; round++) {
        for (int i = 0; i < 20; i++) {
            wait_for_sum(start_sum(COUNT, MPI_SUM, MPI_COMM_WORLD), COUNT, size_of(MPI_COMM_WORLD));
        }
        usleep(round % 2 * 200 * MILLISECOND);
        sum_outside_mpi(COUNT, MPI_SUM);
    }
}

static void short_call(void)
{
    warm_up(MPI_COMM_WORLD);
    sum_outside_mpi(SHORT, MPI_SUM);
}

static void no_thread(void)
{
    call_check((struct arguments){ALLREDUCE, .count = WARMING}, 0, MPI_COMM_WORLD);
    call_check((struct arguments){ALLREDUCE, SHORT, .mode = NONBLOCKING}, 1, MPI_COMM_WORLD);
    call_check((struct arguments){ALLTOALL, SHORT, .mode = PERSISTENT}, 2, MPI_COMM_WORLD);
    usleep(100 * MILLISECOND);
    REQUIRE(find_thread() == 0, "there is a progress thread");
}

/* The program pins its thread after MPI_Init, as OpenMP does. */
static void manners(void)
{
    cpu_set_t of_rank, of_program, of_thread;

    sched_getaffinity(0, sizeof of_rank, &of_rank);
    CPU_ZERO(&of_program);
    CPU_SET(sched_getcpu(), &of_program);
    sched_setaffinity(0, sizeof of_program, &of_program);
    warm_up(MPI_COMM_WORLD);
    sum_outside_mpi(COUNT, MPI_SUM);
    for (int waited = 0; find_thread() == 0 && waited < PATIENCE; waited++) {
        usleep(MILLISECOND);
    }
    const long id = find_thread();
    const uint64_t some = 1 << (SIGINT - 1) | 1 << (SIGALRM - 1) | 1 << (SIGCHLD - 1);

    REQUIRE((status_of(id, "SigBlk:", 16) & (some | 1 << (SIGSEGV - 1))) == some,
            "the thread blocks the wrong signals");
    for (uint64_t before = UINT64_MAX, looks = 0; before != switches_of(id);
         usleep(300 * MILLISECOND)) {
        REQUIRE(++looks < 100, "the idle thread keeps running");
        before = switches_of(id);
    }
    sched_getaffinity((pid_t)id, sizeof of_thread, &of_thread);
    printf("cpus: rank=%d thread=%d\n", CPU_COUNT(&of_rank), CPU_COUNT(&of_thread));
}

/* Rank 0 forks while its call waits for the others. */
static void forking(void)
{
    const int ranks = size_of(MPI_COMM_WORLD);
    const bool forks = rank_in(MPI_COMM_WORLD) == 0;

    warm_up(MPI_COMM_WORLD);
    for (int round = 0; round < 10; round++) {
        usleep(forks ? 0 : 2 * MILLISECOND);

        MPI_Request request = start_sum(COUNT, MPI_SUM, MPI_COMM_WORLD);
        const pid_t child = forks ? fork() : -1;
        int status = 0;

        if (child == 0) {
            exit(EXIT_SUCCESS);
        }
        sleep_until_sum(COUNT, ranks);
        REQUIRE(!forks || (waitpid(child, &status, 0) == child && status == 0), "the child fails");
        wait_for_sum(request, COUNT, ranks);
    }
}

static _Atomic int calls_elsewhere;
static int (*get_context)(void **);
static void *programs_context;

/* NOLINTNEXTLINE(readability-non-const-parameter): as MPI_User_function */
static void add(void *in, void *inout, int *count, __attribute__((unused)) MPI_Datatype *type)
{
    for (int i = 0; i < *count; i++) {
        ((int *)inout)[i] += ((int *)in)[i];
    }
    if (get_context != NULL) {
        void *context = NULL;

        REQUIRE(get_context(&context) == 0 && context == programs_context,
                "the op runs without the program's CUDA context");
    }
    calls_elsewhere += !pthread_equal(pthread_self(), main_thread);
}

static void user_op(void)
{
    MPI_Op op = MPI_OP_NULL;
    int level = 0;

    MPI_Query_thread(&level);
    MPI_Op_create(add, true, &op);
    warm_up(MPI_COMM_WORLD);

    MPI_Request request = start_sum(COUNT, op, MPI_COMM_WORLD);

    (level == MPI_THREAD_MULTIPLE ? sleep_until_sum : sleep_briefly)(COUNT,
                                                                     size_of(MPI_COMM_WORLD));
    wait_for_sum(request, COUNT, size_of(MPI_COMM_WORLD));
    printf("op: calls_elsewhere=%d\n", calls_elsewhere);
    MPI_Op_free(&op);
}

/* A CUDA-aware Open MPI's progress needs the context too, but a user op can show it. */
static void cuda_context(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);

    REQUIRE(driver != NULL, "there is no CUDA driver");

    int (*init)(unsigned) = dlsym(driver, "cuInit");
    int (*retain)(void **, int) = dlsym(driver, "cuDevicePrimaryCtxRetain");
    int (*set_context)(void *) = dlsym(driver, "cuCtxSetCurrent");

    get_context = dlsym(driver, "cuCtxGetCurrent");
    REQUIRE(init(0) == 0 && retain(&programs_context, 0) == 0 && set_context(programs_context) == 0,
            "cannot make a context");
    user_op();
}

static void late_peer(void)
{
    warm_up(MPI_COMM_WORLD);
    usleep(rank_in(MPI_COMM_WORLD) == 1 ? 4000 * MILLISECOND : 0);
    sum_outside_mpi(COUNT, MPI_SUM);
}

static int errors_handled;

/* NOLINTNEXTLINE(readability-non-const-parameter): as MPI_Comm_errhandler_function */
static void count_error(__attribute__((unused)) MPI_Comm *comm, __attribute__((unused)) int *code,
                        ...)
{
    REQUIRE(pthread_equal(pthread_self(), main_thread), "the handler runs in another thread");
    errors_handled++;
}

static void mismatch(void)
{
    MPI_Errhandler handler = MPI_ERRHANDLER_NULL;

    warm_up(MPI_COMM_WORLD);
    MPI_Comm_create_errhandler(count_error, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);

    MPI_Request request = start_sum(COUNT - rank_in(MPI_COMM_WORLD), MPI_SUM, MPI_COMM_WORLD);

    usleep(100 * MILLISECOND);
    REQUIRE(errors_handled == 0, "the handler runs outside MPI");
    /* NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): start_sum() has made it */
    REQUIRE(MPI_Wait(&request, MPI_STATUS_IGNORE) != MPI_SUCCESS && errors_handled == 1,
            "the mismatch goes unnoticed");
}

int main(int argc, char **argv)
{
#define SCENARIO(name) \
    {                  \
#name, name    \
    }
    const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {SCENARIO(every_collective), SCENARIO(brief_absence), SCENARIO(first_call),
                     SCENARIO(changing_habits),  SCENARIO(short_call),    SCENARIO(no_thread),
                     SCENARIO(manners),          SCENARIO(forking),       SCENARIO(user_op),
                     SCENARIO(late_peer),        SCENARIO(mismatch),      SCENARIO(cuda_context)};
    int index = 0;

    main_thread = pthread_self();
    if (argc > 2) {
        MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &(int){0});
    } else {
        MPI_Init(&argc, &argv);
    }
    while (argc > 1 && index < LENGTH(scenarios) && strcmp(argv[1], scenarios[index].name) != 0) {
        index++;
    }
    REQUIRE(argc > 1 && index < LENGTH(scenarios), "usage: in_background SCENARIO [multiple]");
    scenarios[index].run();
    MPI_Finalize();

    /* Linux lists a thread for a moment after it was joined. */
    for (int waited = 0; find_thread() != 0 && waited < 5000; waited++) {
        usleep(MILLISECOND);
    }
    return find_thread() != 0;
}
