// Double precision.
#define MORE_OPERANDS double x = as<double>(A), y = as<double>(B), z = as<double>(C)
#include "cases.h"

FN double smaller(double p, double q) { return p != p ? q : q != q ? p : p < q || p == q && as<s64>(p) < 0 ? p : q; }

#define ARITHMETIC(r, mode)                                                                        \
    PAIR(add_##r, __dadd_##r(x, -y), ROUNDED(mode, x - y))                                         \
    PAIR(multiply_##r, __dmul_##r(x, y), ROUNDED(mode, x * y))                                     \
    PAIR(fused_##r, __fma_##r(-x, fabs(y), z), ROUNDED(mode, fma(-x, fabs(y), z)))                 \
    PAIR(divide_##r, __ddiv_##r(x, y), ROUNDED(mode, x / y))                                       \
    PAIR(reciprocal_##r, __drcp_##r(x), ROUNDED(mode, 1 / x))                                      \
    PAIR(root_##r, __dsqrt_##r(x), ROUNDED(mode, sqrt(x)))                                         \
    PAIR(to_float_##r, __double2float_##r(x), ROUNDED(mode, (float)x))                             \
    PAIR(to_int_##r, __double2int_##r(x), saturated<s32>(ROUNDED(mode, nearbyint(x)), -0x1p31, 0x1p31, 1u << 31)) \
    PAIR(to_unsigned_long_##r, __double2ull_##r(x), saturated<u64>(ROUNDED(mode, nearbyint(x)), 0, 0x1p64, 1ull << 63))
EACH_ROUNDING(ARITHMETIC)

SAME(uniform_operands, fma(x, as<double>(U), y) + as<double>(V))
SAME(constants, fma(x, 3.5, y) * 0.1 + 7)
SAME(whole, mix(mix(bits(floor(x)), bits(ceil(x))), mix(mix(bits(trunc(x)), bits(rint(x))), bits(round(x)))))
SAME(compare, (x < y) | (x <= y) << 1 | (x == y) << 2 | (x != z) << 3 | !(x >= z) << 4 | (y != y) << 5 | (fabs(x) > 2) << 6)
SAME(modulo, fmod(x, y))
PAIR(minimum, fmin(x, y), smaller(x, y))
PAIR(maximum, fmax(x, y), -smaller(-x, -y))

#define LIBM(function) SAME(near_##function, function(x))
LIBM(sin) LIBM(cos) LIBM(tan) LIBM(exp) LIBM(expm1) LIBM(log) LIBM(log1p) LIBM(acos) LIBM(atan)
LIBM(cosh) LIBM(tanh) LIBM(erf) LIBM(cbrt)
SAME(near_pow, x == x && y == y ? pow(x, y) : 0)
PAIR(near_rsqrt, rsqrt(x), 1 / sqrt(x))
