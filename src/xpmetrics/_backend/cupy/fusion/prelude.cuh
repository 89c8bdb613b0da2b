// What every generated kernel may call. It includes no header, so that it compiles quickly.
// `Index` is defined ahead of it: an int, unless the kernel has an array too long for that.

typedef long long i64;
typedef unsigned long long u64;
#define DEVICE static __device__ __forceinline__

// CuPy compiles with -ftz=true, under which a plain cast turns a denormal score into 0.
DEVICE double widened(float x) {
  double wide;
  asm("cvt.f64.f32 %0, %1;" : "=d"(wide) : "f"(x));
  return wide;
}

// That flag also has comparisons and arithmetic take a float32 denormal for 0. These are the same
// instructions without it.
#define TEST(name, how) \
  DEVICE bool name(float a, float b) { \
    unsigned holds; \
    asm("{ .reg .pred p; setp." how ".f32 p, %1, %2; selp.u32 %0, 1, 0, p; }" \
        : "=r"(holds) : "f"(a), "f"(b)); \
    return holds; \
  }
TEST(is_equal, "eq") TEST(is_less, "lt") TEST(is_at_most, "le")

#define ARITHMETIC(name, how) \
  DEVICE float name(float a, float b) { \
    float result; \
    asm(how ".rn.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b)); \
    return result; \
  }
ARITHMETIC(plus, "add") ARITHMETIC(minus, "sub") ARITHMETIC(times, "mul") ARITHMETIC(over, "div")

DEVICE float narrowed(double x) {
  float single;
  asm("cvt.rn.f32.f64 %0, %1;" : "=f"(single) : "d"(x));
  return single;
}

DEVICE float from_float16(unsigned short x) {
  float single;
  asm("cvt.f32.f16 %0, %1;" : "=f"(single) : "h"(x));
  return single;
}

template <class To, class From> DEVICE To bitcast(From x) {
  To same;
  memcpy(&same, &x, sizeof same);
  return same;
}

DEVICE float from_bfloat16(unsigned short x) { return bitcast<float>((unsigned)x << 16); }

DEVICE double infinity() { return bitcast<double>(0x7ffULL << 52); }
DEVICE int exponent_bits(double x) { return bitcast<u64>(x) >> 52 & 0x7ff; }

template <class T> DEVICE bool is_finite(T x) { return true; }
DEVICE bool is_finite(float x) { return fabsf(x) < (float)infinity(); }
DEVICE bool is_finite(double x) { return fabs(x) < infinity(); }

// C leaves the cast undefined for NaN and out of range.
DEVICE i64 truncated(double x) { return x >= -0x1p63 && x < 0x1p63 ? (i64)x : 0; }

template <class T> DEVICE T add(T a, T b) { return a + b; }
template <class T> DEVICE bool is_less(T a, T b) { return a < b; }
template <class T> DEVICE T minimum(T a, T b) { return is_less(a, b) || a != a ? a : b; }
template <class T> DEVICE T maximum(T a, T b) { return is_less(b, a) || a != a ? a : b; }

template <class T> DEVICE T logaddexp(T a, T b) {
  const T apart = a == b ? (T)0 : (T)fabs(a - b);
  return maximum(a, b) + log1p(exp(-apart));
}

// Every index that comes from data goes through this, so that bad input stays in bounds.
template <class T> DEVICE Index within(T index, Index size) {
  return minimum<T>(maximum<T>(index, 0), size - 1);
}

// Neighbouring elements, which a lane loads or stores 16 bytes at a time.
template <class T, int count> struct alignas(sizeof(T) * count < 16 ? sizeof(T) * count : 16) Pack {
  T items[count];
};

template <int count, class T> DEVICE bool starts_pack(const T* address) {
  return (u64)address % alignof(Pack<T, count>) == 0;
}

// Division by a number that many elements share. A division takes some ten float64 instructions,
// which most cards run slowly. With the divisor's rounded reciprocal it takes three: the remainder
// of the first quotient is exact, and corrects it to the rounded one. That holds unless something
// overflows or underflows, so far from 1 the plain division is used.

DEVICE bool is_moderate(double x) { return (unsigned)(exponent_bits(x) - (1023 - 400)) < 800; }

DEVICE double reciprocal(double b) { return is_moderate(b) ? 1 / b : infinity(); }

static __device__ __noinline__ double plainly_divided(double a, double b) { return a / b; }

DEVICE double divided(double a, double b, double reciprocal) {
  const double rough = a * reciprocal;
  if (is_moderate(rough)) return fma(fma(-rough, b, a), reciprocal, rough);
  return bitcast<u64>(rough) << 1 || bitcast<u64>(a) << 1 ? plainly_divided(a, b) : rough;
}

// A product of numbers up to 1, as (high + low) / 2^scale. The low part holds what each step rounds
// away, or the logarithm of a product near 1 would lose its digits.
struct Product { double high = 1, low = 0; i64 scale = 0; };

DEVICE void multiply(Product& product, double x) {
  const double high = product.high * x;
  product.low = fma(product.low, x, fma(product.high, x, -high));
  product.high = high;
}

// Brings the high part back to 0.5 or more. Sixteen factors of 2^-52 cannot underflow from there.
DEVICE void rescale(Product& product) {
  const int bits = maximum(1022 - exponent_bits(product.high), 0);
  const double power = bitcast<double>((u64)(1023 + bits) << 52);
  product.high *= power, product.low *= power, product.scale += bits;
}

DEVICE double logarithm(const Product& product) {
  return log(product.high) + product.low / product.high - product.scale * 0.6931471805599453;
}

// A sum of exp(logit - shift) in one pass, whose shift follows the largest logit so far.
template <class T> struct Powers { T top = -infinity(), shift = -infinity(); double total = 0; };

// Two infinite logits are level, though their difference is no number.
static __device__ __noinline__ double power_below(double x, double top) {
  return x == top ? 1 : exp(x - top);
}

template <class T> DEVICE void add_power(Powers<T>& powers, T x, bool counts) {
  if (x > powers.top) {
    // The shift is that of `Backend.softmax_rivals`, which gives the reason for it.
    const T shift = floor(x < -32 ? x : maximum<T>(x - 32, 0));
    if (shift != powers.shift && powers.total) powers.total *= power_below(powers.shift, shift);
    powers.top = x, powers.shift = shift;
  }
  const T power = exp(x == powers.shift ? 0 : x - powers.shift);
  if (counts) powers.total += power;
}

// Searches in sorted keys

template <bool through, class T>
DEVICE Index bisect(const T* keys, T needle, Index low, Index high) {
  while (low < high) {
    const Index middle = low + ((high - low) >> 1);
    if (through ? keys[middle] > needle : keys[middle] >= needle) high = middle;
    else low = middle + 1;
  }
  return low;
}

// Ties are short more often than not, so these two gallop from a place known to be near.
template <class T> DEVICE Index tie_stop(const T* keys, T needle, Index low, Index size) {
  Index step = 1;
  for (; step <= size - low && keys[low + step - 1] <= needle; step *= 2) low += step;
  return bisect<true>(keys, needle, low, low + minimum(step - 1, size - low));
}

template <class T> DEVICE Index tie_start(const T* keys, T needle, Index high) {
  Index step = 1;
  for (; step <= high && keys[high - step] >= needle; step *= 2) high -= step;
  return bisect<false>(keys, needle, maximum<Index>(high - step + 1, 0), high);
}

// Steps that all 32 lanes of a warp take together

template <class T> DEVICE T from_lane(T x, int lane) { return (T)__shfl_sync(~0u, x, lane); }

template <class T, T join(T, T)> DEVICE T warp_fold(T x, int lane) {
  for (int apart = 1; apart < 32; apart *= 2) x = join(x, from_lane(x, lane ^ apart));
  return x;
}

template <class T, T join(T, T)> DEVICE T warp_scan(T x, int lane) {
  for (int apart = 1; apart < 32; apart *= 2) {
    const T earlier = from_lane(x, (lane - apart) & 31);
    if (lane >= apart) x = join(earlier, x);
  }
  return x;
}

template <class T> DEVICE void keep_least(T& least, Index& place, T x, Index at) {
  if (x < least || (x == least && at < place)) least = x, place = at;
}

template <class T> DEVICE void warp_least(T& least, Index& place, int lane) {
  for (int apart = 1; apart < 32; apart *= 2) {
    const T x = from_lane(least, lane ^ apart);
    const Index at = from_lane(place, lane ^ apart);
    keep_least(least, place, x, at);
  }
}

// The lane's place among the members so far, whose number `count` holds for the whole warp.
DEVICE Index warp_rank(Index& count, bool member, int lane) {
  const unsigned members = __ballot_sync(~0u, member);
  const Index rank = count + __popc(members & ((1u << lane) - 1));
  count += __popc(members);
  return rank;
}

// A histogram that a block keeps in shared memory, so that few atomics reach global memory

DEVICE void clear_histogram(unsigned* own, Index size) {
  for (Index cell = threadIdx.x; cell < size; cell += blockDim.x) own[cell] = 0;
  __syncthreads();
}

DEVICE void add_histogram(const unsigned* own, Index size, unsigned* total) {
  __syncthreads();
  for (Index cell = threadIdx.x; cell < size; cell += blockDim.x)
    if (own[cell]) atomicAdd(total + cell, own[cell]);
}
