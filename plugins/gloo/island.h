// What the files of the Gloo plugin share.

#pragma once

#include <gloo/context.h>

#include "../common/outcome.h"
#include "../common/tiles.h"
#include "abortable.h"

// Gloo's communicator, connected through Unisono's all-gather in place of a store.
class Mesh final : public gloo::Context {
 public:
  // Listens for each peer. It throws, as do all of Gloo's functions.
  Mesh(const UnisonoIslandSeat& seat, bool is_on_one_host);

  // Its own addresses, each in a slot of the same length.
  std::vector<char> addresses();
  // Takes everyone's.
  void connect(const std::vector<char>& all);
  void abort() { static_cast<Abortable&>(*transportContext_).abort(); }
};

struct UnisonoIsland {
  std::shared_ptr<Mesh> mesh;
  Staging staging{};
  ~UnisonoIsland() { free(staging.in); }
};

// Asks all members whether loopback joins them.
UnisonoIslandStatus compare_hosts(const UnisonoIslandSeat& seat, bool& is_on_one_host);

int32_t offers(const UnisonoIsland* island, int32_t collective, int32_t type, int32_t op);
void run_calls(UnisonoIsland& island, const UnisonoIslandCall* calls, size_t count);
