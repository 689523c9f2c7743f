#include "scheduler.h"

#include <pthread.h>

#include <algorithm>
#include <thread>

#include "errors.h"

namespace unisono {

bool conflict(const Accesses& first, const Accesses& second) {
  for (const Access& one : first) {
    for (const Access& other : second) {
      bool overlap = std::max(one.begin, other.begin) <
                     std::min(one.begin + one.bytes, other.begin + other.bytes);
      if (overlap && (one.is_exclusive || other.is_exclusive)) return true;
    }
  }
  return false;
}

Scheduler& Scheduler::instance() {
  // Never destroyed, since its workers outlive static destructors. A forked child, such as a data
  // loader, has none of those workers, and starts afresh.
  static Scheduler* scheduler = [] {
    pthread_atfork(nullptr, nullptr, [] { scheduler = new Scheduler; });
    return new Scheduler;
  }();
  return *scheduler;
}

void Scheduler::issue(JobPointer job) {
  Lock lock(mutex_);
  job->state = Job::State::Queued;
  jobs_.push_back(std::move(job));
  fail_with_predecessors();
  if (can_start(std::prev(jobs_.end()))) offer_to_workers();
}

JobPointer Scheduler::last_conflict(const Accesses& accesses) {
  Lock lock(mutex_);
  auto found = std::find_if(jobs_.rbegin(), jobs_.rend(), [&](const JobPointer& job) {
    return conflict(job->accesses, accesses);
  });
  return found == jobs_.rend() ? nullptr : *found;
}

bool Scheduler::is_finished(const JobPointer& job) {
  Lock lock(mutex_);
  return job->state == Job::State::Finished;
}

void Scheduler::wait(const JobPointer& job) {
  Lock lock(mutex_);
  if (job->state == Job::State::Unissued) {
    raise_error("a call in a batch starts when the batch ends, so wait for it after that");
  }
  finish(lock, job);
  if (!job->failure) return;
  jobs_.remove_if([&](const JobPointer& other) { return other->failure == job->failure; });
  raise_error(*job->failure);
}

void Scheduler::wait_for_access(const Accesses& accesses) {
  Lock lock(mutex_);
  std::vector<JobPointer> earlier = conflicts(accesses);
  lock.unlock();
  for (const JobPointer& job : earlier) wait(job);
}

void Scheduler::drain(const Accesses& accesses) {
  Lock lock(mutex_);
  for (const JobPointer& job : conflicts(accesses)) finish(lock, job);
}

std::vector<std::string> Scheduler::unreported_failures() {
  Lock lock(mutex_);
  std::vector<std::string> messages;
  for (const JobPointer& job : jobs_) {
    if (job->failure && std::count(messages.begin(), messages.end(), *job->failure) == 0) {
      messages.push_back(*job->failure);
    }
  }
  return messages;
}

std::vector<JobPointer> Scheduler::conflicts(const Accesses& accesses) {
  std::vector<JobPointer> found;
  for (const JobPointer& job : jobs_) {
    if (conflict(job->accesses, accesses)) found.push_back(job);
  }
  return found;
}

bool Scheduler::can_start(Position position) {
  const Job& job = **position;
  // Backwards, since in a long queue the job just before is the one in the way.
  return job.state == Job::State::Queued &&
         std::none_of(std::make_reverse_iterator(position), jobs_.rend(),
                      [&](const JobPointer& earlier) {
                        return conflict(earlier->accesses, job.accesses);
                      });
}

// A synchronous call is waited for at once, and running it here saves two thread switches.
void Scheduler::finish(Lock& lock, const JobPointer& job) {
  while (job->state != Job::State::Finished) {
    if (can_start(std::find(jobs_.begin(), jobs_.end(), job))) {
      run(lock, job);
      offer_to_workers();
    } else {
      job_finished_.wait(lock);
    }
  }
}

void Scheduler::run(Lock& lock, JobPointer job) {
  job->state = Job::State::Running;
  lock.unlock();
  std::shared_ptr<const std::string> failure;
  try {
    job->work();
  } catch (const std::exception& error) {
    failure = std::make_shared<const std::string>(error.what());
  }
  lock.lock();
  job->state = Job::State::Finished;
  job->failure = failure;
  if (!failure) jobs_.remove(job);
  fail_with_predecessors();
  job_finished_.notify_all();
}

void Scheduler::fail_with_predecessors() {
  std::vector<const Job*> failed;
  for (const JobPointer& job : jobs_) {
    for (const Job* earlier : failed) {
      if (job->state == Job::State::Queued && conflict(earlier->accesses, job->accesses)) {
        job->state = Job::State::Finished;
        job->failure = earlier->failure;
      }
    }
    if (job->failure) failed.push_back(job.get());
  }
}

// A job may block until another rank acts, so each one that can start needs a thread of its own.
void Scheduler::offer_to_workers() {
  size_t startable = 0;
  for (auto position = jobs_.begin(); position != jobs_.end(); ++position) {
    startable += can_start(position);
  }
  for (; idle_workers_ < startable; ++idle_workers_) std::thread([this] { serve(); }).detach();
  while (startable--) job_can_start_.notify_one();
}

void Scheduler::serve() {
  pthread_setname_np(pthread_self(), "unisono-paddle");
  Lock lock(mutex_);
  for (;;) {
    auto position = jobs_.begin();
    while (position != jobs_.end() && !can_start(position)) ++position;
    if (position == jobs_.end()) {
      job_can_start_.wait(lock);
      continue;
    }
    --idle_workers_;
    run(lock, *position);
    ++idle_workers_;
    offer_to_workers();
  }
}

}  // namespace unisono
