/* SPDX-License-Identifier: BSD-3-Clause
 *
 * The GPU's half of GPUDirect. The scenarios play the NIC, by using the pinned memory themselves.
 */
#include "scenario.h"

#include <unistd.h>

#include "../nic.h"

static CUresult export_dma_buf(int *fd, CUdeviceptr address, size_t bytes)
{
    return cuMemGetHandleForAddressRange(fd, address, bytes, CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD,
                                         0);
}

static CUresult flush(void)
{
    return cuFlushGPUDirectRDMAWrites(CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TARGET_CURRENT_CTX,
                                      CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_OWNER);
}

static unsigned char *pin(CUdeviceptr address)
{
    void *memory = NULL;
    assert_non_null(fake_nic_pin(-1, address, BYTES, &memory));
    return memory;
}

static void dma_bufs_are_whole_pages_of_a_live_allocation(void)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    CUdeviceptr address = filled_buffer(1);
    int fd = -1;
    assert_int_equal(export_dma_buf(&fd, address, page - 1), CUDA_ERROR_INVALID_VALUE);
    assert_int_equal(export_dma_buf(&fd, address + 8, page), CUDA_ERROR_INVALID_VALUE);
    assert_int_equal(export_dma_buf(&fd, address, 2 * page), CUDA_ERROR_INVALID_VALUE);
    assert_ok(export_dma_buf(&fd, address, page));

    void *memory = NULL;
    assert_null(fake_nic_pin(fd, 1, page, &memory));
    assert_non_null(fake_nic_pin(fd, 8, 1, &memory));
    *(unsigned char *)memory = 2;
    assert_int_equal(byte_at(address + 8), 2);

    assert_ok(cuMemFree(address));
    assert_int_equal(new_buffer(), address);
    assert_null(fake_nic_pin(fd, 0, page, &memory));
}

static void managed_and_pool_memory_cannot_be_pinned(void)
{
    CUdeviceptr managed = 0;
    CUdeviceptr pool = 0;
    void *memory = NULL;
    assert_ok(cuMemAllocManaged(&managed, BYTES, CU_MEM_ATTACH_GLOBAL));
    assert_ok(cuMemAllocAsync(&pool, BYTES, NULL));
    assert_null(fake_nic_pin(-1, managed, BYTES, &memory));
    assert_null(fake_nic_pin(-1, pool, BYTES, &memory));
}

static void written_bytes_are_hidden_until_a_flush(void)
{
    CUdeviceptr address = new_buffer();
    unsigned char *nic = pin(address);
    assert_ok(cuMemsetD8(address, 1, BYTES));
    assert_ok(cuCtxSynchronize());
    fake_nic_publish();
    assert_int_equal(nic[BYTES - 1], 1);

    nic[0] = POISON;
    assert_int_equal(byte_at(address), 1);
    assert_ok(flush());
    assert_int_equal(byte_at(address), POISON);
    assert_int_equal(byte_at(address + 1), 1);
}

static void an_older_gpu_has_no_flush_in_its_driver(void)
{
    CUdeviceptr address = filled_buffer(1);
    *pin(address) = 2;
    assert_int_equal(flush(), CUDA_ERROR_NOT_SUPPORTED);
    assert_int_equal(byte_at(address), 1);
    fake_nic_flush();
    assert_int_equal(byte_at(address), 2);
}

static void a_broken_path_pins_other_memory(void)
{
    CUdeviceptr address = filled_buffer(1);
    unsigned char *nic = pin(address);
    assert_int_not_equal(*nic, 1);
    *nic = 2;
    assert_ok(flush());
    assert_int_equal(byte_at(address), 1);
}

const scenario_t gpudirect_scenarios[] = {
    {SCENARIO(dma_bufs_are_whole_pages_of_a_live_allocation)},
    {SCENARIO(managed_and_pool_memory_cannot_be_pinned)},
    {SCENARIO(written_bytes_are_hidden_until_a_flush), .setting = "FAKE_CUDA_FLUSH=driver"},
    {SCENARIO(an_older_gpu_has_no_flush_in_its_driver), .setting = "FAKE_CUDA_FLUSH=read"},
    {SCENARIO(a_broken_path_pins_other_memory), .setting = "FAKE_CUDA_CORRUPT=rdma"},
    {0},
};
