// GPUs and their switch, imitated on the host: a driver, and an NVRTC that calls the C++ compiler.
//
// A block is a thread of the host, and its threads take turns on that. It finds mistakes of logic,
// but shows nothing of a GPU's weak ordering. Calls that would block behind a kernel crash it.

#pragma once
#include <cstddef>
#include <cstdint>

namespace emulator {

enum { SUCCESS = 0, INVALID = 1, NOT_READY = 600, NOT_SUPPORTED = 801 };
// What one GPU writes to its peers is lost, as behind an IOMMU, and one has no peer access.
constexpr int DEVICES = 5, UNHEARD = 3, ISOLATED = 4;

struct Dimensions {
  unsigned x, y, z;
};

struct Position {
  Dimensions thread, block, threads, blocks;
};

// A kernel's entry, which takes all its arguments in one block, and where each lies in that.
struct Entry {
  void (*run)(const void* argument);
  size_t bytes, parameters, offsets[8], sizes[8];
};

// For kernels.
const Position& position();
void let_others_run();
bool meet_block(bool vote);
// Gives what each lane of the warp has offered.
const uint64_t* meet_warp(uint64_t offer);
// Gives the places that a multicast address stands for, and returns how many there are.
int resolve_multicast(uint64_t address, char* (&places)[DEVICES]);

// For the driver.
void run_grid(const Entry& entry, const void* argument, Dimensions blocks, Dimensions threads);
// For a call that a real driver holds up until no kernel is resident.
void expect_no_kernel(const char* call);
[[noreturn]] void crash(const char* why);

}  // namespace emulator
