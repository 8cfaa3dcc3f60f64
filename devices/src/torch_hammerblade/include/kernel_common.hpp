// All that a C++ kernel needs, under the names of the PyTorch 1.4 port. bsg_tiles_X and bsg_tiles_Y come predefined.
#pragma once
#include <bsg_manycore.h>
#include <math.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <hb_tiled_for.hpp>

#define BSG_TILE_GROUP_X_DIM bsg_tiles_X
#define BSG_TILE_GROUP_Y_DIM bsg_tiles_Y

struct hb_group_barrier {
    void sync() const { bsg_barrier_hw_tile_group_sync(); }
};
inline constexpr hb_group_barrier g_barrier;

// These spoke to the old port's simulators and compilers. Here every kernel is found by name, and counted whole.
#define HB_EMUL_REG_KERNEL(...)
#define bsg_cuda_print_stat_kernel_start()
#define bsg_cuda_print_stat_kernel_end()
#define bsg_cuda_print_stat_start(tag)
#define bsg_cuda_print_stat_end(tag)
#define bsg_saif_start()
#define bsg_saif_end()
#define bsg_attr_remote
#define __remote
#define bsg_attr_noalias __restrict
#define HB_PRAGMA(text) _Pragma(#text)
#define bsg_unroll(count) HB_PRAGMA(unroll count)
