// The instructions that each lane carries out on its own registers.

// `ptx.INSTRUCTION` has the same fields. For `cvt.rzi.ftz.s32.f32`, the words are cvt, rzi, s32
// and f32. A load has its state space as the mode.
struct Instruction {
  u64 operation, mode, type, source_type;
  int64_t offset;  // of an address; for a branch, the place of its target
  int guard, guard_value, flushes, saturates, rounding, count;
  int operands[10];  // places in the register file, which holds the constants too
};

using Register = u64[32];

// One instruction, on the lanes of a warp that have reached it.
struct Step : Instruction {
  Register* registers;
  u32 lanes;

  u64* operand(int place) const { return registers[operands[place]]; }

  template <class Work> bool each_lane(Work work) const {
    for (int lane = 32; lane--;)
      if (lanes >> lane & 1) work(lane);
    return true;
  }

  // Sets the first operand to a formula of the next four.
  template <class Result, class A, class B = A, class C = A, class Formula>
  bool assign(Formula formula) const {
    u64 *out = operand(0), *a = operand(1), *b = operand(2), *c = operand(3), *d = operand(4);
    const bool flush = flushes;
    return each_lane([=](int i) {
      const Result result = formula(
          read_as<A>(a[i], flush), read_as<B>(b[i], flush), read_as<C>(c[i], flush), u32(d[i]));
      out[i] = bits_of(result, flush);
    });
  }
};

#define OF_OPERANDS(expression) [&](auto a, auto b, auto c, auto d) { return expression; }
#define GIVES(expression) return step.assign<T, T>(OF_OPERANDS(expression))
#define HOLDS(expression) return step.assign<bool, T>(OF_OPERANDS(expression))

template <class T> bool compare(const Step& step) {
  switch (step.mode) {
    case "eq"_word: HOLDS(a == b);
    case "ne"_word: HOLDS(a < b || a > b);
    case "lt"_word: case "lo"_word: HOLDS(a < b);
    case "le"_word: case "ls"_word: HOLDS(a <= b);
    case "gt"_word: case "hi"_word: HOLDS(a > b);
    case "ge"_word: case "hs"_word: HOLDS(a >= b);
    // These are the unordered ones, which hold for NaN too.
    case "equ"_word: HOLDS(!(a < b || a > b));
    case "neu"_word: HOLDS(a != b);
    case "ltu"_word: HOLDS(!(a >= b));
    case "leu"_word: HOLDS(!(a > b));
    case "gtu"_word: HOLDS(!(a <= b));
    case "geu"_word: HOLDS(!(a < b));
    case "num"_word: HOLDS(a == a && b == b);
    case "nan"_word: HOLDS(a != a || b != b);
  }
  return false;
}

template <class To, class From> bool convert(const Step& step) {
  return step.assign<To, From>([&](From given, auto...) -> To {
    if constexpr (std::is_integral_v<From>) {
      if constexpr (std::is_integral_v<To>) return step.saturates ? saturated<To>(given) : given;
      else return given;
    } else {
      double x = given;
      if (step.mode == "rzi"_word) x = std::trunc(x);
      if (step.mode == "rni"_word) x = std::nearbyint(x);
      if (step.mode == "rmi"_word) x = std::floor(x);
      if (step.mode == "rpi"_word) x = std::ceil(x);
      if constexpr (std::is_integral_v<To>) return saturated<To>(x);
      else return step.saturates ? std::fmin(std::fmax(x, 0), 1) : x;
    }
  });
}

template <class T> bool float_arithmetic(const Step& step) {
  using Real = std::conditional_t<std::is_floating_point_v<T>, T, double>;
  const bool keeps_nan = step.mode == "NaN"_word;
  switch (step.operation) {
    case "add"_word: GIVES(a + b);
    case "sub"_word: GIVES(a - b);
    case "mul"_word: GIVES(a * b);
    case "div"_word: GIVES(a / b);
    case "fma"_word: case "mad"_word: GIVES(std::fma(Real(a), Real(b), Real(c)));
    case "neg"_word: GIVES(-a);
    case "abs"_word: GIVES(std::fabs(Real(a)));
    case "min"_word: GIVES(keeps_nan && (a != a || b != b) ? NAN : std::fmin(Real(a), Real(b)));
    case "max"_word: GIVES(keeps_nan && (a != a || b != b) ? NAN : std::fmax(Real(a), Real(b)));
    case "copysign"_word: GIVES(std::copysign(Real(b), Real(a)));
    // A GPU only approximates some of these, to within an ulp or two.
    case "rcp"_word: GIVES(1 / a);
    case "sqrt"_word: GIVES(std::sqrt(double(a)));
    case "rsqrt"_word: GIVES(1 / std::sqrt(double(a)));
    case "ex2"_word: GIVES(std::exp2(double(a)));
    case "lg2"_word: GIVES(std::log2(double(a)));
    case "tanh"_word: GIVES(std::tanh(double(a)));
    case "testp"_word:
      if (step.mode == "finite"_word) HOLDS(std::isfinite(Real(a)));
      if (step.mode == "infinite"_word) HOLDS(std::isinf(Real(a)));
  }
  return false;
}

// `prmt` picks each byte of its result from those of two words, or fills it with one's sign.
inline u32 permuted(u64 bytes, u32 choices) {
  u32 result = 0;
  for (int place = 0; place < 4; place++, choices >>= 4) {
    const int8_t byte = bytes >> 8 * (choices & 7);
    result |= u32(uint8_t(choices & 8 ? byte >> 7 : byte)) << 8 * place;
  }
  return result;
}

inline u64 low_bits(u32 count) { return count >= 64 ? ~0ull : (1ull << count) - 1; }

template <class T> bool integer_arithmetic(const Step& step) {
  using Huge = std::conditional_t<std::is_signed_v<T>, __int128, unsigned __int128>;
  using Wide = std::conditional_t<std::is_signed_v<T>, int64_t, u64>;
  constexpr u32 width = 8 * sizeof(T);
  switch (step.operation) {
    case "add"_word: GIVES(u64(a) + b);
    case "sub"_word: GIVES(u64(a) - b);
    case "mul"_word: case "mad"_word:  // the addend of `mul` is the register that stays 0
      if (step.mode == "lo"_word) GIVES(u64(a) * b + c);
      if (step.mode == "hi"_word) GIVES((Huge(a) * b >> width) + c);
      return step.assign<Wide, T, T, Wide>(OF_OPERANDS(Wide(a) * b + c));
    case "div"_word: GIVES(b ? Huge(a) / b : -1);
    case "rem"_word: GIVES(b ? Huge(a) % b : -1);
    case "neg"_word: GIVES(-u64(a));
    case "abs"_word: GIVES(a < 0 ? -u64(a) : a);
    case "min"_word: GIVES(a < b ? a : b);
    case "max"_word: GIVES(a > b ? a : b);
    case "and"_word: GIVES(a & b);
    case "or"_word: GIVES(a | b);
    case "xor"_word: GIVES(a ^ b);
    case "not"_word: GIVES(step.type == "pred"_word ? !a : ~a);
    case "shl"_word: return step.assign<T, T, u32>(OF_OPERANDS(b < width ? u64(a) << b : 0));
    case "shr"_word: return step.assign<T, T, u32>(OF_OPERANDS(Huge(a) >> (b < width ? b : width)));
    case "shf"_word:  // a funnel shift, whose mode is its direction; only `wrap` is read
      if (step.mode == "l"_word) GIVES((u64(b) << 32 | a) << (c & 31) >> 32);
      GIVES((u64(b) << 32 | a) >> (c & 31));
    case "popc"_word: GIVES(__builtin_popcountll(a));
    case "clz"_word: GIVES(a ? __builtin_clzll(a) - (64 - width) : width);
    case "prmt"_word: GIVES(permuted(u64(b) << 32 | a, c));
    case "bfe"_word:  // shifts to the top and back, so that a signed field is extended
      return step.assign<T, T, uint8_t, uint8_t>(OF_OPERANDS(
          c && b < 64 ? Wide(u64(Wide(a) >> b) << (64 - c)) >> (64 - c) : 0));
    case "bfi"_word:
      return step.assign<T, T, T, uint8_t>(OF_OPERANDS(
          (b & ~(low_bits(d) << c)) | (a & low_bits(d)) << c));
  }
  return false;
}

// False for an instruction that is not known.
inline bool arithmetic(const Step& step) {
  return with_type(step.type, [&](auto example) {
    using T = decltype(example);
    switch (step.operation) {
      case "mov"_word: GIVES(a);
      case "selp"_word: return step.assign<T, T, T, uint8_t>(OF_OPERANDS(c ? a : b));
      case "setp"_word: return compare<T>(step);
      case "cvt"_word:
        return with_type(step.source_type, [&](auto x) { return convert<T, decltype(x)>(step); });
    }
    if constexpr (std::is_integral_v<T>) return integer_arithmetic<T>(step);
    else return float_arithmetic<T>(step);
  });
}
