/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Device kernels: one for each vector row of the table, one that copies and one that packs. A
 * thread takes a 16-byte packet from every source before it uses any, so that its loads from all
 * peers are in flight together.
 */
#include <string.h>

#include "mca/coll/xhd/reduce/device_args.h"
#include "mca/coll/xhd/reduce/table.h"

/* Ragged packets are the vector's last one and those of a misaligned buffer. Their code is shared
 * by all kernels, to keep the image small, and shifts bytes so that the packet stays in registers.
 */
static __device__ __noinline__ uint4 load_ragged(const char *from, unsigned bytes)
{
    if (bytes == XHD_KERNEL_PACKET && (uintptr_t)from % sizeof(uint32_t) == 0) {
        const uint32_t *words = (const uint32_t *)from;
        return make_uint4(words[0], words[1], words[2], words[3]);
    }
    uint64_t low = 0, high = 0;
#pragma unroll 1
    for (unsigned i = bytes; i > 0; i--) {
        high = high << 8 | low >> 56;
        low = low << 8 | (unsigned char)from[i - 1];
    }
    return make_uint4((uint32_t)low, (uint32_t)(low >> 32), (uint32_t)high, (uint32_t)(high >> 32));
}

static __device__ __noinline__ void store_ragged(char *to, uint4 packet, unsigned bytes)
{
    if (bytes == XHD_KERNEL_PACKET && (uintptr_t)to % sizeof(uint32_t) == 0) {
        uint32_t *words = (uint32_t *)to;
        words[0] = packet.x, words[1] = packet.y, words[2] = packet.z, words[3] = packet.w;
        return;
    }
    uint64_t low = (uint64_t)packet.y << 32 | packet.x, high = (uint64_t)packet.w << 32 | packet.z;
#pragma unroll 1
    for (unsigned i = 0; i < bytes; i++) {
        to[i] = (char)low;
        low = low >> 8 | high << 56;
        high >>= 8;
    }
}

static __device__ __forceinline__ bool is_whole(const void *vector, unsigned bytes)
{
    return bytes == XHD_KERNEL_PACKET && (uintptr_t)vector % XHD_KERNEL_PACKET == 0;
}

static __device__ __forceinline__ uint4 load(const void *vector, uint64_t offset, unsigned bytes)
{
    const char *from = (const char *)vector + offset;
    return is_whole(vector, bytes) ? *(const uint4 *)from : load_ragged(from, bytes);
}

static __device__ __forceinline__ void store(void *vector, uint64_t offset, uint4 packet,
                                             unsigned bytes)
{
    char *to = (char *)vector + offset;
    if (is_whole(vector, bytes)) {
        *(uint4 *)to = packet;
    } else {
        store_ragged(to, packet, bytes);
    }
}

static __device__ __forceinline__ unsigned packet_bytes(uint64_t bytes, uint64_t offset)
{
    const uint64_t rest = bytes > offset ? bytes - offset : 0;

    return rest < XHD_KERNEL_PACKET ? (unsigned)rest : XHD_KERNEL_PACKET;
}

template <uint4 combine(uint4, uint4)>
static __device__ __forceinline__ void reduce(const xhd_kernel_args_t &args)
{
    const uint64_t first = ((uint64_t)blockIdx.x * blockDim.x + threadIdx.x) * XHD_KERNEL_PACKET;
    const uint64_t stride = (uint64_t)gridDim.x * blockDim.x * XHD_KERNEL_PACKET;

    for (uint64_t offset = first; offset < args.bytes; offset += stride) {
        const unsigned bytes = packet_bytes(args.bytes, offset);
        uint4 packet[XHD_KERNEL_SOURCES] = {};

#pragma unroll
        for (unsigned i = 0; i < XHD_KERNEL_SOURCES; i++) {
            if (i < args.sources) {
                packet[i] = load(args.source[i], offset, bytes);
            }
        }
#pragma unroll
        for (unsigned span = 1; span < XHD_KERNEL_SOURCES; span *= 2) {
#pragma unroll
            for (unsigned i = 0; i < XHD_KERNEL_SOURCES; i += 2 * span) {
                if (i + span < args.sources) {
                    packet[i] = combine(packet[i], packet[i + span]);
                }
            }
        }
#pragma unroll 1
        for (unsigned i = 0; i < XHD_KERNEL_SOURCES && args.target[i] != NULL; i++) {
            store(args.target[i], offset, packet[0], bytes);
        }
    }
}

/* Four blocks on a multiprocessor leave a thread 64 registers. Unless told, ptxas may spill to fit
 * five. */
#define DEFINE_KERNEL(op, type, rule)                                            \
    static __device__ __forceinline__ uint4 op##_##type(uint4 left, uint4 right) \
    {                                                                            \
        const unsigned count = XHD_KERNEL_PACKET / sizeof(xhd_##type);           \
        xhd_##type a[count], b[count];                                           \
        memcpy(a, &left, sizeof a);                                              \
        memcpy(b, &right, sizeof b);                                             \
        for (unsigned i = 0; i < count; i++) {                                   \
            rule(a[i], b[i]);                                                    \
        }                                                                        \
        memcpy(&left, a, sizeof a);                                              \
        return left;                                                             \
    }                                                                            \
    extern "C" __global__ void __launch_bounds__(XHD_KERNEL_THREADS, 4)          \
        xhd_##op##_##type(const xhd_kernel_args_t args)                          \
    {                                                                            \
        reduce<op##_##type>(args);                                               \
    }

XHD_VECTOR_ROWS(DEFINE_KERNEL)

extern "C" __global__ void __launch_bounds__(XHD_KERNEL_THREADS)
    xhd_copy(const xhd_copy_args_t args)
{
    const uint64_t first = ((uint64_t)blockIdx.x * blockDim.x + threadIdx.x) * XHD_KERNEL_PACKET;
    const uint64_t stride = (uint64_t)gridDim.x * blockDim.x * XHD_KERNEL_PACKET;

    for (uint64_t offset = first; offset < args.longest; offset += stride) {
        uint4 packet[XHD_KERNEL_SOURCES] = {};

#pragma unroll
        for (unsigned i = 0; i < XHD_KERNEL_SOURCES; i++) {
            if (offset < args.bytes[i]) {
                packet[i] = load(args.source[i], offset, packet_bytes(args.bytes[i], offset));
            }
        }
#pragma unroll
        for (unsigned i = 0; i < XHD_KERNEL_SOURCES; i++) {
            if (offset < args.bytes[i]) {
                store(args.target[i], offset, packet[i], packet_bytes(args.bytes[i], offset));
            }
        }
    }
}

template <typename unit_t>
static __device__ __forceinline__ void pack_units(const xhd_kernel_rows_t &rows, char *packed,
                                                  bool unpacks, unsigned first, unsigned stride)
{
    const unsigned per_run = rows.bytes / sizeof(unit_t);

    for (unsigned i = first; i < per_run * rows.count; i += stride) {
        const unsigned run = i / per_run, within = i % per_run;
        unit_t *spread = (unit_t *)(rows.start + run * rows.pitch) + within;
        unit_t *dense = (unit_t *)(packed + run * rows.packed_pitch) + within;

        *(unpacks ? spread : dense) = *(unpacks ? dense : spread);
    }
}

extern "C" __global__ void __launch_bounds__(XHD_KERNEL_THREADS)
    xhd_pack(const xhd_pack_args_t args)
{
    const unsigned stride = args.blocks_per_entry * blockDim.x;

    for (unsigned job = blockIdx.x; job < args.count * args.blocks_per_entry; job += gridDim.x) {
        const xhd_kernel_rows_t rows = args.rows[job / args.blocks_per_entry];
        const unsigned first = job % args.blocks_per_entry * blockDim.x + threadIdx.x;
        char *packed = args.packed + rows.packed;
        const uintptr_t all =
            (uintptr_t)rows.start | (uintptr_t)packed | rows.pitch | rows.packed_pitch | rows.bytes;

        if (all % sizeof(uint4) == 0) {
            pack_units<uint4>(rows, packed, args.unpacks, first, stride);
        } else if (all % sizeof(uint32_t) == 0) {
            pack_units<uint32_t>(rows, packed, args.unpacks, first, stride);
        } else {
            pack_units<char>(rows, packed, args.unpacks, first, stride);
        }
    }
}
