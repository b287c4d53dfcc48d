/* SPDX-License-Identifier: BSD-3-Clause
 *
 * The kinds of memory: what the CPU may touch, what a pointer reports, and what freeing does.
 */
#include "scenario.h"

typedef struct {
    unsigned type, managed;
    int device;
    CUcontext context;
    unsigned long long id;
} facts_t;

static facts_t facts_of(CUdeviceptr address)
{
    CUpointer_attribute names[] = {
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE,    CU_POINTER_ATTRIBUTE_IS_MANAGED,
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_CONTEXT,
        CU_POINTER_ATTRIBUTE_BUFFER_ID,
    };
    facts_t facts = {0};
    void *values[] = {&facts.type, &facts.managed, &facts.device, &facts.context, &facts.id};
    assert_ok(cuPointerGetAttributes(5, names, values, address));
    return facts;
}

static void host_read_of_device_memory_crashes(void)
{
    assert_int_equal(*(volatile unsigned char *)filled_buffer(1), 1);
}

static void addresses_come_back_poisoned_with_a_new_id(void)
{
    CUdeviceptr address = filled_buffer(1);
    unsigned long long id = facts_of(address).id;
    assert_ok(cuMemFree(address));
    assert_int_equal(facts_of(address).type, 0);
    assert_int_equal(new_buffer(), address);
    assert_int_not_equal(facts_of(address).id, id);
    assert_int_equal(byte_at(address + BYTES - 1), POISON);
}

static void pointers_report_their_kind(void)
{
    CUcontext context = use_primary(1);
    facts_t facts = facts_of(new_buffer() + BYTES - 1);
    assert_true(facts.type == CU_MEMORYTYPE_DEVICE && !facts.managed && facts.device == 1);
    assert_ptr_equal(facts.context, context);
    assert_int_equal(facts_of((uintptr_t)new_pinned()).type, CU_MEMORYTYPE_HOST);

    facts = facts_of((uintptr_t)&facts);
    assert_true(facts.type == 0 && facts.id == 0 && facts.context == NULL);

    CUdeviceptr managed;
    assert_ok(cuMemAllocManaged(&managed, BYTES, CU_MEM_ATTACH_GLOBAL));
    facts = facts_of(managed);
    assert_true(facts.type == CU_MEMORYTYPE_DEVICE && facts.managed);
    assert_int_equal(*(unsigned char *)managed, POISON);
}

static void copies_stay_in_their_allocation(void)
{
    unsigned char *host = new_pinned();
    assert_int_equal(cuMemcpyDtoH(host, new_buffer() + 1, BYTES), CUDA_ERROR_INVALID_VALUE);
    assert_int_equal(cuMemcpyDtoH(host + 1, new_buffer(), BYTES), CUDA_ERROR_INVALID_VALUE);
    assert_int_equal(cuMemcpyHtoD(new_buffer(), (void *)new_buffer(), 1), CUDA_ERROR_INVALID_VALUE);
}

static void overlapping_copy_aborts(void)
{
    CUdeviceptr address = new_buffer();
    cuMemcpyDtoD(address + 1, address, 2);
}

static void use_after_free_aborts(void)
{
    CUdeviceptr address = new_buffer();
    assert_ok(cuMemFree(address));
    byte_at(address);
}

static void strided_copies_skip_the_gaps(void)
{
    char text[] = "a-b-c-";
    CUdeviceptr address = filled_buffer('.');
    CUDA_MEMCPY2D shape = {
        .srcMemoryType = CU_MEMORYTYPE_UNIFIED,
        .srcDevice = (uintptr_t)text,
        .srcPitch = 2,
        .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
        .dstDevice = address,
        .dstPitch = 3,
        .WidthInBytes = 1,
        .Height = 3,
    };
    assert_ok(cuMemcpy2DAsync(&shape, NULL));
    assert_ok(cuMemcpyDtoH(text, address, sizeof text));
    assert_memory_equal(text, "a..b..c", sizeof text);
    shape.WidthInBytes = 3;
    assert_int_equal(cuMemcpy2DAsync(&shape, NULL), CUDA_ERROR_INVALID_VALUE);
}

static void strict_pitch_fails_only_within_the_device(void)
{
    CUDA_MEMCPY2D shape = {
        .srcMemoryType = CU_MEMORYTYPE_UNIFIED,
        .srcDevice = new_buffer(),
        .srcPitch = 2,
        .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
        .dstDevice = new_buffer(),
        .dstPitch = 3,
        .WidthInBytes = 1,
        .Height = 3,
    };
    assert_int_equal(cuMemcpy2DAsync(&shape, NULL), CUDA_ERROR_INVALID_VALUE);
    shape.dstDevice = (uintptr_t)new_pinned();
    assert_ok(cuMemcpy2DAsync(&shape, NULL));
}

static void reset_takes_all_but_pool_memory(void)
{
    static char host[BYTES];
    CUdeviceptr plain = new_buffer();
    CUdeviceptr pooled;
    assert_ok(cuMemAllocAsync(&pooled, BYTES, NULL));
    assert_null(facts_of(pooled).context);
    assert_ok(cuMemHostRegister(host, BYTES, CU_MEMHOSTREGISTER_PORTABLE));
    assert_int_equal(cuMemHostRegister(host + 1, 1, 0), CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);

    assert_ok(cuDevicePrimaryCtxReset(0));
    use_primary(0);
    assert_int_equal(facts_of(plain).id, 0);
    assert_int_equal(facts_of(pooled).type, CU_MEMORYTYPE_DEVICE);
    assert_int_equal(cuMemHostUnregister(host), CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
}

static void pool_memory_is_freed_in_its_own_stream(void)
{
    CUdeviceptr address;
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    assert_ok(cuMemAllocAsync(&address, BYTES, stream));
    assert_ok(cuMemsetD8(address, 1, BYTES));
    assert_ok(cuMemFreeAsync(address, stream));
    assert_ok(cuStreamSynchronize(stream));
    cuStreamSynchronize(NULL);
}

static void vmm_memory_spans_mappings(void)
{
    CUmemLocation device = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = device};
    CUmemAccessDesc right = {device, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    size_t piece, before, after, total;
    CUdeviceptr base;
    assert_ok(cuMemGetInfo(&before, &total));
    assert_ok(cuMemGetAllocationGranularity(&piece, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    assert_ok(cuMemAddressReserve(&base, 2 * piece, 0, 0, 0));
    for (size_t i = 0; i < 2; i++) {
        CUmemGenericAllocationHandle handle;
        assert_ok(cuMemCreate(&handle, piece, &properties, 0));
        assert_ok(cuMemMap(base + i * piece, piece, 0, handle, 0));
        assert_ok(cuMemRelease(handle));
    }
    CUdeviceptr seam = base + piece;
    assert_null(facts_of(base).context);
    assert_int_not_equal(facts_of(base).id, facts_of(seam).id);
    CUdeviceptr start;
    size_t length;
    assert_ok(cuPointerGetAttribute(&start, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, seam));
    assert_ok(cuPointerGetAttribute(&length, CU_POINTER_ATTRIBUTE_RANGE_SIZE, seam));
    assert_true(start == base && length == 2 * piece);
    assert_ok(cuMemGetAddressRange(&start, &length, seam));
    assert_true(start == seam && length == piece);

    assert_ok(cuMemSetAccess(base, piece, &right, 1));
    assert_int_equal(cuMemcpyHtoD(seam - 1, "ab", 2), CUDA_ERROR_INVALID_VALUE);
    assert_ok(cuMemSetAccess(base, 2 * piece, &right, 1));
    assert_ok(cuMemcpyHtoD(seam - 1, "ab", 2));
    assert_int_equal(byte_at(seam), 'b');
    assert_int_equal(byte_at(seam + 1), POISON);

    assert_int_equal(cuMemAddressFree(base, 2 * piece), CUDA_ERROR_INVALID_VALUE);
    assert_ok(cuMemUnmap(base, 2 * piece));
    assert_ok(cuMemAddressFree(base, 2 * piece));
    assert_ok(cuMemGetInfo(&after, &total));
    assert_int_equal(after, before);
}

const scenario_t memory_scenarios[] = {
    {SCENARIO(host_read_of_device_memory_crashes), .signal = SIGSEGV},
    {SCENARIO(addresses_come_back_poisoned_with_a_new_id)},
    {SCENARIO(pointers_report_their_kind)},
    {SCENARIO(copies_stay_in_their_allocation)},
    {SCENARIO(overlapping_copy_aborts), ABORTS("overlap")},
    {SCENARIO(use_after_free_aborts), ABORTS("was freed")},
    {SCENARIO(strided_copies_skip_the_gaps)},
    {SCENARIO(strict_pitch_fails_only_within_the_device), .setting = "FAKE_CUDA_STRICT_PITCH=1"},
    {SCENARIO(reset_takes_all_but_pool_memory)},
    {SCENARIO(pool_memory_is_freed_in_its_own_stream), ABORTS("queued work still needed it")},
    {SCENARIO(vmm_memory_spans_mappings)},
    {0},
};
