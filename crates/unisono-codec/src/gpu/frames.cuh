// All that a kernel needs to work on frames. It builds on the kernels' platform.cuh and pieces.cuh,
// and on arithmetic.cuh.

#include "codec.cuh"
#include "sources.cuh"
#include "job.cuh"
#include "coders.cuh"
#include "block.cuh"
#include "elements.cuh"
#include "transcode.cuh"
#include "alone.cuh"
