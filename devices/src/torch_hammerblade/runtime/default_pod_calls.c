/* The CUDA-lite calls that act on the default pod. */
#include "bsg_manycore_cuda.h"

#define ON_DEFAULT_POD(call, ...) hb_mc_device_pod_##call(device, device->default_pod_id, ##__VA_ARGS__)

int hb_mc_device_program_init(hb_mc_device_t *device, const char *path, const char *allocator, int id) {
    (void)allocator, (void)id;
    return ON_DEFAULT_POD(program_init, path);
}

int hb_mc_device_program_init_binary(hb_mc_device_t *device, const char *name, const unsigned char *elf, size_t size,
                                     const char *allocator, int id) {
    (void)name, (void)allocator, (void)id;
    return ON_DEFAULT_POD(program_init_binary, elf, size);
}

int hb_mc_device_program_finish(hb_mc_device_t *device) { return ON_DEFAULT_POD(program_finish); }

int hb_mc_device_malloc(hb_mc_device_t *device, uint32_t size, hb_mc_eva_t *eva) {
    return ON_DEFAULT_POD(malloc, size, eva);
}

int hb_mc_device_free(hb_mc_device_t *device, hb_mc_eva_t eva) { return ON_DEFAULT_POD(free, eva); }

int hb_mc_device_memcpy(hb_mc_device_t *device, void *to, const void *from, uint32_t size,
                        enum hb_mc_memcpy_kind kind) {
    return ON_DEFAULT_POD(memcpy, to, from, size, kind);
}

int hb_mc_device_memcpy_to_device(hb_mc_device_t *device, hb_mc_eva_t to, const void *from, uint32_t size) {
    return ON_DEFAULT_POD(memcpy_to_device, to, from, size);
}

int hb_mc_device_memcpy_to_host(hb_mc_device_t *device, void *to, hb_mc_eva_t from, uint32_t size) {
    return ON_DEFAULT_POD(memcpy_to_host, to, from, size);
}

int hb_mc_device_memset(hb_mc_device_t *device, const hb_mc_eva_t *eva, uint8_t value, size_t size) {
    return ON_DEFAULT_POD(memset, *eva, value, size);
}

int hb_mc_device_dma_to_device(hb_mc_device_t *device, const hb_mc_dma_htod_t *jobs, size_t count) {
    return ON_DEFAULT_POD(dma_to_device, jobs, count);
}

int hb_mc_device_dma_to_host(hb_mc_device_t *device, const hb_mc_dma_dtoh_t *jobs, size_t count) {
    return ON_DEFAULT_POD(dma_to_host, jobs, count);
}

int hb_mc_device_transfer_data_to_device(hb_mc_device_t *device, const hb_mc_dma_htod_t *jobs, size_t count) {
    return hb_mc_device_dma_to_device(device, jobs, count);
}

int hb_mc_device_transfer_data_to_host(hb_mc_device_t *device, const hb_mc_dma_dtoh_t *jobs, size_t count) {
    return hb_mc_device_dma_to_host(device, jobs, count);
}

int hb_mc_kernel_enqueue(hb_mc_device_t *device, hb_mc_dimension_t grid, hb_mc_dimension_t group, const char *name,
                         uint32_t argc, const uint32_t *argv) {
    return ON_DEFAULT_POD(kernel_enqueue, grid, group, name, argc, argv);
}

int hb_mc_device_tile_groups_execute(hb_mc_device_t *device) { return ON_DEFAULT_POD(kernels_execute); }
