/* The F extension in full: NaNs, every rounding mode, the flags and their control registers. */
#include <fenv.h>
#include <math.h>

#include "machine.h"

enum { INEXACT = 1, UNDERFLOWED = 2, OVERFLOWED = 4, DIVIDED_BY_ZERO = 8, INVALID = 16 };
enum { NEAREST_EVEN, TOWARD_ZERO, DOWN, UP, NEAREST_AWAY, DYNAMIC = 7 };
enum { ADD = 0x00, SUB = 0x04, MUL = 0x08, DIV = 0x0c, MIN_MAX = 0x14, SQRT = 0x2c, COMPARE = 0x50, TO_INTEGER = 0x60,
       FROM_INTEGER = 0x68, CLASSIFY = 0x70, FUSED = 0x80 };
#define CANONICAL_NAN 0x7fc00000u

/* Flags gather in the host's status register while a tile runs. */
void collect_float_flags(tile *tile) {
    int raised = fetestexcept(FE_ALL_EXCEPT);
    if (!raised) return;
    tile->fflags |= (raised & FE_INEXACT ? INEXACT : 0) | (raised & FE_UNDERFLOW ? UNDERFLOWED : 0) |
                    (raised & FE_OVERFLOW ? OVERFLOWED : 0) | (raised & FE_DIVBYZERO ? DIVIDED_BY_ZERO : 0) |
                    (raised & FE_INVALID ? INVALID : 0);
    feclearexcept(FE_ALL_EXCEPT);
}

static bool is_nan(float_register a) { return (a.bits & 0x7fffffff) > 0x7f800000; }
static bool is_signalling(float_register a) { return is_nan(a) && !(a.bits & 0x400000); }
static bool is_zero(float_register a) { return !(a.bits << 1); }
static bool is_infinite(float_register a) { return a.bits << 1 == 0xff000000; }

typedef struct {
    uint32_t kind;
    volatile float a, b, c; /* volatile keeps the arithmetic between the changes of rounding mode */
    volatile int64_t integer;
} calculation;

#define CALCULATE(type, job, fused, root)                                                                           \
    ((job)->kind == ADD ? (type)(job)->a + (job)->b : (job)->kind == SUB ? (type)(job)->a - (job)->b                \
     : (job)->kind == MUL ? (type)(job)->a * (job)->b : (job)->kind == DIV ? (type)(job)->a / (job)->b              \
     : (job)->kind == SQRT ? root((job)->a) : (job)->kind == FUSED ? fused((job)->a, (job)->b, (job)->c)            \
     : (type)(job)->integer)

/* Hosts lack this mode. It differs from nearest-even only at a tie, which a double holds exactly. */
static float break_tie_away(const calculation *job, float nearest) {
    volatile double exact = CALCULATE(double, job, fma, sqrt);
    bool is_exact = !fetestexcept(FE_INEXACT);
    float further = nextafterf(nearest, copysignf(INFINITY, nearest));
    volatile float result = is_exact && isfinite(further) && exact == ((double)nearest + further) / 2 ? further : nearest;
    feclearexcept(FE_ALL_EXCEPT);
    return result;
}

static uint32_t calculate(tile *tile, const calculation *job, uint32_t mode) {
    static const int HOST_MODES[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD, FE_TONEAREST};
    fesetround(HOST_MODES[mode]);
    volatile float_register result = {.value = CALCULATE(float, job, fmaf, sqrtf)};
    fesetround(FE_TONEAREST);
    collect_float_flags(tile);
    if (is_nan(result)) return CANONICAL_NAN;
    if (mode == NEAREST_AWAY) result.value = break_tie_away(job, result.value);
    return result.bits;
}

static uint32_t to_integer(tile *tile, float_register a, bool is_unsigned, uint32_t mode) {
    static double (*const ROUNDINGS[])(double) = {nearbyint, trunc, floor, ceil, round};
    double lowest = is_unsigned ? 0 : INT32_MIN, highest = is_unsigned ? UINT32_MAX : INT32_MAX;
    collect_float_flags(tile);
    volatile double whole = is_nan(a) ? INFINITY : ROUNDINGS[mode](a.value);
    bool fits = whole >= lowest && whole <= highest;
    tile->fflags |= !fits ? INVALID : whole != a.value ? INEXACT : 0;
    feclearexcept(FE_ALL_EXCEPT);
    return (int64_t)(fits ? whole : whole < lowest ? lowest : highest);
}

static uint32_t classify(float_register a) {
    if (is_nan(a)) return is_signalling(a) ? 1 << 8 : 1 << 9;
    int magnitude = is_zero(a) ? 0 : !bits(a.bits, 30, 23) ? 1 : is_infinite(a) ? 3 : 2;
    return a.bits >> 31 ? 8 >> magnitude : 16 << magnitude;
}

bool execute_float(tile *tile, uint32_t word) {
    uint32_t rd = bits(word, 11, 7), rs1 = bits(word, 19, 15), rs2 = bits(word, 24, 20), mode = bits(word, 14, 12);
    uint32_t kind = bits(word, 6, 0) == 0x53 ? bits(word, 31, 25) : FUSED, *integer = &tile->x[rd ? rd : DISCARD];
    float_register a = tile->f[rs1], b = tile->f[rs2], c = tile->f[bits(word, 31, 27)];
    if (kind == CLASSIFY) {
        *integer = classify(a);
        return true;
    }
    if (kind == COMPARE || kind == MIN_MAX) { /* these come here only with a NaN */
        bool is_quiet = kind == MIN_MAX || mode == 2;
        if (!is_quiet || is_signalling(a) || is_signalling(b)) tile->fflags |= INVALID;
        if (kind == COMPARE) *integer = 0;
        else tile->f[rd].bits = !is_nan(a) ? a.bits : !is_nan(b) ? b.bits : CANONICAL_NAN;
        return true;
    }
    if (mode == DYNAMIC) mode = tile->frm;
    if (mode > NEAREST_AWAY) return false;
    if (kind == TO_INTEGER) {
        *integer = to_integer(tile, a, rs2, mode);
        return true;
    }
    if (kind == FUSED) {
        /* Invalid even when the addend is a quiet NaN, unlike on x86. */
        if ((is_zero(a) && is_infinite(b)) || (is_infinite(a) && is_zero(b))) tile->fflags |= INVALID;
        a.bits ^= bits(word, 3, 3) << 31;
        c.bits ^= bits(word, 2, 2) << 31;
    }
    calculation job = {kind, a.value, b.value, c.value, rs2 ? (int64_t)tile->x[rs1] : (int32_t)tile->x[rs1]};
    tile->f[rd].bits = calculate(tile, &job, mode);
    return true;
}

void execute_csr(tile *tile, uint32_t word) {
    enum { FFLAGS = 1, FRM, FCSR, FIRST_BARRIER_CSR = 0xfc1 };
    uint32_t number = bits(word, 31, 20), rd = bits(word, 11, 7), source = bits(word, 19, 15);
    uint32_t operand = bits(word, 14, 14) ? source : tile->x[source], action = bits(word, 13, 12);
    collect_float_flags(tile);
    uint32_t before = number == FFLAGS ? tile->fflags : number == FRM ? tile->frm
                    : number == FCSR ? tile->frm << 5 | tile->fflags : tile->barrier_csrs[number - FIRST_BARRIER_CSR];
    uint32_t after = action == 1 ? operand : action == 2 ? before | operand : before & ~operand;
    if (number == FFLAGS || number == FCSR) tile->fflags = bits(after, 4, 0);
    if (number == FRM) tile->frm = bits(after, 2, 0);
    if (number == FCSR) tile->frm = bits(after, 7, 5);
    if (number >= FIRST_BARRIER_CSR) tile->barrier_csrs[number - FIRST_BARRIER_CSR] = after;
    tile->x[rd ? rd : DISCARD] = before;
}
