// Enough of libcuda to list one GPU and fail. The macros VERSION, CAPABILITY, START and STATUS say which, and how.
#include <stddef.h>
#include <string.h>

int cuDriverGetVersion(int *version) { *version = VERSION; return 0; }
int cuInit(unsigned flags) { return START; }
int cuGetErrorName(int status, const char **text) { *text = NULL; return 1; }
int cuGetErrorString(int status, const char **text) { *text = NULL; return 1; }
int cuDeviceGetCount(int *count) { *count = 1; return 0; }
int cuDeviceGet(int *device, int ordinal) { return 0; }
int cuDeviceGetName(char *name, int length, int device) { strcpy(name, "Stand-in"); return 0; }
int cuDeviceGetUuid_v2(void *uuid, int device) { return 0; }
int cuDeviceTotalMem_v2(size_t *bytes, int device) { *bytes = 1 << 30; return 0; }
int cuDevicePrimaryCtxRetain(void **context, int device) { *context = (void *)8; return 0; }
int cuCtxGetCurrent(void **context) { *context = (void *)8; return 0; }
int cuCtxSetCurrent(void *context) { return 0; }
int cuCtxSynchronize(void) { return STATUS; }
int cuCtxSynchronize_v2(void *context) { return 201; }
int cuDeviceTotalMem(unsigned *bytes, int device) { return 201; }

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    *value = attribute == 75 ? CAPABILITY / 10 : attribute == 76 ? CAPABILITY % 10 : 1024;
    return 0;
}

// The linker finds all PTX too new.
int cuLinkCreate_v2(unsigned count, void *keys, void *values, void **state) { return 0; }
int cuLinkAddData_v2(void) { return 222; }
int cuLinkDestroy(void *state) { return 0; }
