// The island plugin for Gloo, over TCP.

#include <gloo/common/error.h>
#include <gloo/config.h>
#include <signal.h>

#include "island.h"

namespace {

// Gloo's writes to a peer that has gone raise SIGPIPE. Its own thread inherits this mask.
class WithoutSigpipe {
 public:
  WithoutSigpipe() {
    sigemptyset(&pipe_);
    sigaddset(&pipe_, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe_, &before_);
  }

  ~WithoutSigpipe() {
    if (sigismember(&before_, SIGPIPE)) return;
    const timespec at_once{};
    sigtimedwait(&pipe_, nullptr, &at_once);
    pthread_sigmask(SIG_UNBLOCK, &pipe_, nullptr);
  }

 private:
  sigset_t pipe_, before_;
};

template <typename Work>
UnisonoIslandStatus guarded(UnisonoIslandError* error, Work work) noexcept {
  const WithoutSigpipe mask;
  try {
    return work();
  } catch (const Aborted&) {
    return UNISONO_ISLAND_ABORTED;
  } catch (const gloo::IoException& cause) {
    return report(error, UNISONO_ISLAND_PEER_LOST, "%s", cause.what());
  } catch (const std::exception& cause) {
    return report(error, UNISONO_ISLAND_FAILED, "%s", cause.what());
  } catch (...) {
    return report(error, UNISONO_ISLAND_FAILED, "an unknown exception");
  }
}

UnisonoIslandStatus join(const UnisonoIslandSeat* seat, UnisonoIsland** joined,
                         UnisonoIslandError* error) {
  return guarded(error, [&]() -> UnisonoIslandStatus {
    bool is_on_one_host;
    if (auto status = compare_hosts(*seat, is_on_one_host)) return status;
    auto island = std::make_unique<UnisonoIsland>();
    const auto listening = guarded(error, [&]() -> UnisonoIslandStatus {
      island->mesh = std::make_shared<Mesh>(*seat, is_on_one_host);
      const bool has_room = allocate_staging(&island->staging, seat->member, seat->members);
      return has_room ? UNISONO_ISLAND_OK : out_of_memory(error);
    });
    if (auto status = agree(seat, listening, error)) return status;

    const std::vector<char> mine = island->mesh->addresses();
    std::vector<char> all(mine.size() * seat->members);
    if (auto status = seat->all_gather(seat->context, mine.data(), mine.size(), all.data()))
      return status;
    island->mesh->connect(all);
    // A member that left at once would look like a failure to one that is still connecting.
    if (auto status = agree(seat, UNISONO_ISLAND_OK, error)) return status;
    *joined = island.release();
    return UNISONO_ISLAND_OK;
  });
}

UnisonoIslandStatus perform(UnisonoIsland* island, const UnisonoIslandCall* calls, size_t count,
                            void*, UnisonoIslandError* error) {
  const auto status = guarded(error, [&] {
    run_calls(*island, calls, count);
    return UNISONO_ISLAND_OK;
  });
  if (status == UNISONO_ISLAND_OK) return status;
  // Gloo's thread would spin on a message whose buffer has gone.
  return guarded(error, [&] {
    island->mesh->closeConnections();
    return status;
  });
}

}  // namespace

#define TEXT(number) #number
#define VERSION(major, minor, patch) TEXT(major) "." TEXT(minor) "." TEXT(patch)

const UnisonoIslandPlugin* unisonoIslandPlugin() {
  static const UnisonoIslandPlugin plugin = {
      .size = sizeof plugin,
      .version = UNISONO_ISLAND_VERSION,
      .description = "Gloo " VERSION(GLOO_VERSION_MAJOR, GLOO_VERSION_MINOR, GLOO_VERSION_PATCH),
      .platform = nullptr,
      .join = join,
      .offers = offers,
      .perform = perform,
      .check = nullptr,
      .abort = [](UnisonoIsland* island) { island->mesh->abort(); },
      .destroy = [](UnisonoIsland* island) { delete island; },
  };
  return &plugin;
}
