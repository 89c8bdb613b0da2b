// Runs a grid. The lanes of a warp are coroutines that take turns up to each step that they share.

#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>

typedef unsigned long long u64;
typedef void Entry(const u64* arguments);

struct Index { unsigned x; };
extern "C" { Index blockIdx, threadIdx; }

// A jump costs far less than `swapcontext`, which makes a system call, so that only starts a lane.
static void *home[5], *lanes[32][5];
static char stacks[32][1 << 17];
static Entry* entry;
static const u64* arguments;
static unsigned lane, waiting;
static u64 passed[32], shared[33];

__attribute__((noipa)) static void jump(void** to) { __builtin_longjmp(to, 1); }

__attribute__((noipa)) static void pass_turn(void** from, void** to) {
  if (!__builtin_setjmp(from)) jump(to);
}

static void run_lane() {
  for (;;) pass_turn(lanes[lane], home), entry(arguments);
}

__attribute__((noipa)) static void start_lane() {
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = {stacks[lane], 0, sizeof stacks[lane]};
  makecontext(&context, run_lane, 0);
  if (!__builtin_setjmp(home)) setcontext(&context);
}

static void require(bool condition, const char* fault) {
  if (!condition) fprintf(stderr, "emulated kernel: %s\n", fault), abort();
}

extern "C" const u64* meet_warp(unsigned mask, u64 value) {
  require(mask == ~0u, "only whole warps are emulated");
  passed[lane] = value, waiting |= 1u << lane;
  pass_turn(lanes[lane], home);
  return shared;
}

static void run_warp(unsigned first_thread) {
  do {
    waiting = 0;
    for (lane = 0; lane < 32; lane++) threadIdx.x = first_thread + lane, pass_turn(home, lanes[lane]);
    require(!waiting || waiting == ~0u, "some lanes wait for others that have ended");
    shared[32] = 0;
    for (int i = 0; i < 32; i++) shared[i] = passed[i], shared[32] |= u64(passed[i] != 0) << i;
  } while (waiting);
}

// Blocks and warps run last first, as a kernel must not count on their order.
extern "C" void launch(Entry* kernel, const u64* given, unsigned blocks, unsigned threads) {
  require(threads % 32 == 0, "only whole warps are emulated");
  if (!entry) for (lane = 0; lane < 32; lane++) start_lane();
  entry = kernel, arguments = given;
  for (blockIdx.x = blocks; blockIdx.x--;)
    for (unsigned stop = threads; stop; stop -= 32) run_warp(stop - 32);
}

// Traffic. With -fsanitize=thread, g++ puts a call to one of these hooks before each access.

struct Watched { u64 start, size; unsigned char* sectors; };
static const Watched *first_watched, *end_watched;

extern "C" void watch(const Watched* list, unsigned count) {
  first_watched = list, end_watched = list + count;
}

static void touch(const void* address, unsigned char how) {
  for (const Watched* w = first_watched; w != end_watched; w++)
    if (u64(address) - w->start < w->size) w->sectors[(u64(address) - w->start) / 32] |= how;
}

#define HOOKS(size) \
  extern "C" void __tsan_read##size(void* address) { touch(address, 1); } \
  extern "C" void __tsan_write##size(void* address) { touch(address, 2); }
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16) HOOKS(_range)
extern "C" void __tsan_init() {}
