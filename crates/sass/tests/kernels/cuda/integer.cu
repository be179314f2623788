// Integer and bit operations.
#include "cases.h"

using u128 = unsigned __int128;
template <class T> FN T least(T x, T y) { return x < y ? x : y; }
template <class T> FN T most(T x, T y) { return x > y ? x : y; }
FN u128 wide(u64 low, u64 high) { return (u128)high << 64 | low; }
FN u64 fold(u128 x) { return mix(x, x >> 64); }
FN u32 reversed(u32 x) { return FOLD(0, 0, 32, all << 1 | (x >> j & 1)); }
FN s32 highest(u32 x) { return FOLD(~0u, 0, 32, x >> j & 1 ? j : all); }
FN u32 ones(u32 count) { return count >= 32 ? ~0u : (1u << count) - 1; }
FN s32 clamp(s64 x, s64 low, s64 high) { return least(most(x, low), high); }
FN u32 permuted(u64 bytes, u32 selector) {
    return FOLD(0, 0, 4, ({
        u8 byte = bytes >> 8 * (selector >> 4 * j & 7);
        all | (u32)(selector >> 4 * j & 8 ? u8((s8)byte >> 7) : byte) << 8 * j;
    }));
}
// Applies an expression of x, y and z to each element of a, b and c.
#define EACH(type, value) FOLD(0, 0, 4 / sizeof(type), ({ \
    u32 at = 8 * sizeof(type) * j; s32 x = type(a >> at), y = type(b >> at), z = type(c >> at); \
    all | ((value) & ones(8 * sizeof(type))) << at; }))

SAME(add32, both(a + b + c, a - b - c))
SAME(add64, mix(A + B + C, A - B - C))
SAME(negate64, mix(-A, -A - B + 77))
SAME(add128, mix(fold(wide(A, B) + wide(C, A)), fold(wide(A, B) - wide(C, A) - wide(B, C))))
SAME(multiply32, both(a * b + c, c - a * b))
SAME(multiply64, A * B + C)
SAME(multiply_wide, mix((u64)a * b + C, (s64)sa * sb - C))
SAME(multiply128, fold(wide(A, B) * wide(C, A) + B))
SAME(multiply_high, mix(both((u64)a * b >> 32, (s64)sa * sb >> 32), (__int128)(s64)A * (s64)B >> 64))
SAME(scaled_add, mix(mix(A + (B << 3), A + ((s64)sb << 4)), both(a + (b << 5), a + (b >> 27))))
SAME(scaled_subtract, mix(mix(A - (B << 3), (B << 7) - A), both(a - (b << 5), a + (sb >> 3))))
SAME(divide32, b ? both(a / b, a % b) : 0)
SAME(divide32_signed, sb && sb != -1 ? both(sa / sb, sa % sb) : 0)
SAME(divide64, B ? mix(A / B, A % B) : 0)
SAME(divide64_signed, B && ~B ? mix((s64)A / (s64)B, (s64)A % (s64)B) : 0)
SAME(divide_by_constant, mix(mix(A / 7, (s64)B % 1000), both(a / 10, sb / 12)))
SAME(compare32, (a < b) | (sa < sb) << 1 | (a == c) << 2 | (sa >= sc && b != c) << 3 | (a > b) != (b <= c) << 4)
SAME(compare64, (A < B) | ((s64)A <= (s64)B) << 1 | (A == C) << 2 | (B != C) << 3 | ((s64)B > (s64)C) << 4 | (A >= C) << 5)
SAME(extremes, mix(mix(least(A, B), most<s64>(A, B)), both(least(sa, sb), most(a, b))))
SAME(extremes_of_three, both(most(most(sa, sb), sc), least(a + b, c)))
SAME(absolute, mix((s64)A < 0 ? -A : A, sa < 0 ? -a : a))
SAME(logic, mix(A & B | ~C, (A ^ B) & (B | C) ^ 0x1234))
SAME(shift32, mix(both(a << b % 32, a >> b % 32), both(sa >> b % 32, sa >> 7)))
SAME(shift64, mix(mix(A << b % 64, A >> b % 64), (s64)A >> b % 64))
SAME(shift64_fixed, mix(mix(A << 5 ^ B << 37, A >> 9 ^ B >> 41), (s64)A >> 11 ^ (s64)B >> 63))
SAME(narrow, mix(both((s8)a + (u8)(b >> 8), (s16)a * (u16)(b >> 16)), (s16)(A >> 40)))
SAME(flags, FOLD(0, 0, 7, a >> j & 1 ? all * 3 + b : all ^ c))
SAME(uniform, mix(mix(U * V + (U >> (v & 63)), U / (v | 1)), (u < v ? u << 3 : v ^ u) + (U < V)) + (u32)(s8)u + i)
SAME(uniform_loop, FOLD(a, u % 8, 9 + v % 8, all + (U << j) + (j * v > u ? u : j)))

PAIR(count_bits, both(__popc(a), __popcll(B)), both(__builtin_popcount(a), __builtin_popcountll(B)))
PAIR(reverse, both(__brev(a), __brev(u)), both(reversed(a), reversed(u)))
PAIR(leading_zeros, both(__clz(a), __clz(v) + __popc(u)), both(31 - highest(a), 31 - highest(v) + __builtin_popcount(u)))
PAIR(find_signed, PTX32("bfind.s32 %0, %1;", "r"(a)), (u32)highest(sa < 0 ? ~a : a))
PAIR(find_distance, PTX32("bfind.shiftamt.u32 %0, %1;", "r"(a)), a ? 31 - highest(a) : ~0u)
PAIR(shift_clamped, both(PTX32("shl.b32 %0, %1, %2;", "r"(a), "r"(b)), PTX32("shr.s32 %0, %1, %2;", "r"(a), "r"(b))),
     both(b < 32 ? a << b : 0, sa >> least(b, 31u)))
PAIR(shift64_clamped, mix(PTX64("shl.b64 %0, %1, %2;", "l"(A), "r"(b)), PTX64("shr.s64 %0, %1, %2;", "l"(A), "r"(b))),
     mix(b < 64 ? A << b : 0, (s64)A >> least(b, 63u)))
PAIR(funnel, both(__funnelshift_l(a, b, c), __funnelshift_rc(a, b, c)), both(both(a, b) << c % 32 >> 32, both(a, b) >> least(c, 32u)))
PAIR(extract, PTX32("bfe.u32 %0, %1, %2, %3;", "r"(a), "r"(b % 32), "r"(c % 40)), a >> b % 32 & ones(c % 40))
PAIR(extract_signed, PTX32("bfe.s32 %0, %1, %2, %3;", "r"(a), "r"(b % 16), "r"(c % 16 + 1)), u32(s32(a >> b % 16 << (31 - c % 16)) >> (31 - c % 16)))
PAIR(insert, PTX32("bfi.b32 %0, %1, %2, %3, 9;", "r"(a), "r"(b), "r"(c % 32)), b & ~(511u << c % 32) | (a & 511) << c % 32)
PAIR(mask, both(PTX32("bmsk.clamp.b32 %0, %1, %2;", "r"(a), "r"(b)), PTX32("bmsk.wrap.b32 %0, %1, %2;", "r"(a), "r"(b))),
     both(a < 32 ? ones(b) << a : 0, ones(b % 32) << a % 32))
PAIR(extend, PTX32("szext.wrap.s32 %0, %1, %2;", "r"(a), "r"(b)), b % 32 ? u32(s32(a << -b % 32) >> -b % 32) : 0)
PAIR(permute, PTX32("prmt.b32 %0, %1, %2, %3;", "r"(a), "r"(b), "r"(c)), permuted(both(a, b), c))
PAIR(permute_forward, PTX32("prmt.b32.f4e %0, %1, %2, %3;", "r"(a), "r"(b), "r"(c)), u32(both(a, b) >> c % 4 * 8))
PAIR(add_saturated, PTX32("add.sat.s32 %0, %1, %2;", "r"(a), "r"(b)), (u32)clamp((s64)sa + sb, INT32_MIN, INT32_MAX))
PAIR(carry_chain, PTX64("{.reg .u32 l, h; add.cc.u32 l, %1, %2; madc.hi.cc.u32 l, %1, %2, %3; addc.u32 h, 0, 0; mov.b64 %0, {l, h};}", "r"(a), "r"(b), "r"(c)),
     ((u64)a * b >> 32) + c + ((u64)a + b >> 32))
PAIR(borrow_chain, PTX64("{.reg .u32 l, h; sub.cc.u32 l, %1, %2; subc.u32 h, %3, %1; mov.b64 %0, {l, h};}", "r"(a), "r"(b), "r"(c)), both(a, c) - both(b, a))
PAIR(multiply_add_high, PTX32("mad.hi.s32 %0, %1, %2, %3;", "r"(a), "r"(b), "r"(c)), u32(((s64)sa * sb >> 32) + c))
PAIR(multiply24, (u32)__mul24(a, b), u32((s32(a << 8) >> 8) * (s32(b << 8) >> 8)))
PAIR(difference, both(__sad(a, b, c), __usad(a, b, c)), both(most(sa, sb) - least(sa, sb) + c, most(a, b) - least(a, b) + c))
PAIR(byte_differences, both(__vabsdiffu4(a, b), __vabsdiffs4(a, b)), both(EACH(u8, abs(x - y)), EACH(s8, abs(x - y))))
PAIR(byte_difference_sum, __vsadu4(a, b), FOLD(0, 0, 4, all + abs(u8(a >> 8 * j) - u8(b >> 8 * j))))
PAIR(dot4, PTX32("dp4a.s32.u32 %0, %1, %2, %3;", "r"(a), "r"(b), "r"(c)), (u32)FOLD(c, 0, 4, all + s8(a >> 8 * j) * u8(b >> 8 * j)))
PAIR(dot2, PTX32("dp2a.hi.u32.s32 %0, %1, %2, %3;", "r"(a), "r"(b), "r"(c)), (u32)FOLD(c, 0, 2, all + u16(a >> 16 * j) * s8(b >> 16 + 8 * j)))
PAIR(packed_add, both(__vadd2(a, b), __vsub2(a, b)), both(EACH(u16, x + y), EACH(u16, x - y)))
PAIR(packed_saturated, both(__vaddss2(a, b), __vsubus4(a, b)), both(EACH(s16, clamp(x + y, -32768, 32767)), EACH(u8, most(x - y, 0))))
PAIR(packed_extremes, both(__vmins2(a, b), __vimax3_u16x2(a, b, c)), both(EACH(s16, least(x, y)), EACH(u16, most(most(x, y), z))))
PAIR(packed_relu, both(__viaddmax_s16x2_relu(a, b, c), __vimin3_s32_relu(a, b, c)),
     both(EACH(s16, most(most<s32>(s16(x + y), z), 0)), most(least(least(sa, sb), sc), 0)))
PAIR(extreme_with_side, ({ bool side; u32 m = __vibmax_s32(a, b, &side); both(m, side); }), both(most(sa, sb), sa >= sb))
PAIR(packed_with_sides, ({ bool high, low; u32 m = __vibmin_u16x2(a, b, &high, &low); both(m, 2 * high + low); }),
     both(EACH(u16, least(x, y)), 2 * (a >> 16 <= b >> 16) + ((u16)a <= (u16)b)))
PAIR(saturate, both(PTX32("cvt.sat.s8.s32 %0, %1;", "r"(a)), PTX32("cvt.sat.u16.s32 %0, %1;", "r"(a))), both(clamp(sa, -128, 127), clamp(sa, 0, 65535)))
PAIR(pack_bytes, PTX32("cvt.pack.sat.s8.s32.b32 %0, %1, %2, %3;", "r"(a), "r"(b), "r"(c)), c << 16 | (u8)clamp(sa, -128, 127) << 8 | (u8)clamp(sb, -128, 127))
PAIR(pack_halves, PTX32("cvt.pack.sat.u16.s32 %0, %1, %2;", "r"(a), "r"(b)), u32(clamp(sa, 0, 65535) << 16 | clamp(sb, 0, 65535)))
PAIR(pack_nibbles, PTX32("cvt.pack.sat.u4.s32.b32 %0, %1, %2, %3;", "r"(a), "r"(b), "r"(c)), c << 8 | clamp(sa, 0, 15) << 4 | clamp(sb, 0, 15))

SAME(narrow_to_float, mix(mix(bits((float)(s8)(a >> 8)), bits((float)(u16)(a >> 16))), mix(bits((double)sa), bits((double)a))))
#define TO_FLOAT(r, mode)                                                                          \
    PAIR(int_to_float_##r, __int2float_##r(sa), ROUNDED(mode, (float)sa))                          \
    PAIR(unsigned_to_float_##r, __uint2float_##r(a), ROUNDED(mode, (float)a))                      \
    PAIR(long_to_float_##r, __ll2float_##r(A), ROUNDED(mode, (float)(s64)A))                       \
    PAIR(unsigned_long_to_float_##r, __ull2float_##r(A), ROUNDED(mode, (float)(long double)A))     \
    PAIR(long_to_double_##r, __ll2double_##r(A), ROUNDED(mode, (double)(s64)A))                    \
    PAIR(unsigned_long_to_double_##r, __ull2double_##r(A), ROUNDED(mode, (double)(long double)A))
EACH_ROUNDING(TO_FLOAT)
