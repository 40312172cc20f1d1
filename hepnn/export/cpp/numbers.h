// ---- Numbers. A missing one is NaN, and a condition is 0, 1 or NaN.

using Integer = long double;  // holds every 64-bit integer, and NaN
using Key = std::uint64_t;
constexpr double missing = std::numeric_limits<double>::quiet_NaN();
constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double pi = 3.141592653589793;

[[noreturn]] inline void refuse(const std::string& why) { throw std::runtime_error("hepnn: " + why); }

template <class... T> bool is_missing(T... x) { return (std::isnan(x) || ...); }
template <class T> bool holds(T x) { return x != 0 && !std::isnan(x); }
template <class T> double negated(T x) { return is_missing(x) ? missing : x == 0; }
template <class A, class B> double both(A a, B b) { return a == 0 || b == 0 ? 0 : is_missing(a, b) ? missing : 1; }
template <class A, class B> double either(A a, B b) { return holds(a) || holds(b) ? 1 : is_missing(a, b) ? missing : 0; }

// A placeholder such as -999.9 may have been stored as a float.
template <class T> T unless(T x, double placeholder) { return x == placeholder || x == float(placeholder) ? missing : x; }

inline double larger(double a, double b) { return is_missing(a, b) ? missing : std::max(a, b); }
inline double smaller(double a, double b) { return is_missing(a, b) ? missing : std::min(a, b); }
inline double power(double a, double b) { return is_missing(a, b) ? missing : std::pow(a, b); }

// As in Python, the remainder has the divisor's sign.
template <class T> T modulo(T a, T b) {
  const T rest = std::fmod(a, b);
  return rest == 0 ? std::copysign(T(0), b) : (rest < 0) != (b < 0) ? rest + b : rest;
}

template <class T> T floor_divide(T a, T b) {
  if (b == 0) return a / b;
  const T rest = std::fmod(a, b);
  const T quotient = std::round((a - rest) / b - (rest != 0 && (rest < 0) != (b < 0)));
  return quotient == 0 ? std::copysign(T(0), a / b) : quotient;
}

// Where long double is only a double, as on Apple's processors, the limit is 53 bits.
inline Integer exact(Integer x) {
  constexpr Integer limit = std::numeric_limits<Integer>::digits < 64 ? 0x1p53L : 0x1p64L;
  if (std::fabs(x) >= limit) refuse("an integer has too many bits");
  return x == 0 ? 0 : x;  // never -0
}

inline Integer whole_part(double x) { return std::fabs(x) < 0x1p63 ? exact(std::trunc(x)) : missing; }

__extension__ using Bits = __int128;
inline Bits bits(Integer x) {
  if (x != std::trunc(x)) refuse("&, |, << and >> need whole numbers");
  return x < 0 ? -1 - Bits(Key(-1 - x)) : Bits(Key(x));
}
inline Integer from_bits(Bits x) { return x < 0 ? -1 - Integer(Key(-1 - x)) : Integer(Key(x)); }
inline Integer bits_and(Integer a, Integer b) { return is_missing(a, b) ? missing : from_bits(bits(a) & bits(b)); }
inline Integer bits_or(Integer a, Integer b) { return is_missing(a, b) ? missing : from_bits(bits(a) | bits(b)); }
inline Integer shift_left(Integer a, Integer b) { return b >= 0 ? exact(std::ldexp(a, int(std::min(b, 64.0L)))) : missing; }
inline Integer shift_right(Integer a, Integer b) { return b >= 0 ? std::floor(std::ldexp(a, -int(std::min(b, 64.0L)))) : missing; }

// ---- The hash that gives an event its fold.

inline Key mix(Key z) {
  z += 0x9E3779B97F4A7C15;
  z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9;
  z = (z ^ (z >> 27)) * 0x94D049BB133111EB;
  return z ^ (z >> 31);
}

inline Key float_bits(double x) {
  const float single = float(x == 0 ? 0 : x);
  std::uint32_t word;
  std::memcpy(&word, &single, sizeof word);
  return is_missing(x) ? 0x7FC00000 : word;
}

template <class T> Key id_bits(T id) {
  if (is_missing(id)) refuse("an event id is missing or NaN");
  const bool whole = !std::is_same_v<T, double> || std::fabs(id) < 0x1p63;
  return whole && id == std::rint(id) ? Key(bits(id)) : float_bits(double(id));
}
