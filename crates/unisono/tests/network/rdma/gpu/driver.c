// What a proxy needs of the driver and NVRTC, beyond what an island's device does.
//
// A kernel's image is the text of its constants. Only the mover can be launched.

#include "stand_in.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

enum { MAJOR = 75, DMA_BUF_SUPPORTED = 124, NOT_READY = 600 };

Stream* standin_stream_create(void);
void standin_stream_destroy(Stream* stream);

// A lookup in this library finds its own functions first, and then those of the two.
void* dlopen(const char* file, int flags) {
  void* (*real)(const char*, int) = dlsym(RTLD_NEXT, "dlopen");
  Dl_info own;
  dladdr(run_mover, &own);
  bool is_replaced = file && !(strcmp(file, "libcuda.so.1") && strcmp(file, "libibverbs.so.1"));
  return real(is_replaced ? own.dli_fname : file, flags);
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  *value = attribute == MAJOR ? 9 : attribute == DMA_BUF_SUPPORTED;
  return 0;
}

int cuMemGetHandleForAddressRange(int* file, void* address, size_t bytes, int kind, uint64_t flags) {
  bool is_in_pages = ((uintptr_t)address | bytes) % getpagesize() == 0;
  if (kind != 1 || flags || !is_in_pages || !standin_resolve(ON_DEVICE, address, bytes))
    return INVALID;
  *file = memfd_create("dma-buf", MFD_CLOEXEC);
  return write(*file, &(Export){address, bytes}, sizeof(Export)) < 0 ? INVALID : 0;
}

int cuMemHostRegister_v2(void* start, size_t bytes, unsigned flags) { return 0; }

int cuMemHostUnregister(void* start) { return 0; }

int cuMemcpyHtoDAsync_v2(void* to, const void* from, size_t bytes, Stream* stream) {
  return standin_copy(stream, to, true, from, false, bytes);
}

int cuMemcpyDtoHAsync_v2(void* to, const void* from, size_t bytes, Stream* stream) {
  return standin_copy(stream, to, false, from, true, bytes);
}

int cuStreamCreate(Stream** stream, unsigned flags) { return *stream = standin_stream_create(), 0; }

int cuStreamDestroy_v2(Stream* stream) { return standin_stream_destroy(stream), 0; }

int cuStreamSynchronize(Stream* stream) { return standin_synchronize(stream); }

int cuStreamQuery(Stream* stream) {
  Event end;
  return standin_event_record(&end, stream) ?: standin_event_query(&end, NOT_READY);
}

int cuModuleLoadData(char** module, const char* image) { return *module = strdup(image), 0; }

int cuModuleGetFunction(char** function, char* module, const char* name) {
  return *function = module, 0;
}

int cuFuncLoad(char* function) { return 0; }

typedef struct {
  unsigned grid[3], block[3], shared_bytes;
  Stream* stream;
} LaunchConfig;

int cuLaunchKernelEx(const LaunchConfig* config, char* function, void** arguments, void** extra) {
  if (!strstr(function, " REQUEST_AT ")) return NOT_SUPPORTED;
  Mover mover = {.constants = function};
  memcpy(&mover, arguments[0], offsetof(Mover, constants));
  return standin_enqueue(config->stream, run_mover, &mover, sizeof mover);
}

const char* nvrtcGetErrorString(int code) { return NULL; }

int nvrtcVersion(int* major, int* minor) { return *major = 13, *minor = 0, 0; }

int nvrtcGetNumSupportedArchs(int* count) { return *count = 1, 0; }

int nvrtcGetSupportedArchs(int* architectures) { return *architectures = 90, 0; }

int nvrtcCreateProgram(char** program, const char* text, const char* name, int count,
                       const char** headers, const char** names) {
  while (count && strcmp(names[count - 1], "constants.cuh")) count--;
  return *program = strdup(count ? headers[count - 1] : name), 0;
}

int nvrtcCompileProgram(char* program, int count, const char** options) { return 0; }

int nvrtcGetCUBINSize(char* program, size_t* bytes) { return *bytes = strlen(program) + 1, 0; }

int nvrtcGetCUBIN(char* program, char* image) { return strcpy(image, program), 0; }

int nvrtcDestroyProgram(char** program) { return free(*program), 0; }

#define REFUSE(function) \
  int function(void) { return INVALID; }
REFUSE(nvrtcGetProgramLogSize)
REFUSE(nvrtcGetProgramLog)
REFUSE(nvrtcGetPTXSize)
REFUSE(nvrtcGetPTX)
