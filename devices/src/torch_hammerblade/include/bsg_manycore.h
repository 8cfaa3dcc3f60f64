/* What a tile knows and can do, for C and C++, under the names that HammerBlade kernels use. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The tile's place in its group, the group's in the mesh and in the grid, and their sizes. */
extern int __bsg_x, __bsg_y, __bsg_id, __bsg_grp_org_x, __bsg_grp_org_y;
extern int __bsg_tile_group_id_x, __bsg_tile_group_id_y, __bsg_tile_group_id;
extern int __bsg_grid_dim_x, __bsg_grid_dim_y, __bsg_tile_group_dim_x, __bsg_tile_group_dim_y;
#define bsg_x __bsg_x
#define bsg_y __bsg_y
#define bsg_id __bsg_id

/* Strides count elements. */
typedef struct { uint32_t N, dims, strides, sizes, data; } hb_tensor_t;
typedef struct { uint32_t N, data; } hb_vector_t;

/* Where a variable of this tile's scratchpad lies in another tile of the group, or of the mesh. */
#define bsg_tile_group_remote_pointer(x, y, local) ((void *)(1u << 29 | (y) << 24 | (x) << 18 | (uintptr_t)(local)))
#define bsg_global_pointer(x, y, local) ((void *)(1u << 30 | (y) << 23 | (x) << 16 | (uintptr_t)(local)))
#define bsg_remote_ptr(x, y, local) ((volatile int *)bsg_tile_group_remote_pointer(x, y, local))
#define bsg_remote_store(x, y, local, value) (*bsg_remote_ptr(x, y, local) = (int)(value))
#define bsg_remote_load(x, y, local, value) ((value) = *bsg_remote_ptr(x, y, local))

static inline void bsg_fence(void) { __asm__ volatile("fence" ::: "memory"); }
static inline void bsg_barsend(void) { __asm__ volatile(".word 0x1000000f" ::: "memory"); }
static inline void bsg_barrecv(void) { __asm__ volatile(".word 0x2000000f" ::: "memory"); }
static inline void bsg_barrier_hw_tile_group_sync(void) { bsg_fence(), bsg_barsend(), bsg_barrecv(); }

#define HB_ATOMIC(name, mnemonic)                                                                                   \
    static inline int name(volatile int *word, int operand) {                                                       \
        int before;                                                                                                 \
        __asm__ volatile(mnemonic " %0, %2, (%1)" : "=r"(before) : "r"(word), "r"(operand) : "memory");             \
        return before;                                                                                              \
    }
HB_ATOMIC(bsg_amoswap, "amoswap.w") HB_ATOMIC(bsg_amoswap_aq, "amoswap.w.aq") HB_ATOMIC(bsg_amoswap_rl, "amoswap.w.rl")
HB_ATOMIC(bsg_amoor, "amoor.w") HB_ATOMIC(bsg_amoadd, "amoadd.w")

/* bsg_lr reserves a word of the tile's own scratchpad. bsg_lr_aq sleeps until another tile has written it. */
#define HB_RESERVING_LOAD(name, mnemonic)                                                                           \
    static inline int name(volatile int *word) {                                                                    \
        int value;                                                                                                  \
        __asm__ volatile(mnemonic " %0, (%1)" : "=r"(value) : "r"(word) : "memory");                                \
        return value;                                                                                               \
    }
HB_RESERVING_LOAD(bsg_lr, "lr.w") HB_RESERVING_LOAD(bsg_lr_aq, "lr.w.aq")

static inline int bsg_wait_local_int(volatile int *word, int wanted) {
    while (bsg_lr(word) != wanted) bsg_lr_aq(word);
    return wanted;
}

/* The host listens at tile (127, 127). */
static inline void bsg_putchar(char letter) { *(volatile char *)bsg_global_pointer(127, 127, 0xeadc) = letter; }
__attribute__((noreturn)) static inline void bsg_fail(void) {
    for (;;) *(volatile int *)bsg_global_pointer(127, 127, 0xead8) = 0;
}
int bsg_printf(const char *format, ...);

#ifdef __cplusplus
}
#endif
