/* SPDX-License-Identifier: BSD-3-Clause
 *
 * A kernel that, unlike the product's, loads 16 bytes without looking at the address first.
 */
extern "C" __global__ void load_packet(const void *from, void *to)
{
    *(uint4 *)to = *(const uint4 *)from;
}
