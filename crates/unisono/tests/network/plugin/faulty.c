// The sample plugin, with the function FAULT returning CODE.

#include "plugin.c"

static int fail(void) { return CODE; }

__attribute__((constructor)) static void spoil(void) { PLUGIN.FAULT = (void *)fail; }
