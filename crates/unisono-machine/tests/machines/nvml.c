/* A stand-in for NVML, with the eight GPUs of the fabricated server. A macro picks their wiring:
 *
 * SWITCHED  18 links each to NVSwitches; GPU 7 has lost one, and GPU 6's are asleep
 * MESH      an old driver, with 2 links to the GPU beside and 1 to the GPU four away
 * GRACE     C2C links to the CPU
 *
 * COUNT limits the GPUs on offer, LOST is one that has fallen off the bus, and START is what
 * initialisation returns. */
#include <stdio.h>
#include <string.h>

#ifndef COUNT
#define COUNT 8
#endif
#ifndef LOST
#define LOST 99
#endif
#ifndef START
#define START 0
#endif

enum { OK = 0, UNINITIALISED = 1, INVALID = 2, UNSUPPORTED = 3, NO_DRIVER = 9, GPU_LOST = 15 };

typedef struct {
    char legacy[16];
    unsigned domain, bus, device, identifiers, subsystem;
    char bus_id[32];
} Pci;

typedef struct {
    unsigned field, scope;
    long long timestamp, latency;
    unsigned type, status;
    union { unsigned narrow; unsigned long long wide; } value;
} Field;

static const unsigned gpus[] = {0, 1, 2, 3, 4, 5, 6, 7};
static int started;

int nvmlInit_v2(void) { started = START == OK; return START; }
int nvmlShutdown(void) { started = 0; return OK; }

const char *nvmlErrorString(int status) {
    return status == NO_DRIVER ? "Driver Not Loaded" : status == GPU_LOST ? "GPU is lost" : "Other";
}

int nvmlDeviceGetCount_v2(unsigned *count) { *count = COUNT; return started ? OK : UNINITIALISED; }

/* Backwards, since NVML's order need not be the bus's. */
int nvmlDeviceGetHandleByIndex_v2(unsigned index, const unsigned **gpu) {
    *gpu = &gpus[COUNT - 1 - index];
    return **gpu == LOST ? GPU_LOST : OK;
}

int nvmlDeviceGetName(const unsigned *gpu, char *name, unsigned size) {
    snprintf(name, size, "Stand-in %u", *gpu);
    return OK;
}

int nvmlDeviceGetPciInfo_v3(const unsigned *gpu, Pci *pci) {
    *pci = (Pci){.bus = 0x13 + *gpu / 2 * 0x10 + *gpu % 2, .identifiers = 0x233010de};
    snprintf(pci->bus_id, sizeof pci->bus_id, "00000000:%02X:00.0", pci->bus);
    return OK;
}

#ifdef MESH
int nvmlDeviceGetCudaComputeCapability(const unsigned *gpu, int *major, int *minor) {
    *major = 6, *minor = 0;
    return OK;
}

int nvmlDeviceGetNvLinkState(const unsigned *gpu, unsigned link, unsigned *active) {
    *active = link < 3;
    return link < 4 ? OK : INVALID;
}

int nvmlDeviceGetNvLinkRemotePciInfo_v2(const unsigned *gpu, unsigned link, Pci *pci) {
    return nvmlDeviceGetPciInfo_v3(&gpus[*gpu ^ (link < 2 ? 1 : 4)], pci);
}
#else
int nvmlDeviceGetMaxPcieLinkGeneration(const unsigned *gpu, unsigned *it) { *it = 4; return OK; }
int nvmlDeviceGetMaxPcieLinkWidth(const unsigned *gpu, unsigned *it) { *it = 16; return OK; }

int nvmlDeviceGetNvLinkRemoteDeviceType(const unsigned *gpu, unsigned link, unsigned *type) {
    *type = 2;
    return OK;
}

int nvmlDeviceGetNvLinkRemotePciInfo_v2(const unsigned *gpu, unsigned link, Pci *pci) {
    return UNSUPPORTED;
}

static int field(unsigned gpu, unsigned field, unsigned link) {
#ifdef SWITCHED
    if (field == 165 && link < 18) return gpu == 6 ? 2 : !(gpu == 7 && link == 3);
    if (field == 164 && link < 18) return 26562;
#endif
#ifdef GRACE
    if (field == 170) return 10;
    if (field == 171) return link != 9;
    if (field == 172) return 44712;
#endif
    return -1;
}

int nvmlDeviceGetFieldValues(const unsigned *gpu, int count, Field *fields) {
    for (Field *it = fields; it < fields + count; it++) {
        int value = field(*gpu, it->field, it->scope);
        /* The rest of the union is not defined. */
        memset(&it->value, 0xee, sizeof it->value);
        it->type = 1, it->status = value < 0 ? UNSUPPORTED : OK, it->value.narrow = value;
    }
    return OK;
}
#endif
