/* The names that loop bodies expect of a device. */
typedef char i8;
typedef uchar u8;
typedef short i16;
typedef int i32;
typedef uint u32;
typedef long i64;
typedef ulong u64;
typedef float f32;

#define REQUIRE(condition) do { if (!(condition)) { atomic_or(the_status, 1); return; } } while (0)
