/* Preloaded, this stands between the OpenCL driver and both pyopencl and CLBlast.
 * It gives a Fermi card's versions, refuses the calls that came after 1.1, and logs to the folder in SPY. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REAL(name) ((__typeof__(&name))dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), #name))
#define LOG(name, ...) do { FILE *file = append(name); fprintf(file, __VA_ARGS__); fclose(file); } while (0)
enum { ALLOCATION_FAILURE = -4, INVALID_OPERATION = -59, PLATFORM_VERSION = 0x901, DEVICE_VERSION = 0x102f };
enum { KERNEL_NAME = 0x1190, KERNEL_LOCAL_BYTES = 0x11b2 };

static FILE *append(const char *name) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("SPY"), name);
    return fopen(path, "a");
}

static int answer(const char *text, size_t room, void *value, size_t *size) {
    if (value) snprintf(value, room, "%s", text);
    if (size) *size = strlen(text) + 1;
    return 0;
}

int clGetPlatformInfo(void *platform, unsigned what, size_t room, void *value, size_t *size) {
    if (what == PLATFORM_VERSION) return answer("OpenCL 1.2 spy", room, value, size);
    return REAL(clGetPlatformInfo)(platform, what, room, value, size);
}

int clGetDeviceInfo(void *device, unsigned what, size_t room, void *value, size_t *size) {
    if (what == DEVICE_VERSION) return answer("OpenCL 1.1 spy", room, value, size);
    return REAL(clGetDeviceInfo)(device, what, room, value, size);
}

void *clCreateBuffer(void *context, unsigned long flags, size_t size, void *host, int *status) {
    LOG("log", "buffer %zu\n", size);
    return REAL(clCreateBuffer)(context, flags, size, host, status);
}

void *clCreateProgramWithSource(void *context, unsigned count, const char **texts, const size_t *sizes, int *status) {
    static int programs;
    char name[32];
    snprintf(name, sizeof name, "%d.cl", programs++);
    for (unsigned i = 0; i < count; i++) LOG(name, "%.*s", (int)(sizes ? sizes[i] : strlen(texts[i])), texts[i]);
    return REAL(clCreateProgramWithSource)(context, count, texts, sizes, status);
}

int clGetKernelInfo(void *kernel, unsigned what, size_t room, void *value, size_t *size);
int clGetKernelWorkGroupInfo(void *kernel, void *device, unsigned what, size_t room, void *value, size_t *size);

int clEnqueueNDRangeKernel(void *queue, void *kernel, unsigned rank, const size_t *offset, const size_t *items,
                           const size_t *group, unsigned waits, const void *events, void *event) {
    if (getenv("SPY_IS_FULL")) return ALLOCATION_FAILURE;
    char name[128];
    size_t local_bytes, most_groups = 0, group_items = 1;
    REAL(clGetKernelInfo)(kernel, KERNEL_NAME, sizeof name, name, NULL);
    REAL(clGetKernelWorkGroupInfo)(kernel, NULL, KERNEL_LOCAL_BYTES, sizeof local_bytes, &local_bytes, NULL);
    for (unsigned d = 0; d < rank; d++) {
        group_items *= group[d];
        if (items[d] / group[d] > most_groups) most_groups = items[d] / group[d];
    }
    LOG("log", "launch %s %zu %zu %zu\n", name, most_groups, group_items, local_bytes);
    return REAL(clEnqueueNDRangeKernel)(queue, kernel, rank, offset, items, group, waits, events, event);
}

#define NEWER(name) int name(void) { LOG("log", "newer %s\n", #name); return INVALID_OPERATION; }
NEWER(clCompileProgram) NEWER(clCreateImage) NEWER(clCreateProgramWithBuiltInKernels) NEWER(clCreateSubDevices)
NEWER(clEnqueueBarrierWithWaitList) NEWER(clEnqueueFillBuffer) NEWER(clEnqueueFillImage) NEWER(clGetKernelArgInfo)
NEWER(clEnqueueMarkerWithWaitList) NEWER(clEnqueueMigrateMemObjects) NEWER(clLinkProgram) NEWER(clReleaseDevice)
NEWER(clRetainDevice) NEWER(clUnloadPlatformCompiler) NEWER(clCreateCommandQueueWithProperties) NEWER(clCloneKernel)
NEWER(clCreateBufferWithProperties) NEWER(clCreateProgramWithIL) NEWER(clSetKernelArgSVMPointer) NEWER(clSVMAlloc)
