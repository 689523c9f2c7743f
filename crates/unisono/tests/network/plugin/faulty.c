// The sample plugin, with the function FAULT returning CODE. Without a FAULT, it is `listen` on
// all devices but the first.

#include "plugin.c"

#ifdef FAULT
static int fail(void) { return CODE; }
#else
#define FAULT listen
static int fail(void *context, int device, void *room, void **made) {
    return device ? CODE : start_listening(context, device, room, made);
}
#endif

__attribute__((constructor)) static void spoil(void) { PLUGIN.FAULT = (void *)fail; }
