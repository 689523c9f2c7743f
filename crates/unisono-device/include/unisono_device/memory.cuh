// Memory of which every rank has a part of the same size.

namespace unisono::primitives {

// For a kernel that was launched to overlap the one before it. Until this returns, it may make
// channels and ask for addresses, but not touch any memory.
using unisono::await_previous_kernel;
// Lets such a kernel start early. Call it only when all that the block waits for is running.
using unisono::admit_next_kernel;

class RegisteredMemory {
 public:
  INLINE unsigned rank() const { return handle.rank; }
  INLINE unsigned ranks() const { return handle.ranks; }
  // That of each rank's part.
  INLINE unsigned long long size() const { return handle.size; }

  // This rank's part, which is aligned to at least 16 bytes.
  template <class Element>
  INLINE Element* local() const {
    return opaque_pointer<Element>(handle.is(detail::KIND_MEMORY) ? handle.address : 0);
  }

  // Whether this GPU has mapped `peer`'s part. Otherwise only a port channel reaches it.
  INLINE bool is_mapped(unsigned peer) const { return place(peer).address != 0; }

  // `peer`'s part. If it is not mapped, the communicator fails and this is the rank's own part.
  template <class Element>
  INLINE Element* of(unsigned peer) const {
    const u64 address = mapped(peer);
    return opaque_pointer<Element>(address != 0 ? address : handle.address);
  }

 private:
  friend class MemoryChannel;
  friend class PortChannel;

  INLINE detail::Place place(u32 peer) const {
    return handle.is(detail::KIND_MEMORY) && handle.has(peer) ? handle.place(peer)
                                                              : detail::Place{};
  }

  INLINE u64 mapped(u32 peer) const {
    const u64 address = place(peer).address;
    detail::check(address != 0, handle.context, detail::FAULT_UNMAPPED, peer, 0, 0);
    return address;
  }

  // This rank's part, which is empty unless it belongs to the communicator of `context`.
  INLINE detail::Extent own(detail::Context* context) const {
    const bool ok =
        handle.is(detail::KIND_MEMORY) &&
        detail::check(handle.context == context, context, detail::FAULT_STRANGER, 0, 0, 0);
    return {handle.address, ok ? handle.size : 0};
  }

  detail::Handle handle;
};

}  // namespace unisono::primitives
