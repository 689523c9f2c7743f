// Lets Soft-RoCE reach the stand-in's device memory, which faults at its own addresses, and follows
// the flushes.

#include "stand_in.h"

#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <unistd.h>

#undef ibv_reg_mr

enum { MOST = 256 };

_Atomic Reach reach;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
// Those of device memory.
static struct ibv_mr* regions[MOST];
static uint64_t starts[MOST];
// Where a read of one byte has completed.
static uint64_t flushed[MOST];
static unsigned flushes;
static struct ibv_context_ops provider;

static struct ibv_mr* refuse(int code) { return errno = code, NULL; }

static struct ibv_mr* register_on_device(struct ibv_pd* domain, void* start, size_t bytes,
                                         uint64_t address, int access) {
  void* contents = standin_resolve(ON_DEVICE, start, bytes);
  struct ibv_mr* region = ibv_reg_mr_iova2(domain, contents, bytes, address, access);
  pthread_mutex_lock(&lock);
  int place = 0;
  while (regions[place]) place++;
  regions[place] = region, starts[place] = address;
  pthread_mutex_unlock(&lock);
  return region;
}

struct ibv_mr* ibv_reg_dmabuf_mr(struct ibv_pd* domain, uint64_t offset, size_t bytes,
                                 uint64_t address, int file, int access) {
  Export it;
  if (reach == AS_PEER_MEMORY || reach == NOT_AT_ALL) return refuse(EOPNOTSUPP);
  if (pread(file, &it, sizeof it, 0) != sizeof it || offset + bytes > it.bytes)
    return refuse(EINVAL);
  return register_on_device(domain, it.address + offset, bytes, address, access);
}

struct ibv_mr* ibv_reg_mr(struct ibv_pd* domain, void* start, size_t bytes, int access) {
  if (reach == AS_PEER_MEMORY && standin_resolve(ON_DEVICE, start, bytes))
    return register_on_device(domain, start, bytes, (uintptr_t)start, access);
  return ibv_reg_mr_iova2(domain, start, bytes, (uintptr_t)start, access);
}

int ibv_dereg_mr(struct ibv_mr* region) {
  int (*real)(struct ibv_mr*) = dlvsym(RTLD_NEXT, "ibv_dereg_mr", "IBVERBS_1.1");
  pthread_mutex_lock(&lock);
  for (int place = 0; place < MOST; place++) {
    if (regions[place] != region) continue;
    if (!standin_resolve(ON_DEVICE, (void*)starts[place], region->length))
      standin_crash("memory was freed while a NIC could reach it");
    regions[place] = NULL;
  }
  pthread_mutex_unlock(&lock);
  return real(region);
}

void expect_flushed(uint64_t address) {
  bool is_registered = false, is_flushed = false;
  pthread_mutex_lock(&lock);
  for (int place = 0; place < MOST; place++) {
    is_registered |= regions[place] && address - starts[place] < regions[place]->length;
    if (flushed[place] == address) is_flushed = true, flushed[place] = 0;
  }
  pthread_mutex_unlock(&lock);
  if (is_registered && !is_flushed) standin_crash("a kernel has read a tile before its flush");
}

// The id of a read says what it flushes.
static int post_send(struct ibv_qp* pair, struct ibv_send_wr* it, struct ibv_send_wr** refused) {
  if (it->opcode == IBV_WR_RDMA_READ) it->wr_id = it->wr.rdma.remote_addr;
  return provider.post_send(pair, it, refused);
}

static int poll_cq(struct ibv_cq* queue, int room, struct ibv_wc* completions) {
  int count = provider.poll_cq(queue, room, completions);
  for (struct ibv_wc* it = completions; it < completions + count; it++) {
    if (it->status != IBV_WC_SUCCESS || it->opcode != IBV_WC_RDMA_READ) continue;
    if (reach == OVER_A_BLOCKED_BUS) it->status = IBV_WC_REM_OP_ERR;
    pthread_mutex_lock(&lock);
    if (it->byte_len == 1) flushed[flushes++ % MOST] = it->wr_id;
    pthread_mutex_unlock(&lock);
  }
  return count;
}

struct ibv_context* ibv_open_device(struct ibv_device* device) {
  struct ibv_context* (*real)(struct ibv_device*) =
      dlvsym(RTLD_NEXT, "ibv_open_device", "IBVERBS_1.1");
  struct ibv_context* context = real(device);
  provider = context->ops;
  context->ops.post_send = post_send, context->ops.poll_cq = poll_cq;
  return context;
}
