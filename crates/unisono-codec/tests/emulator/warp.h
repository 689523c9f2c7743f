// Runs the 32 lanes of a warp as fibers of one thread.
//
// A lane runs alone until it must meet the others. The order of lanes changes at each meeting, so
// code that counts on lanes keeping step gives wrong results.

#include <setjmp.h>
#include <signal.h>
#include <ucontext.h>

#include <cstdio>
#include <cstdlib>

namespace emulator {

constexpr unsigned LANES = 32;
constexpr unsigned STACK_BYTES = 128 << 10;

// Where lanes meet.
struct Site {
  const char* operation;
  int line;
};

struct Lane {
  // Unlike swapcontext, a jump makes no system call.
  jmp_buf resume;
  bool has_started;
  Site site;
  char stack[STACK_BYTES];
};

struct Warp {
  void (*body)(void*);
  void* context;
  jmp_buf scheduler;
  Lane lanes[LANES];
  unsigned lane, meetings;
  // Two sets, since a lane may reach the next meeting before another has left this one.
  unsigned long long offers[2][LANES];
  char fault[200];
};

// One warp runs at a time: the caller holds a lock.
static Warp warp;

constexpr char RETURN[] = "the end";

template <class... Details>
[[noreturn]] void fail(const char* format, Details... details) {
  snprintf(warp.fault, sizeof warp.fault, format, details...);
  _longjmp(warp.scheduler, 1);
}

// Returns what each lane has brought.
[[gnu::noinline]] static const unsigned long long* meet(Site site, unsigned long long offer) {
  unsigned long long* const offers = warp.offers[warp.meetings % 2];
  offers[warp.lane] = offer;
  warp.lanes[warp.lane].site = site;
  if (!_setjmp(warp.lanes[warp.lane].resume)) _longjmp(warp.scheduler, 1);
  return offers;
}

static void start_lane() {
  warp.body(warp.context);
  meet({RETURN, 0}, 0);
}

// Runs the current lane to its next meeting.
[[gnu::noinline]] static void advance() {
  if (_setjmp(warp.scheduler)) return;
  Lane& lane = warp.lanes[warp.lane];
  if (lane.has_started) _longjmp(lane.resume, 1);
  lane.has_started = true;
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {lane.stack, 0, STACK_BYTES};
  makecontext(&context, start_lane, 0);
  setcontext(&context);
}

static const char* schedule(unsigned seed) {
  for (;; ++warp.meetings) {
    seed = seed * 1664525 + 1013904223;
    // Upward, downward, or by any other odd step.
    const unsigned first = seed >> 27, steps[] = {1, LANES - 1, seed >> 16 | 1, seed >> 18 | 1};
    for (unsigned turn = 0; turn < LANES; ++turn) {
      warp.lane = (first + turn * steps[seed >> 25 & 3]) % LANES;
      advance();
      if (*warp.fault) return warp.fault;
      const Site here = warp.lanes[warp.lane].site, there = warp.lanes[first].site;
      if (here.operation != there.operation || here.line != there.line) {
        snprintf(warp.fault, sizeof warp.fault,
                 "lanes diverge: %u is at %s, line %d, and %u at %s, line %d", warp.lane,
                 here.operation, here.line, first, there.operation, there.line);
        return warp.fault;
      }
    }
    if (warp.lanes[0].site.operation == RETURN) return nullptr;
  }
}

// Has every lane run `body`. Returns what went wrong, if anything did.
template <class Body>
const char* run_warp(unsigned seed, Body body) {
  warp.body = [](void* context) { (*(Body*)context)(); };
  warp.context = &body;
  *warp.fault = 0;
  for (Lane& lane : warp.lanes) lane.has_started = false;

  struct sigaction report = {}, previous;
  report.sa_flags = SA_NODEFER;
  report.sa_handler = [](int) { fail("lane %u has gone outside its buffers", warp.lane); };
  sigaction(SIGSEGV, &report, &previous);
  const char* const fault = schedule(seed);
  sigaction(SIGSEGV, &previous, nullptr);
  return fault;
}

}  // namespace emulator
