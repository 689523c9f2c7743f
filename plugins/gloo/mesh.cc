// Connecting each member to all others over TCP.

#include <gloo/transport/address.h>
#include <gloo/transport/tcp/device.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <fstream>

#include "island.h"

namespace {

// Deadlines are Unisono's. Gloo has no value for "never" that all its waits understand.
constexpr std::chrono::hours NEVER{24 * 365 * 10};

// An address's length, and room for the longest.
constexpr size_t SLOT = 1 + gloo::transport::Address::kMaxByteSize;

gloo::transport::tcp::attr choose_interface(bool is_on_one_host) {
  gloo::transport::tcp::attr choice;
  const char* names = getenv("GLOO_SOCKET_IFNAME");
  if (names && *names) choice.iface.assign(names, strcspn(names, ","));
  else if (is_on_one_host) choice.iface = "lo";
  // With neither, Gloo takes the address of the host's name.
  return choice;
}

}  // namespace

UnisonoIslandStatus compare_hosts(const UnisonoIslandSeat& seat, bool& is_on_one_host) {
  std::string boot;
  struct stat network = {};
  const bool is_known = std::ifstream("/proc/sys/kernel/random/boot_id") >> boot &&
                        stat("/proc/self/ns/net", &network) == 0;
  using Host = std::array<char, 64>;
  Host mine{};
  (boot + std::to_string(network.st_ino)).copy(mine.data(), mine.size());
  std::vector<Host> all(seat.members);
  const UnisonoIslandStatus status = seat.all_gather(seat.context, &mine, sizeof mine, all.data());
  is_on_one_host = is_known && std::count(all.begin(), all.end(), mine) == seat.members;
  return status;
}

Mesh::Mesh(const UnisonoIslandSeat& seat, bool is_on_one_host)
    : Context(seat.member, seat.members) {
  const auto choice = choose_interface(is_on_one_host);
  try {
    device_ = gloo::transport::tcp::CreateDevice(choice);
  } catch (const std::exception& cause) {
    const std::string place = choice.iface.empty() ? "the host's name" : choice.iface;
    throw std::runtime_error("cannot listen at " + place +
                             "; set GLOO_SOCKET_IFNAME to an interface: " + cause.what());
  }
  setTimeout(NEVER);
  auto transport = device_->createContext(rank, size);
  transport->setTimeout(NEVER);
  for (int peer = 0; peer < size; peer++)
    if (peer != rank) transport->createPair(peer);
  transportContext_ = std::make_shared<Abortable>(transport);
}

std::vector<char> Mesh::addresses() {
  std::vector<char> slots(size * SLOT);
  for (int peer = 0; peer < size; peer++) {
    if (peer == rank) continue;
    const std::vector<char> address = getPair(peer)->address().bytes();
    slots[peer * SLOT] = static_cast<char>(address.size());
    std::copy(address.begin(), address.end(), &slots[peer * SLOT + 1]);
  }
  return slots;
}

void Mesh::connect(const std::vector<char>& all) {
  for (int peer = 0; peer < size; peer++) {
    if (peer == rank) continue;
    const char* slot = &all[(size_t(peer) * size + rank) * SLOT];
    getPair(peer)->connect({slot + 1, slot + 1 + static_cast<uint8_t>(*slot)});
  }
}
