// Gloo's transport, with waits that another thread can end.
//
// Gloo can interrupt the wait on a buffer, but its collectives keep their buffers to themselves,
// and closing the connections wakes nobody. So this stands between them, and knows every buffer.

#pragma once

#include <gloo/transport/context.h>
#include <gloo/transport/unbound_buffer.h>

#include <memory>
#include <mutex>
#include <unordered_set>

// What a wait throws after an abort.
struct Aborted {};

class Abortable final : public gloo::transport::Context {
  using Buffer = gloo::transport::UnboundBuffer;
  using Pair = gloo::transport::Pair;

 public:
  explicit Abortable(std::shared_ptr<Context> inner)
      : Context(inner->rank, inner->size), inner_(std::move(inner)) {}

  std::unique_ptr<Pair>& getPair(int peer) override { return inner_->getPair(peer); }
  std::unique_ptr<Pair>& createPair(int peer) override { return inner_->createPair(peer); }

  std::unique_ptr<Buffer> createUnboundBuffer(void* start, size_t bytes) override {
    return std::make_unique<Known>(*this, inner_->createUnboundBuffer(start, bytes));
  }

  void abort() {
    std::lock_guard lock(mutex_);
    is_aborted_ = true;
    for (Buffer* buffer : buffers_) {
      buffer->abortWaitRecv();
      buffer->abortWaitSend();
    }
  }

 private:
  class Known final : public Buffer {
    using Timeout = std::chrono::milliseconds;

   public:
    Known(Abortable& owner, std::unique_ptr<Buffer> inner)
        : Buffer(inner->ptr, inner->size), owner_(owner), inner_(std::move(inner)) {
      std::lock_guard lock(owner_.mutex_);
      if (owner_.is_aborted_) throw Aborted{};
      owner_.buffers_.insert(this);
    }

    // Gloo's own destructor then waits until its thread has let go of the memory, for good.
    ~Known() override {
      std::lock_guard lock(owner_.mutex_);
      owner_.buffers_.erase(this);
    }

    // The collectives would take a wait that returns false for one that has succeeded.
    bool waitRecv(int* peer, Timeout timeout) override {
      return inner_->waitRecv(peer, timeout) ? true : throw Aborted{};
    }
    bool waitSend(int* peer, Timeout timeout) override {
      return inner_->waitSend(peer, timeout) ? true : throw Aborted{};
    }

    void abortWaitRecv() override { inner_->abortWaitRecv(); }
    void abortWaitSend() override { inner_->abortWaitSend(); }
    void send(int peer, uint64_t slot, size_t offset, size_t bytes) override {
      inner_->send(peer, slot, offset, bytes);
    }
    void recv(int peer, uint64_t slot, size_t offset, size_t bytes) override {
      inner_->recv(peer, slot, offset, bytes);
    }
    void recv(std::vector<int> peers, uint64_t slot, size_t offset, size_t bytes) override {
      inner_->recv(std::move(peers), slot, offset, bytes);
    }

   private:
    Abortable& owner_;
    std::unique_ptr<Buffer> inner_;
  };

  std::shared_ptr<Context> inner_;
  std::unordered_set<Buffer*> buffers_;
  bool is_aborted_ = false;
};
