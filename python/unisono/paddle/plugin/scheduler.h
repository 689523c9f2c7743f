// Runs work in the background, in an order that looks as if each job ran when it was issued.
//
// Paddle copies and frees the buffers of a call without regard to its stream, so the order of
// streams is not enough. Every job declares what it touches, and waits for the earlier jobs that
// touch the same.

#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

namespace unisono {

struct Access {
  const char* begin;
  size_t bytes;
  bool is_exclusive;
};

inline Access reads(const void* data, size_t bytes) {
  return {static_cast<const char*>(data), bytes, false};
}

inline Access writes(const void* data, size_t bytes) {
  return {static_cast<const char*>(data), bytes, true};
}

// Streams and communicators take one job at a time, just as a byte that is written does.
inline Access occupies(const void* handle) { return writes(handle, handle ? 1 : 0); }

using Accesses = std::vector<Access>;

bool conflict(const Accesses& first, const Accesses& second);

struct Job {
  enum class State { Unissued, Queued, Running, Finished };

  Job() = default;
  Job(Accesses touched, std::function<void()> task)
      : accesses(std::move(touched)), work(std::move(task)) {}

  Accesses accesses;
  std::function<void()> work;
  State state = State::Unissued;
  // Shared with the jobs that were dropped because they came after this one.
  std::shared_ptr<const std::string> failure;
};

using JobPointer = std::shared_ptr<Job>;

class Scheduler {
 public:
  static Scheduler& instance();

  void issue(JobPointer job);

  // The last job that conflicts with `accesses` and is unfinished or has an unreported failure.
  JobPointer last_conflict(const Accesses& accesses);

  bool is_finished(const JobPointer& job);

  // These throw the failure of what they waited for.
  void wait(const JobPointer& job);
  void wait_for_access(const Accesses& accesses);

  // Leaves failures unreported, for the hooks that Paddle calls from destructors.
  void drain(const Accesses& accesses);

  std::vector<std::string> unreported_failures();

 private:
  using Lock = std::unique_lock<std::mutex>;
  using Position = std::list<JobPointer>::iterator;

  bool can_start(Position position);
  void run(Lock& lock, JobPointer job);
  void fail_with_predecessors();
  void offer_to_workers();
  void serve();
  void finish(Lock& lock, const JobPointer& job);
  std::vector<JobPointer> conflicts(const Accesses& accesses);

  std::mutex mutex_;
  std::condition_variable job_can_start_, job_finished_;
  // In order of issue. A failed job stays until it is reported, so that nothing uses its output.
  std::list<JobPointer> jobs_;
  size_t idle_workers_ = 0;
};

}  // namespace unisono
