// Loads, stores and atomics. Each is checked, and its traffic can be counted.

#include <map>
#include <vector>

constexpr u64 SECTOR = 32;  // bytes, the least that a GPU reads or writes
enum Access : uint8_t { READ = 1, WRITE = 2 };

struct Fault { const char* what; };

struct Allocation {
  u64 start = 0, size = 0;
  int device = 0;
  std::vector<uint8_t> sectors;  // how this launch has used each, if its traffic is counted

  bool holds(u64 address, u64 bytes) const {
    return address - start < size && address - start + bytes <= size;
  }
};

inline std::map<u64, Allocation> allocations;  // by their start

// The memory that one launch can reach.
struct Memory {
  int device;
  bool counts_traffic;
  std::vector<char> shared, local;
  Allocation* latest = nullptr;
  u64 traffic = 0, global_atomics = 0;

  char* checked(u64 space, u64 address, u64 bytes, int access) {
    if (space == "param"_word) return (char*)address;
    if (space == "shared"_word) address = u64(shared.data()) + u32(address);
    if (address % bytes) throw Fault{"a misaligned address"};
    if (space != "global"_word) {
      for (const auto* own : {&shared, &local})
        if (Allocation{u64(own->data()), own->size()}.holds(address, bytes)) return (char*)address;
      if (space == "shared"_word || space == "local"_word) throw Fault{"an access out of bounds"};
    }
    if (!latest || !latest->holds(address, bytes)) latest = find(address, bytes);
    if (counts_traffic) count(address, access);
    return (char*)address;
  }

  Allocation* find(u64 address, u64 bytes) const {
    auto found = allocations.upper_bound(address);
    if (found == allocations.begin() || !(--found)->second.holds(address, bytes))
      throw Fault{"an access out of bounds"};
    if (found->second.device != device) throw Fault{"an access to another device's memory"};
    return &found->second;
  }

  void count(u64 address, int access) {
    latest->sectors.resize(latest->size / SECTOR + 1);
    uint8_t& seen = latest->sectors[(address - latest->start) / SECTOR];
    traffic += SECTOR * __builtin_popcount(access & ~seen);
    seen |= access;
  }

  ~Memory() {
    if (counts_traffic)
      for (auto& [start, allocation] : allocations) allocation.sectors = {};
  }
};

// The first operand is the address, and the others are the `count` elements of a vector.
template <class T> bool transfer(const Step& step, Memory& memory, Access access) {
  return step.each_lane([&](int lane) {
    const u64 address = step.operand(0)[lane] + step.offset;
    T* cells = (T*)memory.checked(step.mode, address, step.count * sizeof(T), access);
    for (int place = 0; place < step.count; place++) {
      u64& held = step.operand(1 + place)[lane];
      if (access == READ) held = bits_of(cells[place]);
      else cells[place] = read_as<T>(held);
    }
  });
}

template <class T> T after_atomic(u64 how, T old, T a, T b) {
  switch (how) {
    case "add"_word: return old + a;
    case "min"_word: return old < a ? old : a;
    case "max"_word: return old > a ? old : a;
    case "exch"_word: return a;
    case "cas"_word: return old == a ? b : old;
  }
  throw Fault{"an instruction that is not known"};
}

// The operands are the address, the old value's register, and the amounts.
template <class T> bool atomic(const Step& step, Memory& memory) {
  if (step.mode != "shared"_word) memory.global_atomics += __builtin_popcount(step.lanes);
  return step.each_lane([&](int lane) {
    const u64 address = step.operand(0)[lane] + step.offset;
    T& cell = *(T*)memory.checked(step.mode, address, sizeof(T), READ | WRITE);
    const T old = cell, a = read_as<T>(step.operand(2)[lane]);
    cell = after_atomic(step.source_type, old, a, read_as<T>(step.operand(3)[lane]));
    step.operand(1)[lane] = bits_of(old);
  });
}

inline bool access_memory(const Step& step, Memory& memory) {
  return with_type(step.type, [&](auto example) {
    using T = decltype(example);
    if (step.operation == "atom"_word) return atomic<T>(step, memory);
    return transfer<T>(step, memory, step.operation == "ld"_word ? READ : WRITE);
  });
}
