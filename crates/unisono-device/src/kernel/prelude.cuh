// The parts of the kernels, each after those that it uses.

#include "arithmetic.cuh"
#include "platform.cuh"
#include "constants.cuh"
#include "abi.cuh"
#include "watch.cuh"
#include "moves.cuh"
#include "channel.cuh"
#include "loans.cuh"
