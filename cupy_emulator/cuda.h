// What a kernel takes for granted from CUDA, for g++.

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __popc __builtin_popcount
#define memcpy __builtin_memcpy

struct Index { unsigned x; };
extern "C" Index blockIdx, threadIdx;

// Waits for the whole warp. Gives what each lane passed, and then a bit for each that passed non-0.
extern "C" const unsigned long long* meet_warp(unsigned mask, unsigned long long value);

template <class T> T __shfl_sync(unsigned mask, T x, int lane) {
  unsigned long long bits = 0;
  memcpy(&bits, &x, sizeof x);
  memcpy(&x, meet_warp(mask, bits) + (lane & 31), sizeof x);
  return x;
}

static inline unsigned __ballot_sync(unsigned mask, bool flag) { return meet_warp(mask, flag)[32]; }

// Only for the types that CUDA has them for.
#define ATOMIC(name, T, update) \
  static inline T name(T* cell, T x) { const T old = *cell; *cell = update; return old; }
ATOMIC(atomicAdd, unsigned, old + x)
ATOMIC(atomicAdd, unsigned long long, old + x)
ATOMIC(atomicAdd, double, old + x)
ATOMIC(atomicMax, unsigned long long, old > x ? old : x)

#define MATH(name) \
  static inline float name(float x) { return __builtin_##name##f(x); } \
  static inline double name(double x) { return __builtin_##name(x); }
MATH(fabs) MATH(floor) MATH(ceil) MATH(sqrt) MATH(exp) MATH(log) MATH(log1p) MATH(log2)
static inline float pow(float x, float y) { return __builtin_powf(x, y); }
static inline double pow(double x, double y) { return __builtin_pow(x, y); }

// CuPy compiles with -ftz=true: a float32 denormal is moved whole, but computed with as 0.
struct Flushing {
  float raw;
  Flushing() = default;
  template <class T> Flushing(T x) : raw((float)x) { raw = *this; }
  operator float() const { return fabs(raw) < 0x1p-126f ? __builtin_copysignf(0, raw) : raw; }
};

// The two conversions that the prelude writes in PTX.
static inline double widened(Flushing x) { return x.raw; }

static inline Flushing from_float16(unsigned short x) {
  const int exponent = x >> 10 & 31, digits = x & 1023;
  const float size = exponent == 31 ? (digits ? __builtin_nanf("") : __builtin_inff())
                     : exponent     ? __builtin_ldexpf(1024 + digits, exponent - 25)
                                    : __builtin_ldexpf(digits, -24);
  return x >> 15 ? -size : size;
}

#define float Flushing
