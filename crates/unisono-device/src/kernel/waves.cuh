// What a specialised kernel is generated from. It keeps to the interpreter's protocol, so each
// rank may run either.
//
// Lane p of every warp holds the link to peer p, so warps need no barrier to find their packets.
// A wave is a set of like messages with different peers, which the lanes of one warp handle.
//
// With IS_ONE_ROUND, nothing is staged or packed, and a block has one tile. Only the warps that
// handle waves then hold links.

namespace unisono {

struct Wave {
  bool exists;
  u32 position;
  u64 address;
};

template <class T>
struct Block {
  const Setup& setup;
  const Call& call;
  const u32 lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
  Link link = {};
  u64 fingerprint = 0, index = blockIdx.x;
  u32 stopped;
  bool ok = true;

  INLINE Block(const Invocation& invocation, const Call& call)
      : setup(invocation.setup), call(call) {
    if (threadIdx.x == 0) state.failed = 0;
    __syncthreads();
  }

  // Only starts its loads: nothing here waits for them.
  INLINE void look_up() {
    await_previous_kernel();
    begin_borrowing(setup, call);
    link = load_link(setup, min(lane, RANKS - 1));
    stopped = load4(stop_flag(setup));
    fingerprint = next_call(setup, call);
  }

  INLINE Tile tile(u32 chunk) const { return tile_of(call, nullptr, chunk, index); }
  INLINE u64 count() const { return call.count >> call.count_shift; }

  // Fetches the word that this thread will first read of `chunk`, while the link is on its way.
  INLINE void warm(u32 chunk, u32 threads) const {
    const u32 at = 8 * (mover_number() % threads);
    if (at < tile(chunk).len * sizeof(typename T::Bits))
      prefetch(address_of<T>(call, chunk, tile(chunk)) + at);
  }

  // Leaves what a long wait needs. Every warp writes the same, so that none needs a barrier.
  INLINE void begin_call() {
    if (lane < RANKS) state.links[lane].arena = link.arena;
    state.call = fingerprint;
    state.count = count();
    sync_warp();
    if (blockIdx.x == 0 && threadIdx.x == 0) log_call(setup, fingerprint, count());
    ok = stopped == 0;
  }

  INLINE u32 slot_offset(u32 slot) const {
    return area_of(setup, blockIdx.x, link) + slot * call.slot_bytes;
  }

  // Gives each of `peers` its next place in the ring. `chunk` and `slot` are this lane's.
  INLINE Wave wave(u32 peers, u32 site, u32 flags, u32 chunk, u32 slot) {
    u32& end = flags & OUTWARD ? link.sent_after : link.taken_after;
    const Tile own = tile(chunk);
    const u64 address = site == SITE_CHUNK  ? address_of<T>(call, chunk, own) + loan_shift(call, chunk)
                        : site == SITE_SLOT ? IN_ARENA + slot_offset(slot)
                                            : 0;
    Wave wave = {(peers >> lane & 1) && own.exists, end, address};
    if (wave.exists) end += cells_of<T>(own, site, flags);
    // While the link is on its way.
    if (IS_ONE_ROUND && site == SITE_CHUNK) pin(wave.address);
    if (IS_ONE_ROUND) pin(end);
    return wave;
  }

  // Waits for room for all waves and, if the round stages, for its area. A warp that gives up
  // sends and moves nothing more.
  INLINE void reserve(bool stages) {
    // Until the round's end, which leaves its registers to the moves.
    if (IS_ONE_ROUND && threadIdx.x < RANKS) state.links[lane] = link;
    if (ok && lane < RANKS) {
      const u32 room = link.sent_after - setup.ring_cells;
      const u32 mark = stages && !reached(room, link.older) ? link.older : room;
      ok = await_credit(setup, lane, link.credit, mark);
    }
    ok = !any_in_warp(!ok);
  }

  INLINE Message message(const Wave& wave) const {
    if (IS_ONE_ROUND) return {lane, wave.position, state.links[lane].arena, state.call, count()};
    return {lane, wave.position, link.arena, fingerprint, count()};
  }

  INLINE void send(u32 by_warp, const Wave& wave, u32 flags) const {
    if (warp == by_warp && wave.exists && ok)
      unisono::send(setup, message(wave), flags & FENCED, wave.address);
    TELL_BEFORE_WAITING();
  }

  // `operand` is where this lane leaves a borrowed address.
  INLINE void receive(u32 by_warp, const Wave& wave, u32 site, u32 operand) {
    if (warp != by_warp) return;
    if (wave.exists && ok) {
      u64 address = 0;
      ok = unisono::receive(setup, message(wave), site == SITE_PACKETS, address);
      if (site == SITE_BORROWED) state.resolved[operand].value = address;
    }
    ok = !any_in_warp(!ok);
  }

  // Follows the receipt of a wave from all peers. Their blocks are running then, so the next kernel
  // can take no room that this call still needs.
  INLINE void admit(u32 by_warp, const Wave& wave) const {
    if (warp != by_warp || (!IS_ONE_ROUND && index + gridDim.x < call.tiles)) return;
    if (__popc(ballot(wave.exists)) == RANKS - 1 && ok) admit_next_kernel();
  }

  // A barrier. The same for all threads: whether to go on.
  INLINE bool agree() { return ok = !__syncthreads_or(!ok); }

  INLINE Resolved chunk(u32 traits, u32 chunk) const {
    return {address_of<T>(call, chunk, tile(chunk)), 0, traits};
  }
  INLINE Resolved slot(u32 traits, u32 slot) const {
    return {setup.arena + slot_offset(slot), 0, traits};
  }
  INLINE Resolved borrowed(u32 traits, u32 operand) const { return {0, operand, traits}; }

  INLINE Resolved packets(u32 traits, const Wave& wave, u32 peer) const {
    const u64 ring = traits & OUTWARD ? ring_in(setup, from_lane(link.arena, peer), setup.rank)
                                      : ring_in(setup, setup.arena, peer);
    return {ring, from_lane(wave.position, peer) + HEADER_CELLS, traits};
  }

  // Whether this warp is among the `threads` that perform move `number` of its phase.
  INLINE bool has_move(u32 number, u32 threads) const {
    return mover_number() / threads == number % (THREADS / threads) && ok;
  }

  template <u32 OPERANDS>
  INLINE void move(const Resolved (&operands)[OPERANDS], u32 sources, u32 flags, u32 extent,
                   u32 threads) {
    const u32 bytes = tile(extent).len * sizeof(typename T::Bits);
    const Mover mover = {
        operands, sources, OPERANDS - sources, flags, bytes, mover_number() % threads, threads};
    ok = !any_in_warp(!perform<T, true>(setup, call, mover));
  }

  // Follows a barrier. False after the block's last tile.
  INLINE bool next_round() {
    if (IS_ONE_ROUND && threadIdx.x < RANKS) link = state.links[lane];
    if (threadIdx.x < RANKS) end_round(setup, lane, link, true);
    TELL_BEFORE_WAITING();
    link = moved_on(link, true);
    index += gridDim.x;
    return !IS_ONE_ROUND && index < call.tiles;
  }

  INLINE void end_call(u32 flush) {
    count_call(setup, IS_ONE_ROUND ? state.call : fingerprint);
    if (threadIdx.x < RANKS && (flush >> lane & 1) && ok)
      ok = await_credit(setup, lane, link.credit, link.sent);
    end_borrowing(setup, call, ok);
  }
};

}  // namespace unisono
