// Runs a kernel's grid, a warp at a time. Blocks, warps and lanes go last first, as a kernel must
// not count on their order.

#include <algorithm>
#include <cfenv>

#include "numbers.h"
#include "arithmetic.h"
#include "memory.h"

// The first registers, in the order of `ptx.SPECIAL`. The parameters' addresses follow them.
enum { ZERO, DISCARD, TID, NTID = TID + 3, CTAID = NTID + 3, NCTAID = CTAID + 3,
       LANE = NCTAID + 3, LOCAL, SHARED, PARAMETERS };

// `machine.Launch` has the same fields.
struct Launch {
  const Instruction* code;
  const u64 *initial, *parameters;  // each register's first value, and each parameter's address
  int register_count, parameter_count, shared_bytes, local_bytes, device, counts_traffic;
  u32 grid[3], block[3];
  // What comes back.
  u64 traffic, global_atomics;
  const char* fault;
  int place;
};

static void shuffle(const Step& step) {
  Register given;
  std::memcpy(given, step.operand(2), sizeof given);
  step.each_lane([&](int lane) {
    const int amount = step.operand(3)[lane] & 31, limits = step.operand(4)[lane];
    const int segment = limits >> 8 & 31, edge = (lane & segment) | (limits & 31 & ~segment);
    int from = (lane & segment) | (amount & ~segment);
    if (step.mode == "up"_word) from = lane - amount;
    if (step.mode == "down"_word) from = lane + amount;
    if (step.mode == "bfly"_word) from = lane ^ amount;
    const bool is_in_range = step.mode == "up"_word ? from >= edge : from <= edge;
    step.operand(0)[lane] = given[is_in_range ? from : lane];
    step.operand(1)[lane] = is_in_range;
  });
}

static void vote(const Step& step) {
  u32 ayes = 0;
  step.each_lane([&](int lane) { ayes |= u32(uint8_t(step.operand(1)[lane]) != 0) << lane; });
  u64 result = ayes;
  if (step.mode == "any"_word) result = ayes != 0;
  if (step.mode == "all"_word) result = ayes == step.lanes;
  step.each_lane([&](int lane) { step.operand(0)[lane] = result; });
}

struct Warp {
  Register* registers;
  u32 alive, at_barrier;
  int places[32];  // of each lane's next instruction

  // Until each lane has ended or waits at a barrier. The lanes that are furthest behind go first,
  // which brings them together again after a branch.
  void run(Launch& launch, Memory& memory) {
    u32 stalled = 0;  // at a shuffle or a vote, for other lanes to come
    while (const u32 free = alive & ~at_barrier & ~stalled) {
      const int place = least_place(free);
      u32 group = 0;
      for (int lane = 0; lane < 32; lane++) group |= u32(places[lane] == place) << lane;
      group &= alive & ~at_barrier;
      stalled &= ~group;
      if (!advance(launch, memory, group, place, least_place(free & ~group))) stalled |= group;
    }
    if (stalled) throw Fault{"some lanes wait for others that never come"};
  }

  int least_place(u32 lanes) const {
    int least = INT32_MAX;
    for (; lanes; lanes &= lanes - 1) least = std::min(least, places[__builtin_ctz(lanes)]);
    return least;
  }

  void send(u32 lanes, int place) {
    for (; lanes; lanes &= lanes - 1) places[__builtin_ctz(lanes)] = place;
  }

  // Runs a group of lanes until they part, or catch up with others at `limit`. False if they stall.
  bool advance(Launch& launch, Memory& memory, u32 group, int place, int limit) {
    for (; place < limit; place++) {
      Step step{launch.code[launch.place = place], registers, group};
      if (step.guard)
        step.each_lane([&](int lane) {
          if (bool(uint8_t(registers[step.guard][lane])) != step.guard_value)
            step.lanes &= ~(1u << lane);
        });
      if (!step.lanes) continue;
      switch (step.operation) {
        case "bra"_word:
          if (step.lanes == group) {
            place = step.offset - 1;
            continue;
          }
          send(group, place + 1), send(step.lanes, step.offset);
          return true;
        case "exit"_word:
          alive &= ~step.lanes, send(group, place + 1);
          return true;
        case "bar"_word:
          at_barrier |= step.lanes, send(group, place + 1);
          return true;
        case "shfl"_word: case "vote"_word: case "syncwarp"_word:
          // The last operand names the lanes that take this step together.
          if (u32(step.operand(step.count - 1)[__builtin_ctz(step.lanes)]) & ~step.lanes) {
            send(group, place);
            return false;
          }
          if (step.operation == "shfl"_word) shuffle(step);
          if (step.operation == "vote"_word) vote(step);
          continue;
        case "trap"_word:
          throw Fault{"a failed assertion"};
        case "ld"_word: case "st"_word: case "atom"_word:
          if (access_memory(step, memory)) continue;
          break;
        default:
          static const int roundings[] = {FE_TONEAREST, FE_DOWNWARD, FE_UPWARD, FE_TOWARDZERO};
          if (step.rounding) std::fesetround(roundings[step.rounding]);
          const bool is_known = arithmetic(step);
          if (step.rounding) std::fesetround(FE_TONEAREST);
          if (is_known) continue;
      }
      throw Fault{"an instruction that is not known"};
    }
    send(group, place);
    return true;
  }
};

static void fill(Register& row, u64 value) { std::fill(row, row + 32, value); }

// Sets three registers to the coordinates of a place in a grid of this shape.
static void unravel(Register* rows, int lane, u64 place, const u32* shape) {
  for (int axis = 0; axis < 3; place /= shape[axis++]) rows[axis][lane] = place % shape[axis];
}

static void run_grid(Launch& launch, Memory& memory) {
  const int threads = launch.block[0] * launch.block[1] * launch.block[2];
  const u64 blocks = u64(launch.grid[0]) * launch.grid[1] * launch.grid[2];
  if (!blocks || !threads || threads > 1024) throw Fault{"a grid that CUDA refuses"};
  std::vector<Warp> warps((threads + 31) / 32);
  std::vector<u64> file(warps.size() * launch.register_count * 32);
  memory.local.resize(threads * launch.local_bytes);
  memory.shared.resize(launch.shared_bytes);
  for (size_t number = 0; number < warps.size(); number++) {
    Register* rows = (Register*)file.data() + number * launch.register_count;
    warps[number].registers = rows;
    for (int row = 0; row < launch.register_count; row++) fill(rows[row], launch.initial[row]);
    for (int at = 0; at < launch.parameter_count; at++)
      fill(rows[PARAMETERS + at], launch.parameters[at]);
    for (int axis = 0; axis < 3; axis++)
      fill(rows[NTID + axis], launch.block[axis]), fill(rows[NCTAID + axis], launch.grid[axis]);
    fill(rows[SHARED], u64(memory.shared.data()));
    for (int lane = 0; lane < 32; lane++) {
      unravel(rows + TID, lane, 32 * number + lane, launch.block);
      rows[LANE][lane] = lane;
      rows[LOCAL][lane] = u64(memory.local.data()) + (32 * number + lane) * launch.local_bytes;
    }
  }
  for (u64 block = blocks; block--;) {
    std::fill(memory.shared.begin(), memory.shared.end(), 0x7b);  // it must be written to be read
    for (size_t number = 0; number < warps.size(); number++) {
      Warp& warp = warps[number];
      for (int lane = 0; lane < 32; lane++) unravel(warp.registers + CTAID, lane, block, launch.grid);
      warp.alive = low_bits(std::min<int>(threads - 32 * number, 32));
      warp.send(~0u, 0);
    }
    for (u32 waiting = 1; waiting;) {
      waiting = 0;
      for (auto warp = warps.rbegin(); warp != warps.rend(); ++warp) {
        warp->at_barrier = 0;
        warp->run(launch, memory);
        waiting |= warp->at_barrier;
      }
    }
  }
}

extern "C" {

void run(Launch* launch) {
  Memory memory{launch->device, bool(launch->counts_traffic)};
  try {
    run_grid(*launch, memory);
  } catch (const Fault& fault) {
    launch->fault = fault.what;
  }
  launch->traffic = memory.traffic, launch->global_atomics = memory.global_atomics;
}

void allow(u64 start, u64 size, int device) { allocations[start] = {start, size, device}; }

void forbid(u64 start) { allocations.erase(start); }

// A callback made by ctypes cannot raise. So CuPy is given `launch_or_raise`, which calls the one
// in Python, and raises the exception that it returns.
using Callback = void*(u64, u32, u32, u32, u32, u32, u32, u32, u64, u64, u64);
Callback* launch_in_python;
extern char _Py_NoneStruct;
void *PyObject_Type(void*), PyErr_SetObject(void*, void*);

void* launch_or_raise(u64 function, u32 x, u32 y, u32 z, u32 a, u32 b, u32 c, u32 shared_bytes,
                      u64 stream, u64 parameters, u64 extra) {
  void* error = launch_in_python(function, x, y, z, a, b, c, shared_bytes, stream, parameters, extra);
  if (error == &_Py_NoneStruct) return error;
  PyErr_SetObject(PyObject_Type(error), error);
  return nullptr;
}
}
