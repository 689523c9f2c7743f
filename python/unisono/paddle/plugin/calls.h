// Turns calls of the C library into jobs, one by one or a batch at a time.

#pragma once

#include <nccl.h>

#include "scheduler.h"

namespace unisono {

// For use in a job, whose exception reaches whoever waits for it.
void check(ncclResult_t result);

void issue_call(Accesses accesses, std::function<void()> call);

// The calls that this thread issues in between become one job and one group of the C library.
void start_batch();
void end_batch();

// This thread's unfinished batch, if it has a call on `stream`.
JobPointer open_batch_on(const void* stream);

// Runs `calls` as one group of the C library.
void run_together(const std::function<void()>& calls);

}  // namespace unisono
