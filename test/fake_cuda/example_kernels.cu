/* SPDX-License-Identifier: BSD-3-Clause
 *
 * The examples' kernels for the CPU, each with a description of its parameters for module.c.
 */
#include <type_traits>
#include <utility>

#include "examples/jacobi_kernels.cu"
#include "examples/train_kernels.cu"

namespace
{
template <class Type> Type value_of(const uint64_t &slot)
{
    static_assert(sizeof(Type) <= sizeof slot, "a parameter must fit a slot");
    Type value;
    memcpy(&value, &slot, sizeof value);
    return value;
}

template <class... Types, size_t... places>
void unpack(void (*kernel)(Types...), const uint64_t *slots, std::index_sequence<places...>)
{
    kernel(value_of<Types>(slots[places])...);
}

template <auto kernel, class... Types> void call(const void *slots)
{
    unpack(kernel, (const uint64_t *)slots, std::index_sequence_for<Types...>());
}

template <auto kernel, class... Types> constexpr fake_signature_t describe(void (*)(Types...))
{
    return {call<kernel, Types...>,
            sizeof...(Types),
            {{sizeof(Types), std::is_pointer_v<Types>,
              !std::is_const_v<std::remove_pointer_t<Types>>}...}};
}
} // namespace

#define DESCRIBE(kernel) \
    extern "C" __global__ const fake_signature_t kernel##_signature = describe<kernel>(kernel);

DESCRIBE(add_up)
DESCRIBE(backward)
DESCRIBE(relax)
DESCRIBE(update)
