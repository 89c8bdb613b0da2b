// PTX's types. A register holds 64 bits, and an instruction says how to read them.

#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

using u32 = uint32_t;
using u64 = uint64_t;

// A word of up to eight letters as one number, so that a `switch` can choose by it.
constexpr u64 operator""_word(const char* letters, size_t count) {
  u64 word = 0;
  while (count--) word = word << 8 | (unsigned char)letters[count];
  return word;
}

// A float of 16 bits. Arithmetic on it is done in double, and rounded when it is stored.
template <int fraction_bits> struct Narrow {
  static constexpr int infinite = (1 << (15 - fraction_bits)) - 1, bias = infinite / 2;
  uint16_t bits;

  Narrow() = default;

  Narrow(double x) {
    const double size = std::fabs(x);
    const int exponent = size == 0 || !std::isfinite(x) ? -bias : std::ilogb(size);
    const int scale = exponent > -bias ? exponent : 1 - bias;  // denormals share the least scale
    // A fraction that rounds up to 2 carries into the exponent, as it should.
    const double steps = std::nearbyint(std::ldexp(size, fraction_bits - scale));
    const double code = steps + std::ldexp(scale + bias - 1, fraction_bits);
    const int rounded = std::fmin(code, infinite << fraction_bits);
    bits = x != x ? 0x7fff : std::signbit(x) << 15 | rounded;
  }

  operator double() const {
    const int exponent = (bits & 0x7fff) >> fraction_bits, one = 1 << fraction_bits;
    const int fraction = bits & (one - 1);
    double size = std::ldexp(fraction, 1 - bias - fraction_bits);
    if (exponent) size = std::ldexp(one + fraction, exponent - bias - fraction_bits);
    if (exponent == infinite) size = fraction ? NAN : INFINITY;
    return bits >> 15 ? -size : size;
  }
};

template <class T> T read_as(u64 bits, bool flushes = false) {
  T x;
  std::memcpy(&x, &bits, sizeof x);
  if constexpr (std::is_same_v<T, float>)
    if (flushes && !(bits & 0x7f800000)) return std::copysign(0.0f, x);
  return x;
}

// Integers are extended to 64 bits, as a narrow load fills a wider register.
template <class T> u64 bits_of(T x, bool flushes = false) {
  if constexpr (std::is_integral_v<T>) return x;
  u64 bits = 0;
  std::memcpy(&bits, &x, sizeof x);
  const bool is_denormal = std::is_same_v<T, float> && !(bits & 0x7f800000);
  return flushes && is_denormal ? bits & 0x80000000 : bits;
}

// A GPU clamps a float to the range of an integer type. NaN gives 0, or the sign bit of 64.
template <class T> T saturated(double x) {
  using Limits = std::numeric_limits<T>;
  if (x != x) return sizeof(T) == 8 ? T(1ull << 63) : 0;
  return x >= (double)Limits::max() ? Limits::max() : x <= Limits::min() ? Limits::min() : T(x);
}

// Calls `work` with a value of the named type. False if there is no such type.
template <class Work> bool with_type(u64 name, Work work) {
  switch (name) {
    case "pred"_word: case "b8"_word: case "u8"_word: return work(uint8_t());
    case "b16"_word: case "u16"_word: return work(uint16_t());
    case "b32"_word: case "u32"_word: return work(uint32_t());
    case "b64"_word: case "u64"_word: return work(uint64_t());
    case "s8"_word: return work(int8_t());
    case "s16"_word: return work(int16_t());
    case "s32"_word: return work(int32_t());
    case "s64"_word: return work(int64_t());
    case "f16"_word: return work(Narrow<10>());
    case "bf16"_word: return work(Narrow<7>());
    case "f32"_word: return work(float());
    case "f64"_word: return work(double());
  }
  return false;
}
