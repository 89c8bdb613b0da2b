// What every generated kernel may call. It includes no header, so that it compiles quickly.

typedef long long i64;
typedef unsigned long long u64;
#define DEVICE static __device__ __forceinline__

#ifdef __CUDACC_RTC__
// CuPy compiles with -ftz=true, under which a plain cast turns a denormal score into 0.
DEVICE double widened(float x) {
  double wide;
  asm("cvt.f64.f32 %0, %1;" : "=d"(wide) : "f"(x));
  return wide;
}

DEVICE float from_float16(unsigned short x) {
  float single;
  asm("cvt.f32.f16 %0, %1;" : "=f"(single) : "h"(x));
  return single;
}
#endif

template <class To, class From> DEVICE To bitcast(From x) {
  To same;
  memcpy(&same, &x, sizeof same);
  return same;
}

DEVICE float from_bfloat16(unsigned short x) { return bitcast<float>((unsigned)x << 16); }

// C leaves the cast undefined for NaN and out of range.
DEVICE i64 truncated(double x) { return x >= -0x1p63 && x < 0x1p63 ? (i64)x : 0; }

template <class T> DEVICE T add(T a, T b) { return a + b; }
template <class T> DEVICE T minimum(T a, T b) { return a < b || a != a ? a : b; }
template <class T> DEVICE T maximum(T a, T b) { return a > b || a != a ? a : b; }

template <class T> DEVICE T logaddexp(T a, T b) {
  const T apart = a == b ? (T)0 : (T)fabs(a - b);
  return maximum(a, b) + log1p(exp(-apart));
}

// Every index that comes from data goes through this, so that bad input stays in bounds.
DEVICE i64 within(i64 index, i64 size) { return minimum(maximum(index, 0LL), size - 1); }

// Searches in sorted keys

template <bool through, class T> DEVICE i64 bisect(const T* keys, T needle, i64 low, i64 high) {
  while (low < high) {
    const i64 middle = (low + high) >> 1;
    if (through ? keys[middle] > needle : keys[middle] >= needle) high = middle;
    else low = middle + 1;
  }
  return low;
}

// Ties are short more often than not, so these two gallop from a place known to be near.
template <class T> DEVICE i64 tie_stop(const T* keys, T needle, i64 low, i64 size) {
  i64 step = 1;
  for (; low + step <= size && keys[low + step - 1] <= needle; step *= 2) low += step;
  return bisect<true>(keys, needle, low, minimum(low + step - 1, size));
}

template <class T> DEVICE i64 tie_start(const T* keys, T needle, i64 high) {
  i64 step = 1;
  for (; step <= high && keys[high - step] >= needle; step *= 2) high -= step;
  return bisect<false>(keys, needle, maximum(high - step + 1, 0LL), high);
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

template <class T> DEVICE void keep_least(T& least, i64& place, T x, i64 at) {
  if (x < least || (x == least && at < place)) least = x, place = at;
}

template <class T> DEVICE void warp_least(T& least, i64& place, int lane) {
  for (int apart = 1; apart < 32; apart *= 2) {
    const T x = from_lane(least, lane ^ apart);
    const i64 at = from_lane(place, lane ^ apart);
    keep_least(least, place, x, at);
  }
}

// The lane's place among the members so far, whose number `count` holds for the whole warp.
DEVICE i64 warp_rank(i64& count, bool member, int lane) {
  const unsigned members = __ballot_sync(~0u, member);
  const i64 rank = count + __popc(members & ((1u << lane) - 1));
  count += __popc(members);
  return rank;
}
