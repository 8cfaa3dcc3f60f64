// A failed assertion stops the launch. Python raises HammerBladeError, with what the tile printed.
#pragma once
#include <bsg_manycore.h>

#define hb_assert_msg(condition, ...)                                                                               \
    do {                                                                                                            \
        if (!(condition)) bsg_printf(__VA_ARGS__), bsg_fail();                                                      \
    } while (0)
#define hb_assert(condition) hb_assert_msg(condition, "assertion failed: %s\n", #condition)
