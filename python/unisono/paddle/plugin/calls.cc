#include "calls.h"

#include <stdexcept>
#include <utility>

namespace unisono {
namespace {

struct Batch {
  size_t depth = 0;
  JobPointer job;
  std::vector<std::function<void()>> calls;
};

thread_local Batch batch;

}  // namespace

void check(ncclResult_t result) {
  if (result != ncclSuccess) throw std::runtime_error(ncclGetLastError(nullptr));
}

void issue_call(Accesses accesses, std::function<void()> call) {
  if (batch.depth > 0) {
    batch.job->accesses.insert(batch.job->accesses.end(), accesses.begin(), accesses.end());
    batch.calls.push_back(std::move(call));
    return;
  }
  Scheduler::instance().issue(std::make_shared<Job>(std::move(accesses), std::move(call)));
}

void start_batch() {
  if (batch.depth++ == 0) batch.job = std::make_shared<Job>();
}

void end_batch() {
  if (batch.depth == 0) throw std::runtime_error("no batch was started");
  if (--batch.depth > 0) return;
  Batch ended = std::exchange(batch, {});
  ended.job->work = [calls = std::move(ended.calls)] {
    run_together([&] {
      for (const auto& call : calls) call();
    });
  };
  Scheduler::instance().issue(std::move(ended.job));
}

JobPointer open_batch_on(const void* stream) {
  return batch.job && conflict(batch.job->accesses, {occupies(stream)}) ? batch.job : nullptr;
}

void run_together(const std::function<void()>& calls) {
  check(ncclGroupStart());
  try {
    calls();
  } catch (...) {
    // The thread must leave the group, and the first error is the one to tell.
    ncclGroupEnd();
    throw;
  }
  check(ncclGroupEnd());
}

}  // namespace unisono
