// Making and ending communicators, and batching their calls.

#include "communicators.h"

#include <unisono.h>

#include <chrono>
#include <cstring>
#include <set>
#include <thread>

#include "calls.h"
#include "errors.h"
#include "hooks.h"

namespace unisono {
namespace {

std::mutex communicators_mutex;
std::set<C_CCLComm> communicators;

void raise_unless_success(ncclResult_t result) {
  if (result != ncclSuccess) raise_error(ncclGetLastError(nullptr));
}

C_Status join(size_t ranks, C_CCLRootId* root_id, size_t rank, C_CCLComm* communicator) {
  ncclUniqueId id;
  if (root_id->sz != sizeof id) return C_ERROR;
  std::memcpy(&id, root_id->data, sizeof id);
  ncclComm_t handle;
  ncclResult_t state = unisonoCommInitRank(&handle, ranks, id, rank, UNISONO_CPU, nullptr);
  // NCCL_COMM_BLOCKING=0 makes the library join in the background, whatever it is asked.
  while (state == ncclInProgress) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    raise_unless_success(ncclCommGetAsyncError(handle, &state));
    if (state != ncclInProgress && state != ncclSuccess) ncclCommAbort(handle);
  }
  raise_unless_success(state);
  *communicator = new C_CCLComm_st{handle, rank, ranks};
  std::lock_guard lock(communicators_mutex);
  communicators.insert(*communicator);
  return C_SUCCESS;
}

C_Status leave(C_CCLComm communicator) {
  Scheduler::instance().drain({occupies(communicator)});
  std::lock_guard lock(communicators_mutex);
  if (communicators.erase(communicator) == 0) return C_SUCCESS;
  // This runs in a destructor, and any failure has already reached the call that it ended.
  ncclCommDestroy(communicator->handle);
  delete communicator;
  return C_SUCCESS;
}

}  // namespace

void add_communicator_hooks(C_DeviceInterface& hooks) {
  hooks.xccl_get_unique_id_size = [](size_t* bytes) {
    *bytes = sizeof(ncclUniqueId);
    return C_SUCCESS;
  };
  hooks.xccl_get_unique_id = [](C_CCLRootId* root_id) {
    raise_unless_success(ncclGetUniqueId(static_cast<ncclUniqueId*>(root_id->data)));
    return C_SUCCESS;
  };
  hooks.xccl_comm_init_rank = join;
  hooks.xccl_destroy_comm = leave;
  hooks.xccl_get_comm_name = [](C_CCLComm, char* name) {
    std::strcpy(name, device_name);
    return C_SUCCESS;
  };
  hooks.xccl_group_start = [] {
    start_batch();
    return C_SUCCESS;
  };
  hooks.xccl_group_end = [] {
    end_batch();
    return C_SUCCESS;
  };
}

}  // namespace unisono

// Python calls these.

extern "C" void unisono_paddle_start_batch() { unisono::start_batch(); }

extern "C" bool unisono_paddle_end_batch() {
  try {
    unisono::end_batch();
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

extern "C" void unisono_paddle_cancel_unfinished_calls() {
  using namespace unisono;
  std::lock_guard lock(communicators_mutex);
  for (C_CCLComm communicator : communicators) {
    JobPointer job = Scheduler::instance().last_conflict({occupies(communicator)});
    if (job && !Scheduler::instance().is_finished(job)) {
      ncclCommRevoke(communicator->handle, NCCL_REVOKE_DEFAULT);
    }
  }
}
