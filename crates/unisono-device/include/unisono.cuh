// Unisono's primitives for your own kernels, under nvcc or NVRTC, with C++17 and sm_70 or later.
//
// RegisteredMemory, Semaphores, Proxy and SwitchChannel are made on the host, whose handles are
// passed to kernels as parameters of those types. Memory and port channels are made from them in
// the kernel. Offsets and sizes are in bytes.
//
// What returns bool gives false once the communicator has failed: a wait has passed the timeout, a
// rank is gone or has aborted, or an argument was wrong. The host has the reason by then.
//
// Only what unisono::primitives makes public is promised to stay.

#ifndef UNISONO_CUH_
#define UNISONO_CUH_

// These are used inside, and NVRTC cannot set a macro aside.
#if defined(INLINE) || defined(KERNEL) || defined(ARGUMENT)
#error "include unisono.cuh before whatever defines INLINE, KERNEL or ARGUMENT"
#endif

#include "unisono_device/platform.cuh"
#include "unisono_device/packets.cuh"
#include "unisono_device/port_queue.cuh"
#include "unisono_device/switch_sum.cuh"
#include "unisono_device/handle.cuh"
#include "unisono_device/threads.cuh"
#include "unisono_device/memory.cuh"
#include "unisono_device/semaphores.cuh"
#include "unisono_device/memory_channel.cuh"
#include "unisono_device/port_channel.cuh"
#include "unisono_device/switch_channel.cuh"

#undef INLINE
#undef KERNEL
#undef ARGUMENT
#undef WRITES_TO_ALL_AT_ONCE
#undef TELL_BEFORE_WAITING

#endif
