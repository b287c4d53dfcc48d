/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef XHD_COMMON_INLINE_H
#define XHD_COMMON_INLINE_H

/* For a function that has several callers, each of which needs it compiled for its own constants
 * or cannot afford a call. */
#define XHD_INLINE static inline __attribute__((always_inline))

#endif
